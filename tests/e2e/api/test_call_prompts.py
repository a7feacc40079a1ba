"""What the server adds to a conversation for the templates of DeepSeek, Kimi, MiniMax and GLM."""

import json

import pytest
import scripted_model
from agent_fixtures import CHAT_TOOL, CHATS, HELLO, PARAMETERS, turn


def step(*ids):
    """An assistant's calls, and their results in reverse order."""
    function = {"name": "weather", "arguments": '{"city":"Oslo"}'}
    calls = [{"id": id, "type": "function", "function": function} for id in ids]
    results = [{"role": "tool", "tool_call_id": id, "content": f"of {id}"} for id in ids]
    return [{"role": "assistant", "tool_calls": calls}, *reversed(results)]


def tokens_of(server, messages, **fields):
    body = {"messages": messages} | fields
    return server.request("POST", "/tokenize", body).raise_for_status().json()["tokens"]


def prompt(server, messages, **fields):
    body = {"tokens": tokens_of(server, messages, **fields)}
    return server.request("POST", "/detokenize", body).json()["prompt"]


@pytest.fixture
def with_source(serve, tmp_path):
    def start(source, markers=("<|end|>",), scripts=()):
        return serve(model=scripted_model.save(tmp_path, source, markers, scripts))

    return start


BEGIN, SEPARATOR = "<｜tool▁calls▁begin｜>", "<｜tool▁sep｜>"
# Like DeepSeek's own, it lists no tools, and takes arguments only as text.
DEEPSEEK = """{% set seen = namespace(call=false) %}{% for m in messages %}[{{ m.content }}
{%- if m.tool_calls and (EVERY_TURN or not seen.call) %}<｜tool▁calls▁begin｜>{% endif %}
{%- for call in m.tool_calls %}{% set seen.call = true %}
{{- call.function.name + '<｜tool▁sep｜>' + call.function.arguments }}{% endfor %}]{% endfor %}"""


@pytest.mark.parametrize(
    ("comment", "example"),
    [("", f"NAME{SEPARATOR}{{"), ("{# ```json #}", f"function{SEPARATOR}NAME\n```json\n{{")],
)
def test_deepseeks_tools_are_described_with_its_own_tokens(with_source, comment, example):
    source = DEEPSEEK.replace("EVERY_TURN", "true") + comment
    tool = {"type": "function", "function": CHAT_TOOL["function"] | {"description": BEGIN}}
    messages = [turn("system", "Rules"), *HELLO, *step("a")]
    with with_source(source, ["<|end|>", BEGIN, SEPARATOR]) as server:
        text = prompt(server, messages, tools=[tool])
        assert text.startswith("[Rules\n\n## Tools\n") and example in text
        assert json.dumps(PARAMETERS, ensure_ascii=False) in text
        assert text.endswith(f'[Hello][{BEGIN}weather{SEPARATOR}{{"city":"Oslo"}}][of a]')
        # The example and the call have the token, and the tool's description has only its text.
        assert (text.count(BEGIN), tokens_of(server, messages, tools=[tool]).count(257)) == (3, 2)


def test_a_deepseek_template_that_garbles_a_second_call_gets_the_hermes_format(with_source):
    with with_source(DEEPSEEK.replace("EVERY_TURN", "false")) as server:
        text = prompt(server, [*HELLO, *step("a"), *step("b")], tools=[CHAT_TOOL])
        assert SEPARATOR not in text and text.count('<tool_call>\n{"name": "weather"') == 2


KIMI = """{{ tools_ts_str or (tools or '') | tojson }}{% for m in messages %}
{{- '[' ~ m.tool_call_id ~ ' ' ~ m.content }}{% for call in m.tool_calls %}
{{- call.id }}<|tool_call_argument_begin|>{{ call.function.name }}
{{- call.function.arguments | tojson }}{% endfor %}]{% endfor %}"""


def test_kimis_calls_are_numbered_through_the_conversation(with_source):
    with with_source(KIMI) as server:
        text = prompt(server, [*HELLO, *step("a", "b"), *step("a")], tools=[CHAT_TOOL])
    call = 'functions.weather:{}<|tool_call_argument_begin|>weather{{"city": "Oslo"}}'.format
    assert text.endswith(
        f"[ {call(0)}{call(1)}][functions.weather:0 of a][functions.weather:1 of b]"
        f"[ {call(2)}][functions.weather:2 of a]"
    )


DECLARED = """# Tools

## functions
namespace functions {
// A place.
interface Stop {
  at?: number
}
// Plans.

// Well.
type route = (_: {
  // maxItems: 3
  to: Array<Stop>,
  // Default: True
  fast?: boolean | null,
  // How
  mode?: "car" | 2,
  tags?: Array<
    // minLength: 1, pattern: a
    string
  >,
  [k: string]: never
}) => any;
}
"""


def test_kimis_tools_are_typescript_unless_that_would_hide_a_parameter(with_source):
    stop = {"type": "object", "description": "A place.", "properties": {"at": {"type": "integer"}}}
    properties = {
        "tags": {"type": "array", "items": {"type": "string", "pattern": "a", "minLength": 1}},
        "to": {"type": "array", "items": {"$ref": "#/$defs/Stop"}, "maxItems": 3},
        "mode": {"enum": ["car", 2], "description": "How"},
        "fast": {"type": ["boolean", "null"], "default": True},
    }
    schema = {"type": "object", "properties": properties, "required": ["to"]}
    schema |= {"$defs": {"Stop": stop}, "additionalProperties": False}

    def tools(parameters):
        function = {"name": "route", "description": "Plans.\n\nWell.", "parameters": parameters}
        return [{"type": "function", "function": function}]

    with with_source(KIMI) as server:
        assert prompt(server, HELLO, tools=tools(schema)) == DECLARED + "[ Hello]"
        hidden = tools(schema | {"allOf": [{"properties": {"via": {}}}]})
        assert prompt(server, HELLO, tools=hidden).startswith(json.dumps(hidden, sort_keys=True))


MINIMAX = """{# tools, tool_calls: ]<]minimax[>[ #}{{ messages[-1].content }}
{{- {'enabled': '<mm:think>', 'disabled': '</mm:think>'}.get(thinking_mode | default(''), '') }}"""


def test_minimax_m3s_mode_follows_every_switch_for_reasoning(with_source):
    markers = ["[e~[", "<mm:think>", "</mm:think>"]
    with with_source(MINIMAX, markers, ["</mm:think>Hi", "Hm</mm:think>Hi"]) as server:
        for fields, end in [
            ({}, ""),
            ({"reasoning_effort": "low"}, "<mm:think>"),
            ({"reasoning_effort": "none"}, "</mm:think>"),
            ({"chat_template_kwargs": {"enable_thinking": False}}, "</mm:think>"),
            ({"enable_thinking": True, "chat_template_kwargs": {"thinking_mode": "adaptive"}}, ""),
        ]:
            assert prompt(server, HELLO, **fields) == "Hello" + end
        for index, fields in enumerate([{}, {"enable_thinking": True}]):
            question = turn("user", "x" * (scripted_model.start_of(index) - index))
            body = {"messages": [question], "temperature": 0} | fields
            message = server.request("POST", CHATS, body).json()["choices"][0]["message"]
            assert (message.get("reasoning_content"), message["content"]) == (
                [None, "Hm"][index],
                "Hi",
            )
        begun = [*HELLO, turn("assistant", "<mm:think>So")]
        fields = {"continue_final_message": True, "add_generation_prompt": False}
        assert prompt(server, begun, **fields) == "Hello<mm:think>So"


def test_a_low_effort_is_not_given_to_a_template_that_would_take_it_for_its_highest(with_source):
    source = "{{ 'high' if reasoning_effort == 'high' else 'max' }} "
    source += "{{ messages | join(attribute='content') }}"
    with with_source(source) as server:
        texts = [prompt(server, HELLO, reasoning_effort=one) for one in ["low", "high", "max"]]
    assert texts == ["high Hello", "high Hello", "max Hello"]
