"""What could change an answer is obeyed, refused or named, in every dialect."""

import pytest
from agent_fixtures import (
    BODIES,
    CHATS,
    DIALECTS,
    HELLO,
    INPUT_PICTURE,
    MESSAGES,
    PICTURE,
    RESPONSES,
    ask,
    ignored,
    text_block,
    text_in,
    turn,
)
from serve_fixtures import COMPLETIONS, SHORT, refusal

YES = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"const": "yes"}}}


@pytest.mark.parametrize("path", DIALECTS)
def test_a_field_of_another_dialect_is_obeyed(agent, path):
    def chat(**fields):
        return text_in(ask(agent, CHATS, **fields))

    assert text_in(ask(agent, path, response_format=YES)) == '"yes"'
    assert text_in(ask(agent, path, guided_choice=["no"])) == "no"
    system = text_in(ask(agent, path, system="Be brief."))
    assert system == chat(messages=[turn("system", "Be brief."), *HELLO]) != chat()
    assert text_in(ask(agent, path, guided_regex="abc", stop="b")) == "a"
    assert text_in(ask(agent, path, logit_bias={"65": 100}, stop_token_ids=[65])) == ""
    assert ignored(ask(agent, path, system="s", stop=["x"], reasoning_effort="none")) == []


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_a_chats_limit_bounds_a_response(agent, name):
    body = {"input": "Hello", name: 3, "ignore_eos": True}
    response = agent.request("POST", RESPONSES, body).json()
    assert (response["usage"]["output_tokens"], response["max_output_tokens"]) == (3, 3)
    assert response["incomplete_details"] == {"reason": "max_output_tokens"}
    both = agent.request("POST", RESPONSES, body | {"max_output_tokens": 4})
    assert refusal(both) == (400, "invalid_value")


@pytest.mark.parametrize(
    ("paths", "fields"),
    [
        (DIALECTS, {"options": {"temperature": 0}}),
        (DIALECTS, {"format": "json"}),
        (DIALECTS, {"moderation": {"model": "x"}}),
        (DIALECTS, {"prompt": "Hi"}),
        ([MESSAGES, RESPONSES], {"n": 2}),
        ([MESSAGES, RESPONSES], {"logprobs": True}),
        ([CHATS, MESSAGES], {"instructions": "Be brief."}),
        ([CHATS, MESSAGES], {"max_output_tokens": 2}),
        ([CHATS, MESSAGES], {"previous_response_id": "resp_1"}),
        ([CHATS, RESPONSES], {"stop_sequences": ["a"]}),
        ([CHATS, RESPONSES], {"output_config": {"effort": "low"}}),
        ([RESPONSES], {"messages": HELLO}),
        ([MESSAGES], {"thread": {"type": "continue"}}),
    ],
)
def test_a_field_that_cannot_be_obeyed_is_refused_by_name(agent_worker, paths, fields):
    for path in paths:
        response = ask(agent_worker, path, **fields)
        assert response.status_code == 400, path
        assert f"'{next(iter(fields))}' is not supported" in response.text


UNENFORCEABLE = {"type": "json_schema", "schema": {"$ref": "#/absent"}}


@pytest.mark.parametrize(
    ("path", "fields", "name"),
    [
        (RESPONSES, {"input": []}, "input"),
        (RESPONSES, {"reasoning": {"effort": "much"}}, "reasoning.effort"),
        (RESPONSES, {"tools": [{"type": "function", "name": "a b"}]}, "tools[0].name"),
        (RESPONSES, {"text": {"format": UNENFORCEABLE | {"schema": 1}}}, "text.format.schema"),
        (RESPONSES, {"min_tokens": 9}, "max_output_tokens"),
        (MESSAGES, {"stop_sequences": [1]}, "stop_sequences[0]"),
        (MESSAGES, {"tool_choice": {"type": "tool", "name": "absent"}}, "tool_choice.name"),
    ],
)
def test_an_error_names_the_clients_own_field(agent, path, fields, name):
    response = ask(agent, path, **fields)
    assert response.status_code == 400 and name in response.json()["error"]["message"]


def test_a_fault_that_only_the_worker_finds_names_the_clients_own_field(agent):
    error = ask(agent, RESPONSES, text={"format": UNENFORCEABLE}).json()["error"]
    assert (error["code"], error["param"]) == ("invalid_schema", "text.format")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", DIALECTS)
def test_an_unknown_field_is_named_in_a_header(agent, path, stream):
    assert ignored(ask(agent, path, stream=stream)) == []
    response = ask(agent, path, stream=stream, novelty=1, **{"a\r\nX-Evil: é": 1})
    assert response.status_code == 200 and "X-Evil" not in response.headers
    assert ignored(response)[0] == "the field 'novelty'" and len(ignored(response)) == 2


def test_the_header_has_a_limit_and_counts_the_rest(agent):
    response = ask(agent, CHATS, **{f"field_{index}": 1 for index in range(500)})
    *named, rest = ignored(response)
    assert rest == f"and {500 - len(named)} more"
    assert sum(len(name) + len(value) + 4 for name, value in response.headers.raw) < 4096


def test_every_kind_of_route_names_what_it_ignores(agent):
    for path, body in [
        (COMPLETIONS, SHORT),
        ("/tokenize", {"prompt": "a"}),
        ("/v1/conversations", {}),
        (f"{MESSAGES}/count_tokens", {"messages": HELLO}),
        (f"{RESPONSES}/input_tokens", {"input": "a"}),
        (RESPONSES, BODIES[RESPONSES] | {"background": True}),
    ]:
        assert ignored(agent.request("POST", path, body | {"novelty": 1})) == [
            "the field 'novelty'"
        ]
    turns = [HELLO[0] | {"mood": "glad", "name": "Ann"}] * 2
    mood, name = ignored(ask(agent, CHATS, messages=turns))
    assert mood == "the field 'messages[].mood'" and "'messages[].name'" in name


def test_a_text_with_no_message_around_it_is_the_users(prompt_of):
    expected = prompt_of(RESPONSES, {"input": "Hello"})
    for item in [{"type": "input_text", "text": "Hello"}, "Hello"]:
        assert prompt_of(RESPONSES, {"input": [item]}) == expected
    conversation = {"items": [{"type": "input_text", "text": "Hello"}]}
    stored = prompt_of.gateway.request("POST", "/v1/conversations", conversation).json()
    assert prompt_of(RESPONSES, {"conversation": stored["id"]}) == expected


def test_an_image_that_nobody_has_answered_is_refused(agent):
    link = {"type": "image_url", "image_url": {"url": INPUT_PICTURE["image_url"]}}
    answer = turn("assistant", "Hm.")
    for path, key, part in [
        (CHATS, "messages", link),
        (MESSAGES, "messages", PICTURE),
        (RESPONSES, "input", INPUT_PICTURE),
    ]:
        shown = turn("user", [part])
        for turns in [[shown, *HELLO], [*HELLO, answer, shown, turn("system", "s"), *HELLO]]:
            refused = ask(agent, path, **{key: turns})
            assert refused.status_code == 400 and "reads only text" in refused.text
        answered = ask(agent, path, **{key: [shown, answer, *HELLO]})
        assert ignored(answered) == ["an earlier image, which the model cannot read"]
    for refused in [
        ask(agent, MESSAGES, messages=[turn("user", [PICTURE]), turn("assistant", "It shows")]),
        ask(agent, CHATS, messages=[HELLO[0] | {"images": ["AA=="]}]),
        ask(agent, RESPONSES, input=[INPUT_PICTURE]),
    ]:
        assert refused.status_code == 400 and "reads only text" in refused.text


def test_no_text_of_another_services_history_is_lost(prompt_of):
    hit = {"type": "web_search_result", "title": "w3", "url": "w4", "encrypted_content": "SECRET"}
    searched = [
        text_block("w1"),
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "w2"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [hit]},
        {"type": "compaction", "content": "w5"},
    ]
    source = {"type": "content", "content": [text_block("w7")]}
    asked = [
        {"type": "document", "title": "w6", "source": source},
        {"type": "search_result", "title": "w8", "source": "w9", "content": [text_block("w0")]},
    ]
    turns = [*HELLO, turn("assistant", searched), turn("user", asked)]
    prompt = prompt_of(MESSAGES, {"max_tokens": 1, "messages": turns})
    places = [prompt.index(f"w{digit}") for digit in "1234567890"]
    assert places == sorted(places) and "SECRET" not in prompt
    assert ignored(prompt_of.response) == ["encrypted or binary content of an earlier turn"]

    items = [
        {"type": "web_search_call", "id": "ws_1", "action": {"type": "search", "query": "w1"}},
        {"type": "mcp_call", "id": "m", "name": "w2", "arguments": "{}", "output": "w3"},
        {"type": "current_time_reminder", "id": "t", "current_time": "w4"},
        {"type": "function_call_output", "name": "late", "output": "w5"},
    ]
    prompt = prompt_of(RESPONSES, {"input": [*HELLO, *items]})
    assert all(f"w{digit}" in prompt for digit in "12345")


@pytest.mark.parametrize(("verbosity", "word"), [("low", "brief"), ("high", "detailed")])
def test_verbosity_is_asked_of_the_model(agent, prompt_of, verbosity, word):
    assert word in prompt_of(RESPONSES, {"input": "Hello", "text": {"verbosity": verbosity}})
    own = text_in(ask(agent, RESPONSES, text={"verbosity": verbosity}))
    assert own == text_in(ask(agent, CHATS, verbosity=verbosity)) != text_in(ask(agent, CHATS))


def test_an_ignored_field_has_the_name_that_the_client_gave_it(agent):
    form = {"type": "json_schema", "name": "n", "description": "d", "schema": {"const": "yes"}}
    response = ask(agent, RESPONSES, text={"format": form})
    assert response.headers["X-Tandem-Ignored"] == "the field 'text.format.description'"


def schema_format(schema):
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        (schema_format({"type": "strng"}), "output_config.format"),
        (
            schema_format({"const": 1}) | {"messages": [*HELLO, turn("assistant", "It")]},
            "output_config.format",
        ),
        ({"messages": [turn("user", [{"type": "txt"}])]}, "messages[0].content[0].type"),
        ({"logit_bias": {"999999": 1}}, "logit_bias"),
    ],
)
def test_an_error_in_messages_names_its_field_since_that_api_has_no_param(agent, fields, name):
    response = ask(agent, MESSAGES, **fields)
    assert response.status_code == 400
    assert f"'{name}" in response.json()["error"]["message"]
