"""Every field that the openai package can send is honoured, harmless, or refused by name."""

import pytest
from openai.types import completion_create_params as completion_params
from openai.types.chat import completion_create_params as chat_params
from pool_fixtures import EVERY_ROUTE

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
SCHEMAS = {
    CHAT: chat_params.CompletionCreateParamsStreaming,
    COMPLETIONS: completion_params.CompletionCreateParamsStreaming,
}
SHARED = {"model": "m", "seed": 1, "max_tokens": 60, "stream": True, "ignore_eos": True}
BODIES = {
    CHAT: SHARED | {"messages": [{"role": "user", "content": "hi"}], "logprobs": True},
    COMPLETIONS: SHARED | {"prompt": "hi"},
}
FUNCTION = {"name": "f", "parameters": {}}

# Each of these values changes the reply.
HONOURED = {
    "echo": True,
    "frequency_penalty": 2,
    "logit_bias": {"97": 100},
    "max_completion_tokens": 1,
    "max_tokens": 1,
    "messages": [{"role": "user", "content": "other"}],
    "model": "other",
    "n": 2,
    "presence_penalty": 2,
    "prompt": "other",
    "reasoning_effort": "none",
    "response_format": {"type": "json_object"},
    "seed": 2,
    "stop": [chr(code) for code in range(64, 128)],
    "stream": False,
    "stream_options": {"include_usage": True, "include_obfuscation": False},
    "temperature": 0,
    "tools": [{"type": "function", "function": FUNCTION}],
    "top_logprobs": 1,
    "top_p": 0.1,
    "verbosity": "low",
}
HONOURED_ON = {CHAT: HONOURED | {"logprobs": False}, COMPLETIONS: HONOURED | {"logprobs": 1}}
EXTENSIONS = {"min_p": 0.9, "repetition_penalty": 2, "return_token_ids": True, "top_k": 1}

HARMLESS = {
    "metadata": {"a": "b"},
    "parallel_tool_calls": False,  # Without tools, as is tool_choice.
    "prediction": {"type": "content", "content": "a"},
    "prompt_cache_key": "a",
    "prompt_cache_options": {"mode": "explicit"},
    "prompt_cache_retention": "24h",
    "safety_identifier": "a",
    "service_tier": "flex",
    "store": True,
    "tool_choice": "none",
    "user": "a",
}

REFUSED = {
    "audio": {"format": "wav", "voice": "alloy"},
    "best_of": 2,
    "function_call": {"name": "f"},
    "functions": [FUNCTION],
    "modalities": ["text", "audio"],
    "moderation": {"model": "a"},
    "suffix": "a",
    "web_search_options": {},
}

FIELDS = [(route, name) for route, kind in SCHEMAS.items() for name in kind.__annotations__]


pytestmark = [pytest.mark.model("fields"), EVERY_ROUTE]


@pytest.fixture
def server(pooled):
    return pooled


def reply(server, route, fields):
    """The body, without what differs between any two replies."""
    text = server.request("POST", route, BODIES[route] | fields).raise_for_status().text
    return [line.partition('"model":')[2] for line in text.split("\n") if '"model":' in line]


@pytest.mark.parametrize(("route", "name"), FIELDS)
def test_a_field_is_honoured_harmless_or_refused_by_name(server, route, name):
    if name in HONOURED_ON[route]:
        assert reply(server, route, {name: HONOURED_ON[route][name]}) != reply(server, route, {})
    elif name in HARMLESS:
        assert reply(server, route, {name: HARMLESS[name]}) == reply(server, route, {})
    else:
        assert name in REFUSED, f"decide what the server does with {name}"
        response = server.request("POST", route, BODIES[route] | {name: REFUSED[name]})
        error = response.json()["error"]
        assert response.status_code == 400
        assert (error["param"], error["code"]) == (name, "unsupported_parameter")
    assert "ignored in a request" not in server.reader.new_log()


@pytest.mark.parametrize("route", SCHEMAS)
@pytest.mark.parametrize("name", EXTENSIONS)
def test_an_extension_is_honoured(server, route, name):
    assert reply(server, route, {name: EXTENSIONS[name]}) != reply(server, route, {})


@pytest.mark.parametrize("route", SCHEMAS)
def test_null_is_the_same_as_absent(server, route):
    names = (SCHEMAS[route].__annotations__.keys() | EXTENSIONS.keys()) - BODIES[route].keys()
    assert reply(server, route, dict.fromkeys(names)) == reply(server, route, {}) != []
