"""The kinds of tool that agents declare: hosted, run by the client, deferred and namespaced."""

import json

import pydantic
import pytest
from agent_fixtures import (
    BODIES,
    HELLO,
    MESSAGES,
    MESSAGES_TOOL,
    RESPONSES,
    RESPONSES_TOOL,
    ask,
    ignored,
    turn,
    typed_events,
)
from openai.types.responses import Response, ResponseStreamEvent
from servers import Gateway
from stand_ins import StandIn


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
