"""Responses, through the openai package. test_history.py has what is stored."""

import json
import re

import jsonschema
import openai
import pydantic
import pytest
from agent_fixtures import HELLO, PARAMETERS, RESPONSES_TOOL, typed_events
from openai.types.responses import Response, ResponseStreamEvent
from serve_fixtures import refusal
from servers import Gateway
from stand_ins import StandIn, breaking

RESPONSES = "/v1/responses"
EVENT = pydantic.TypeAdapter(ResponseStreamEvent)
SEEDED = {"extra_body": {"seed": 1, "ignore_eos": True}}
ASK = {"model": "m", "input": "Hello", "max_output_tokens": 20} | SEEDED
CALL = {"input": "Hello", "tools": [RESPONSES_TOOL], "tool_choice": "required", "seed": 1}
CALL |= {"parallel_tool_calls": False, "reasoning": {"effort": "low", "max_tokens": 9}}


def test_a_response_is_the_chat_completion_with_the_same_prompt(agent):
    response = agent.client.responses.create(**ASK, instructions="Be brief.", metadata={"a": "b"})
    turns = [{"role": "system", "content": "Be brief."}, *HELLO]
    chat = agent.client.chat.completions.create(model="m", messages=turns, max_tokens=20, **SEEDED)
    assert response.output_text == chat.choices[0].message.content
    assert (response.status, response.incomplete_details.reason) == (
        "incomplete",
        "max_output_tokens",
    )
    assert (response.usage.input_tokens, response.metadata) == (
        chat.usage.prompt_tokens,
        {"a": "b"},
    )


@pytest.mark.parametrize("body", [CALL, {"input": "Hello", "structured_outputs": {"regex": "Hi!"}}])
def test_each_event_is_valid_by_the_packages_types_and_they_add_up(agent, body):
    events = typed_events(agent.request("POST", RESPONSES, body | {"stream": True}).text)
    for event in events:
        EVENT.validate_python(event)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    kinds = " ".join(event["type"].removeprefix("response.") for event in events)
    item = r"output_item.added (content_part.added )?(\w+\.delta )+"
    item += r"\w+\.done (content_part.done )?output_item.done "
    assert re.fullmatch(f"created in_progress ({item})+completed", kinds)
    output = events[-1]["response"]["output"]
    assert output == [event["item"] for event in events if event["type"].endswith("item.done")]
    for item in output:
        text = "".join(one.get("delta", "") for one in events if one.get("item_id") == item["id"])
        assert text == (item["content"][0]["text"] if "content" in item else item["arguments"])


def test_the_package_parses_and_streams(agent):
    class Verdict(pydantic.BaseModel):
        guilty: bool

    settings = ASK | {"max_output_tokens": 200, "text_format": Verdict}
    parsed = agent.client.responses.parse(**settings).output_parsed
    with agent.client.responses.stream(**settings) as events:
        assert events.get_final_response().output_parsed == parsed
    assert isinstance(parsed, Verdict)


def test_every_way_to_go_on_from_a_call_gives_the_same_answer(agent):
    conversation = agent.client.conversations.create().id
    first = agent.request("POST", RESPONSES, CALL | {"conversation": conversation}).json()
    thought, call = Response.model_validate(first).output
    jsonschema.validate(json.loads(call.arguments), PARAMETERS)
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Sleet"}
    references = [{"type": "item_reference", "id": item.id} for item in (thought, call)]
    ways = [
        {"input": [result], "previous_response_id": first["id"]},
        {"input": [*HELLO, *first["output"], result], "store": False},
        {"input": [*HELLO, *references, result]},
        {"input": [result], "conversation": conversation},
    ]
    answers = [agent.client.responses.create(**ASK | way) for way in ways]
    assert len({(one.output_text, one.usage.input_tokens) for one in answers}) == 1
    assert answers[0].usage.input_tokens > first["usage"]["input_tokens"] + len(call.arguments)
    with pytest.raises(openai.NotFoundError):
        agent.client.responses.retrieve(answers[1].id)


def test_a_call_that_is_cut_off_is_incomplete(agent_worker):
    stopped = agent_worker.request("POST", RESPONSES, CALL | {"stop": '"days"'}).json()
    assert stopped["output"][-1]["status"] == "incomplete"
    grammar = {"type": "grammar", "syntax": "regex", "definition": "a{300}"}
    tools = [{"type": "custom", "name": "f", "format": grammar}]
    body = {"input": "Hi", "tools": tools, "tool_choice": "required", "max_output_tokens": 80}
    [call] = agent_worker.request("POST", RESPONSES, body).json()["output"]
    assert (call["status"], set(call["input"])) == ("incomplete", {"a"})


def test_a_chain_from_a_conversation_has_all_of_it_though_ids_repeat(agent_worker):
    create, turn = agent_worker.client.responses.create, {"input": [HELLO[0] | {"id": "same"}]}
    conversation = agent_worker.client.conversations.create().id
    _, second = (create(**ASK | turn, conversation=conversation) for _ in range(2))
    chained = create(**ASK, previous_response_id=second.id)
    assert chained.usage.input_tokens == create(**ASK, conversation=conversation).usage.input_tokens


def test_custom_and_namespaced_tools_come_back_as_they_were_declared(agent):
    grammar = {"type": "grammar", "syntax": "regex", "definition": r'ls "\d"'}
    tools = [{"type": "custom", "name": "shell", "format": grammar}]
    tools += [{"type": "namespace", "name": "sky", "description": "", "tools": [RESPONSES_TOOL]}]
    settings = ASK | {"tools": tools, "max_output_tokens": 200}
    create = agent.client.responses.create
    [custom] = create(**settings, tool_choice={"type": "custom", "name": "shell"}).output
    assert (custom.type, custom.name) == ("custom_tool_call", "shell")
    assert re.fullmatch(grammar["definition"], custom.input)
    result = {"type": "custom_tool_call_output", "call_id": custom.call_id, "output": "a"}
    settings["input"] = [*HELLO, custom, result]
    [call] = create(**settings, tool_choice={"type": "function", "name": "weather"}).output
    assert (call.type, call.namespace, call.name) == ("function_call", "sky", "weather")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"input": None}, (400, "missing_required_parameter")),
        ({"input": [{"role": "pirate", "content": "Arr"}]}, (400, "invalid_value")),
        ({"model": "other"}, (404, "model_not_found")),
        ({"previous_response_id": "resp_none"}, (400, "previous_response_not_found")),
        ({"conversation": "conv_\0"}, (404, "not_found")),
        ({"background": True, "store": False}, (400, "invalid_value")),
        ({"background": True, "temperature": -1}, (400, "invalid_value")),
        (
            {"text": {"format": {"type": "json_schema", "schema": {"pattern": r"(a)\1"}}}},
            (400, "invalid_schema"),
        ),
    ],
)
def test_a_bad_request_gets_a_status_even_as_a_stream(agent, fields, expected):
    assert (
        refusal(agent.request("POST", RESPONSES, {"input": "Hi", "stream": True} | fields))
        == expected
    )


@pytest.mark.parametrize("path", [RESPONSES, "/v1/messages"])
def test_both_dialects_outlive_a_workers_failures(tandem, agent_worker, path):
    body = {"seed": 1, "ignore_eos": True, "stream": True}
    body |= (
        {"input": "Hi", "max_output_tokens": 30}
        if path == RESPONSES
        else {"messages": HELLO, "max_tokens": 30}
    )

    def deltas(server):
        events = typed_events(server.request("POST", path, body).text)
        return [event["delta"] for event in events if "delta" in event]

    quick = ["--retry-initial-backoff-ms", 1, "--disable-circuit-breaker"]
    with breaking(agent_worker, 4) as flaky, Gateway(tandem, [flaky], *quick) as gateway:
        assert deltas(gateway) == deltas(agent_worker) != []
        assert gateway.count("resumes_total") > 5


def test_a_stream_that_cannot_be_finished_ends_in_a_failure_that_is_stored(tandem):
    def break_off(call):
        call.start_stream()
        call.send(b'data: {"choices": [{"delta": {"content": "So"}}]}\n\n')
        call.hang_up()

    with StandIn(break_off) as worker, Gateway(tandem, [worker]) as gateway:
        *_, last = gateway.client.responses.create(model="m", input="Hi", stream=True)
        stored = gateway.client.responses.retrieve(last.response.id)
        assert (last.type, stored.status, stored.error.code) == (
            "response.failed",
            "failed",
            "server_error",
        )
        assert refusal(gateway.request("POST", RESPONSES, {"input": "Hi"})) == (
            502,
            "worker_failed",
        )
        body = {"messages": HELLO, "max_tokens": 5, "stream": True}
        assert gateway.request("POST", "/v1/messages", body).text.count('"type":"api_error"') == 1
