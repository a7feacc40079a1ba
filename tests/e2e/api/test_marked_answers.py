"""Harmony and Gemma 4, from a model that writes their markers as special tokens."""

import pytest
import scripted_model
from agent_fixtures import CHAT_TOOL

CHATS = "/v1/chat/completions"
TOOLS = {"tools": [CHAT_TOOL]}
THOUGHT = "<|channel|>analysis<|message|>hm<|end|><|start|>assistant"
REMARK = "<|channel|>commentary<|message|>Wait."
NEXT = "<|end|><|start|>assistant"
FINAL = "<|channel|>final<|message|>Hi"
CALL = '<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city":"Oslo"}'
OSLO = ['{"city":"Oslo"}']

# A script, the request's fields, and then the reasoning, the content and the calls' arguments.
HARMONY = [
    (THOUGHT + FINAL, {}, ("hm", "Hi", [])),
    (THOUGHT + CALL, TOOLS, ("hm", "", OSLO)),
    (THOUGHT + REMARK + NEXT + CALL, TOOLS, ("hm", "Wait.", OSLO)),
    (THOUGHT + REMARK + NEXT + FINAL, TOOLS, ("hm", "Wait.Hi", [])),
    (THOUGHT + REMARK, TOOLS, ("hm", "Wait.", [])),
    (THOUGHT + FINAL + "<|end|>", {}, ("hm", "Hi", [])),
    (THOUGHT + FINAL, {"max_tokens": 14}, ("hm", "", [])),
    (THOUGHT + FINAL + " <", {"stop": ["assistant", "final", "<"]}, ("hm", "Hi ", [])),
]
GEMMA_CALL = '<|tool_call>call:weather{city:<|"|>Oslo<|"|>}<tool_call|><|tool_response>'
GEMMA = [
    ("<|channel>thought\nhm<channel|>Hi", {"reasoning_effort": "low"}, ("hm", "Hi", [])),
    ("<|channel>thought\nhm<channel|>Hi", {}, ("hm", "Hi", [])),
    ("Wait." + GEMMA_CALL, TOOLS, ("", "Wait.", OSLO)),
]
FAMILIES = {
    "harmony": (
        "openai-gpt-oss-120b",
        "<|return|> <|call|> <|channel|> <|message|> <|end|> <|start|> <|constrain|>",
        HARMONY,
    ),
    "gemma": (
        "google-gemma-4-31B-it",
        "<turn|> <|turn> <|channel> <channel|> <|tool_call> <tool_call|> <|tool_response> "
        '<tool_response|> <|"|> <|tool> <tool|> <|think|>',
        GEMMA,
    ),
}


@pytest.fixture
def speaker(serve, shared, tmp_path):
    def start(family):
        name, markers, cases = FAMILIES[family]
        template = (shared / f"corpus/templates/{name}.jinja").read_text()
        scripts = [case[0] for case in cases]
        return serve(model=scripted_model.save(tmp_path, template, markers.split(), scripts))

    return start


def prompt_of(server, body):
    tokens = server.request("POST", "/tokenize", body).raise_for_status().json()["tokens"]
    return server.request("POST", "/detokenize", {"tokens": tokens}).json()["prompt"]


@pytest.mark.parametrize("family", FAMILIES)
def test_an_answer_is_sorted_and_no_marker_shows(speaker, family):
    with speaker(family) as server:
        for index, (script, fields, wanted) in enumerate(FAMILIES[family][2]):
            body = {"messages": [{"role": "user", "content": "x"}], "temperature": 0} | fields
            usage = server.request("POST", CHATS, body | {"max_tokens": 1}).json()["usage"]
            body["messages"][0]["content"] += "x" * (
                scripted_model.start_of(index) - usage["prompt_tokens"]
            )
            message = server.request("POST", CHATS, body).json()["choices"][0]["message"]
            calls = [
                call["function"]["arguments"].replace(" ", "")
                for call in message.get("tool_calls", [])
            ]
            found = message.get("reasoning_content") or "", message["content"] or "", calls
            assert found == wanted, script


def test_harmony_shows_a_default_that_is_no_text(speaker):
    properties = {"days": {"type": "integer", "enum": [1, 7], "default": 7}}
    function = {"name": "f", "description": "", "parameters": {"properties": properties}}
    body = {"messages": [{"role": "user", "content": "x"}]}
    with speaker("harmony") as server:
        tools = [{"type": "function", "function": function}]
        assert "// default: 7" in prompt_of(server, body | {"tools": tools})


def test_gemma_stays_in_its_turn_after_text_and_a_call(speaker):
    call = {"id": "1", "type": "function", "function": {"name": "weather", "arguments": OSLO[0]}}
    messages = [
        {"role": "user", "content": "x"},
        {"role": "assistant", "content": "Let me look.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "rain"},
    ]
    with speaker("gemma") as server:
        turn = prompt_of(server, TOOLS | {"messages": messages}).rpartition("<|turn>model")[2]
    assert "<turn|>" not in turn and turn.index("Let me look.") < turn.index("rain")
