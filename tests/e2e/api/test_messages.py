"""Anthropic's Messages, through its own package."""

import re

import anthropic
import jsonschema
import pydantic
import pytest
from agent_fixtures import HELLO, MESSAGES_TOOL, PARAMETERS, claude, typed_events

SEEDED = {"extra_body": {"seed": 1, "ignore_eos": True}}
ASK = {"model": "m", "messages": HELLO, "max_tokens": 20} | SEEDED
CALL = {"model": "m", "messages": HELLO, "max_tokens": 300, "tools": [MESSAGES_TOOL]} | SEEDED
CALL |= {"tool_choice": {"type": "any", "disable_parallel_tool_use": True}}
CALL |= {"thinking": {"type": "enabled", "budget_tokens": 12}}


def test_a_message_is_the_chat_completion_with_the_same_prompt(agent):
    message = claude(agent).messages.create(**ASK, system="Be brief.")
    turns = [{"role": "system", "content": "Be brief."}, *HELLO]
    chat = agent.client.chat.completions.create(**ASK | {"messages": turns})
    assert [block.text for block in message.content] == [chat.choices[0].message.content]
    assert (message.stop_reason, message.model, message.usage.output_tokens) == (
        "max_tokens",
        "m",
        20,
    )
    counted = claude(agent).messages.count_tokens(model="m", messages=HELLO, system="Be brief.")
    usage = message.usage
    assert counted.input_tokens == usage.input_tokens + usage.cache_read_input_tokens
    assert counted.input_tokens == chat.usage.prompt_tokens


def test_thinking_and_a_call_stream_into_the_same_blocks_and_can_be_sent_back(agent):
    client = claude(agent)
    whole = client.messages.create(**CALL)
    with client.messages.stream(**CALL) as events:
        kinds = " ".join(event.type for event in events)
        streamed = events.get_final_message()
    assert re.fullmatch("message_start .*thinking .*signature .*input_json .*message_stop", kinds)
    thought, call = whole.content
    assert (whole.stop_reason, call.name) == ("tool_use", "weather")
    assert (streamed.content[0].thinking, streamed.content[1].input) == (
        thought.thinking,
        call.input,
    )
    jsonschema.validate(call.input, PARAMETERS)

    result = {"type": "tool_result", "tool_use_id": call.id, "content": "Sleet"}
    turns = [
        *HELLO,
        {"role": "assistant", "content": whole.content},
        {"role": "user", "content": [result]},
    ]
    assert client.messages.create(**CALL | {"messages": turns}).stop_reason == "tool_use"


def test_a_stop_sequence_is_named_and_a_begun_answer_is_continued(agent):
    client = claude(agent)
    fixed = {"extra_body": {"structured_outputs": {"regex": "one two three"}}}
    message = client.messages.create(**ASK | fixed, stop_sequences=["zero", " two"])
    assert (message.content[0].text, message.stop_reason) == ("one", "stop_sequence")
    assert message.stop_sequence == " two"
    counts = [
        client.messages.count_tokens(model="m", messages=turns).input_tokens
        for turns in (HELLO, [*HELLO, {"role": "assistant", "content": "Well"}])
    ]
    assert counts[1] == counts[0] + len("Well")


def test_parse_gives_a_typed_output(agent):
    class Verdict(pydantic.BaseModel):
        guilty: bool

    message = claude(agent).messages.parse(**ASK | {"max_tokens": 200}, output_format=Verdict)
    assert isinstance(message.parsed_output, Verdict) and message.stop_reason == "end_turn"


def test_errors_have_anthropics_shape(agent):
    with pytest.raises(anthropic.NotFoundError) as caught:
        claude(agent).messages.create(**ASK | {"model": "other"})
    assert caught.value.body["error"]["type"] == "not_found_error"
    response = agent.request("POST", "/v1/messages", {"messages": HELLO})
    error = {"type": "invalid_request_error", "message": "'max_tokens' is missing. Add it."}
    assert (response.status_code, response.json()) == (400, {"type": "error", "error": error})


def test_the_first_event_has_the_prompts_length(agent):
    body = {"messages": HELLO, "max_tokens": 3, "stream": True}
    first, *_, delta, last = typed_events(agent.request("POST", "/v1/messages", body).text)
    usage = delta["usage"]
    assert (
        first["message"]["usage"]["input_tokens"]
        == usage["input_tokens"] + usage["cache_read_input_tokens"]
        > 0
    )
    assert last == {"type": "message_stop"}
