"""What could change an answer is obeyed, refused or named, in every dialect."""

import json

import anthropic
import pydantic
import pytest
from agent_fixtures import (
    CHATS,
    HELLO,
    INPUT_PICTURE,
    MESSAGES,
    MESSAGES_TOOL,
    PICTURE,
    RESPONSES,
    RESPONSES_TOOL,
    claude,
    ignored,
    text_block,
    turn,
    typed_events,
)
from openai.types.responses import Response, ResponseStreamEvent
from serve_fixtures import COMPLETIONS, SHORT, refusal
from servers import Gateway
from stand_ins import StandIn

BODIES = {
    CHATS: {"messages": HELLO, "max_tokens": 8},
    MESSAGES: {"messages": HELLO, "max_tokens": 8},
    RESPONSES: {"input": "Hello", "max_output_tokens": 8},
}
DIALECTS = list(BODIES)
YES = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"const": "yes"}}}


def ask(server, path, **fields):
    return server.request("POST", path, BODIES[path] | {"seed": 1} | fields)


def text_in(response):
    assert response.status_code == 200, response.text
    reply = response.json()
    if "choices" in reply:
        return reply["choices"][0]["message"]["content"]
    return "".join(part["text"] for part in reply.get("output", [reply])[-1]["content"])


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
        (DIALECTS, {"grammar": 'root ::= "a"'}),
        (DIALECTS, {"repeat_penalty": 1.3}),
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
            assert refused.status_code == 400 and "Take the image out" in refused.text
        answered = ask(agent, path, **{key: [shown, answer, *HELLO]})
        assert ignored(answered) == ["an earlier image, which the model cannot read"]
    for refused in [
        ask(agent, MESSAGES, messages=[turn("user", [PICTURE]), turn("assistant", "It shows")]),
        ask(agent, CHATS, messages=[HELLO[0] | {"images": ["AA=="]}]),
        ask(agent, RESPONSES, input=[INPUT_PICTURE]),
        agent.request("POST", "/v1/conversations", {"items": [turn("user", [INPUT_PICTURE])]}),
    ]:
        assert refused.status_code == 400 and "Take the image out" in refused.text


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (MESSAGES, {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        (MESSAGES, {"tools": [{"type": "code_execution_20250825", "name": "code_execution"}]}),
        (MESSAGES, {"mcp_servers": [{"type": "url", "name": "n", "url": "https://mcp.example"}]}),
        (RESPONSES, {"tools": [{"type": "web_search"}, {"type": "file_search"}]}),
        (RESPONSES, {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]}),
    ],
)
def test_a_request_with_only_hosted_tools_is_refused(agent, path, fields):
    refused = ask(agent, path, **fields, stream=True)
    assert refused.status_code == 400 and "hosted tool" in refused.text
    none = {"type": "none"} if path == MESSAGES else "none"
    assert "hosted tool" in ignored(ask(agent, path, **fields, tool_choice=none))[0]


def calling(name, arguments):
    def script(call):
        function = {"name": name, "arguments": arguments}
        delta = {"tool_calls": [{"index": 0, "id": "call_1", "function": function}]}
        reason = "tool_calls" if arguments.endswith("}") else "length"
        chunk = {"choices": [{"delta": delta, "finish_reason": reason}]}
        call.start_stream()
        call.send(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())
        call.send(b"")

    return script


RUN = [{"stdout": "a.txt", "stderr": "", "outcome": {"type": "exit", "exit_code": 2}}]
FOUND = [RESPONSES_TOOL | {"defer_loading": True}]
# A tool, its call's member and value, the client's output, and what the model is told of that.
CLIENT_TOOLS = [
    (
        {"type": "shell"},
        "action",
        {"commands": ["ls"]},
        {"type": "shell_call_output", "output": RUN},
        "a.txt\n[exit code 2]",
    ),
    (
        {"type": "local_shell"},
        "action",
        {"type": "exec", "command": ["ls"], "env": {}},
        {"type": "local_shell_call_output", "output": "a.txt"},
        "a.txt",
    ),
    (
        {"type": "apply_patch"},
        "operation",
        {"type": "create_file", "path": "a", "diff": "+b"},
        {"type": "apply_patch_call_output", "status": "failed", "output": "No room."},
        "The patch failed.\nNo room.",
    ),
    (
        {"type": "tool_search", "execution": "client"},
        "arguments",
        {"query": "sky"},
        {"type": "tool_search_output", "tools": FOUND},
        '"description": "The forecast."',
    ),
]


@pytest.mark.parametrize(("tool", "key", "value", "output", "told"), CLIENT_TOOLS)
def test_a_tool_that_the_client_runs_makes_a_round_trip(tandem, tool, key, value, output, told):
    name, arguments = tool["type"], json.dumps(value)
    body = {"input": "Go", "tools": [tool], "stream": True}
    with StandIn(calling(name, arguments)) as worker, Gateway(tandem, [worker]) as gateway:
        events = typed_events(gateway.request("POST", RESPONSES, body).text)
        for event in events:
            pydantic.TypeAdapter(ResponseStreamEvent).validate_python(event)
        [item] = events[-1]["response"]["output"]
        assert (item["type"], item[key], events[-2]["item"]) == (f"{name}_call", value, item)

        body |= {"previous_response_id": events[-1]["response"]["id"]}
        worker.script = calling(name, arguments[:-3])
        again = gateway.request(
            "POST", RESPONSES, body | {"input": [output | {"call_id": item["call_id"]}]}
        )
        _, call, result = json.loads(worker.calls[-1].body)["messages"]
        assert call["tool_calls"][0]["function"] == {"name": name, "arguments": arguments}
        assert result["tool_call_id"] == call["tool_calls"][0]["id"] and told in result["content"]
        cut = typed_events(again.text)[-1]["response"]
        assert (cut["status"], cut["output"]) == ("incomplete", [])


@pytest.mark.parametrize("name", ["shell", "local_shell", "apply_patch"])
def test_a_forced_call_of_such_a_tool_has_the_packages_type(agent, name):
    closers = {str(ord(byte)): 9 for byte in '"]}'}
    body = {"tools": [{"type": name}], "logit_bias": closers, "max_output_tokens": 600}
    response = ask(agent, RESPONSES, **body, tool_choice="required", parallel_tool_calls=False)
    assert [item.type for item in Response.model_validate(response.json()).output] == [
        f"{name}_call"
    ]


def test_anthropics_own_client_tools_reach_the_model(prompt_of):
    kinds = {"bash_20250124": "bash", "text_editor_20250728": "edit", "memory_20250818": "memory"}
    tools = [{"type": kind, "name": name} for kind, name in kinds.items()]
    assert prompt_of(MESSAGES, BODIES[MESSAGES] | {"tools": tools}).startswith(
        "[tools bash edit memory]"
    )
    assert all(
        "command" in tool["function"]["parameters"]["properties"]
        for tool in prompt_of.chat["tools"]
    )
    screen = [{"type": "computer_20250124", "name": "computer"}, *tools]
    assert ask(prompt_of.gateway, MESSAGES, tools=screen).status_code == 400


def test_additional_tools_are_shown_where_they_come(prompt_of):
    item = {"type": "additional_tools", "role": "developer", "tools": [RESPONSES_TOOL]}
    assert prompt_of(RESPONSES, {"input": [item, *HELLO]}).startswith(
        "[tools weather][user\nHello]"
    )
    assert prompt_of(RESPONSES, {"input": HELLO, "additional_tools": [RESPONSES_TOOL]}).startswith(
        "[tools weather]"
    )
    body = {"input": [*HELLO, turn("assistant", "Hi")], "tools": [{"type": "shell"}]}
    before = prompt_of(RESPONSES, body).removesuffix("[assistant\n")
    after = prompt_of(RESPONSES, body | {"input": [*body["input"], item, *HELLO]})
    assert after.startswith(before) and "The forecast." in after
    assert [tool["function"]["name"] for tool in prompt_of.chat["tools"]] == ["shell", "weather"]


def test_a_deferred_tool_stays_out_of_the_prefix_until_a_reference_shows_it(agent, prompt_of):
    search = {"name": "find", "input_schema": {"type": "object"}}
    tools = [search, MESSAGES_TOOL | {"defer_loading": True}]
    use = turn("assistant", [{"type": "tool_use", "id": "1", "name": "find", "input": {}}])
    reference = {"type": "tool_reference", "tool_name": "weather"}
    found = turn("user", [{"type": "tool_result", "tool_use_id": "1", "content": [reference]}])
    body = {"max_tokens": 200, "tools": tools, "messages": HELLO}
    before = prompt_of(MESSAGES, body)
    assert before.startswith("[tools find]") and "weather" not in before
    body["messages"] = [*HELLO, use, found]
    after = prompt_of(MESSAGES, body)
    assert after.startswith(before) and '"days": {"enum": [1, 2]}' in after
    forced = ask(agent, MESSAGES, **body, tool_choice={"type": "tool", "name": "weather"})
    assert forced.json()["content"][0]["input"].keys() == {"city", "days"}
    # With a search that only Anthropic could run, the model could never find it.
    hosted = {"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"}
    body = {"max_tokens": 1, "tools": [hosted, *tools], "messages": HELLO}
    assert prompt_of(MESSAGES, body).startswith("[tools find weather]")
    assert ignored(prompt_of.response) == [f"the hosted tool '{hosted['type']}'"]
    assert ask(agent, MESSAGES, tools=[hosted]).status_code == 400
    assert ask(agent, RESPONSES, tools=[{"type": "tool_search"}]).status_code == 400


def test_a_sub_agent_gets_its_task(agent, prompt_of):
    tools = [{"type": "namespace", "name": "collaboration", "tools": [RESPONSES_TOOL]}]
    fields = {"tools": tools, "tool_choice": "required", "max_output_tokens": 200}
    assert ask(agent, RESPONSES, **fields).json()["output"][-1]["encrypted_function_args"] == []
    task = {"type": "agent_message", "content": [{"type": "input_text", "text": "Task:\nCount."}]}
    as_user = prompt_of(RESPONSES, {"input": "Task:\nCount."})
    assert prompt_of(RESPONSES, {"input": [task]}) == as_user


def test_the_default_namespace_adds_nothing_to_a_name(prompt_of):
    tools = [{"type": "namespace", "name": "functions", "tools": [RESPONSES_TOOL]}]
    assert prompt_of(RESPONSES, {"input": "Hi", "tools": tools}).startswith("[tools weather]")


def test_what_agents_send_in_passing_gets_the_answer_that_they_act_on(agent):
    idle = {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}
    assert "X-Tandem-Ignored" not in ask(agent, MESSAGES, context_management=idle).headers
    image = {"type": "image", "source": {"type": "url", "url": "data:,"}}
    assert "Could not process image" in ask(agent, MESSAGES, messages=[turn("user", [image])]).text
    compact = agent.request("POST", f"{RESPONSES}/compact", {"input": "Hi"})
    assert compact.status_code == 400 and "Ask for a summary" in compact.text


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
