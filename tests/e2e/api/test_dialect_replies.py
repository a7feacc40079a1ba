"""Replies have the states, counts and forms that each dialect's clients expect."""

import json

import anthropic
import pytest
from agent_fixtures import (
    CHATS,
    DIALECTS,
    MESSAGES,
    RESPONSES,
    RESPONSES_TOOL,
    ask,
    claude,
    turn,
    typed_events,
)
from servers import Gateway
from stand_ins import StandIn


@pytest.mark.parametrize("stream", [False, True])
def test_an_answer_that_fills_the_context_says_so(agent, stream):
    long = [turn("user", "a" * 950)]
    fields = {"stream": stream, "ignore_eos": True}
    for limit, reason in [(500, "model_context_window_exceeded"), (5, "max_tokens")]:
        reply = ask(agent, MESSAGES, messages=long, max_tokens=limit, **fields)
        assert (typed_events(reply.text)[-2]["delta"] if stream else reply.json())[
            "stop_reason"
        ] == reason
    for limit in [None, 500]:
        reply = ask(agent, RESPONSES, input=long, max_output_tokens=limit, **fields)
        if stream:
            assert typed_events(reply.text)[-1]["type"] == "response.failed"
        response = typed_events(reply.text)[-1]["response"] if stream else reply.json()
        assert (response["status"], response["error"]["code"]) == (
            "failed",
            "context_length_exceeded",
        )
        assert response["output"] and response["usage"]["total_tokens"] == 1024


def test_a_response_repeats_the_operators_defaults_and_their_limit_is_no_full_context(
    tandem, serve
):
    defaults = {"temperature": 0.25, "top_p": 0.5, "presence_penalty": 1, "max_new_tokens": 4}
    with (
        serve("--override-generation-config", json.dumps(defaults)) as worker,
        Gateway(tandem, [worker]) as gateway,
    ):
        for server in [worker, gateway]:
            body = {"input": "Hi", "top_p": 0.75, "ignore_eos": True}
            response = server.request("POST", RESPONSES, body).json()
            assert (response["status"], response["model"]) == ("incomplete", "m")
            names = ["temperature", "top_p", "presence_penalty", "frequency_penalty"]
            assert [response[name] for name in names] == [0.25, 0.75, 1, 0]


# From the schema ResponseResource of the Open Responses specification.
REQUIRED = """id object created_at completed_at status incomplete_details model previous_response_id
instructions output error tools tool_choice truncation parallel_tool_calls text top_p
presence_penalty frequency_penalty top_logprobs temperature reasoning usage max_output_tokens
max_tool_calls store background service_tier metadata safety_identifier prompt_cache_key"""


def test_every_state_of_a_response_has_what_open_responses_requires(agent):
    body = {
        "input": "Hi",
        "stream": True,
        "tools": [{"type": "function", "name": "f"}],
        "tool_choice": "none",
        "reasoning": {"effort": "none"},
        "text": {"format": {"type": "json_schema", "schema": {"const": 1}}},
    }
    events = typed_events(agent.request("POST", RESPONSES, body).text)
    states = [event["response"] for event in events if "response" in event]
    states.append(agent.request("GET", f"{RESPONSES}/{states[0]['id']}").json())
    assert [state["completed_at"] is None for state in states] == [True, True, False, False]
    for state in states:
        assert state.keys() >= set(REQUIRED.split())
        assert state["tools"][0].keys() == {"type", "name", "description", "parameters", "strict"}
        assert state["reasoning"] == {"effort": "none", "summary": None}
        assert state["text"]["format"].keys() == {"type", "name", "description", "schema", "strict"}
        assert (state["temperature"], state["top_p"], state["model"]) == (1, 1, "m")


def test_a_request_for_no_tokens_only_fills_the_cache(agent):
    turns = [turn("user", f"Warm {agent.url} " * 5)]
    message = claude(agent).messages.create(model="m", messages=turns, max_tokens=0)
    assert (message.content, message.stop_reason, message.usage.output_tokens) == (
        [],
        "max_tokens",
        0,
    )
    response = agent.client.responses.create(
        model="m", input=turns, reasoning={"effort": "none"}, prompt_cache_options={"prewarm": True}
    )
    assert (response.status, response.output) == ("completed", [])
    assert response.usage.input_tokens_details.cached_tokens == response.usage.input_tokens - 1


def test_input_tokens_are_counted_as_a_response_would(agent):
    first = agent.client.responses.create(model="m", input="Hello", max_output_tokens=3)
    body = {"model": "m", "input": "More", "previous_response_id": first.id}
    body |= {"instructions": "Be brief.", "tools": [RESPONSES_TOOL], "text": {"verbosity": "low"}}
    count = agent.client.responses.input_tokens.count(**body)
    usage = agent.client.responses.create(**body, max_output_tokens=1).usage
    assert (count.object, count.input_tokens) == ("response.input_tokens", usage.input_tokens)


def test_anthropics_client_lists_models_in_its_own_form(tandem, serve):
    with (
        serve("--served-model-name", "owner/n", "o") as worker,
        Gateway(tandem, [worker]) as gateway,
    ):
        for server in [worker, gateway]:
            models = claude(server).models
            listed = [
                anthropic.types.ModelInfo.model_validate(one.to_dict())
                for one in models.list(limit=2)
            ]
            assert [one.id for one in listed] == ["m", "owner/n", "o"]
            assert [one.id for one in models.list(before_id="o", limit=1)] == ["owner/n", "m"]
            assert models.retrieve("owner/n").max_input_tokens == 1024
            with pytest.raises(anthropic.NotFoundError) as caught:
                models.retrieve("absent")
            assert caught.value.body["error"]["type"] == "not_found_error"
            assert server.client.models.list().data[0].object == "model"


def test_a_model_whose_worker_is_not_ready_gets_503(tandem):
    with StandIn() as ready, StandIn(models=["late"]) as loading:
        loading.health = 503
        with Gateway(tandem, [ready, loading], ready=False) as gateway:
            gateway.await_log(f"worker {ready.url} is ready")
            for path in DIALECTS:
                response = ask(gateway, path, model="late")
                assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
            loading.health = 200
            gateway.await_log(f"worker {loading.url} is ready")
            assert ask(gateway, CHATS, model="late").status_code == 200
            assert ask(gateway, CHATS, model="absent").status_code == 404
