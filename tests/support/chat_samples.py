"""Conversations for chat templates, and Jinja2 as transformers sets it up."""

import json
from datetime import datetime
from typing import ClassVar

import jinja2.ext
import jinja2.sandbox


class Generation(jinja2.ext.Extension):
    tags: ClassVar = {"generation"}

    def parse(self, parser):
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(["name:endgeneration"], drop_needle=True))


def reject(message):
    raise jinja2.TemplateError(message)


def to_json(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    options = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


JINJA = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
)
JINJA.filters["tojson"] = to_json
JINJA.globals["raise_exception"] = reject
JINJA.globals["strftime_now"] = lambda pattern: datetime.now().strftime(pattern)


def conversations(extra=""):
    """Returns the variables of each conversation, by name. Every free text ends with `extra`."""

    def say(role, text, **fields):
        return {"role": role, "content": text + extra, **fields}

    def tool(name, properties):
        parameters = {"type": "object", "properties": properties, "required": [*properties][:1]}
        function = {"name": name, "description": "Does <it> & 'more'" + extra}
        return {"type": "function", "function": function | {"parameters": parameters}}

    def call(call_id, name, arguments):
        return {
            "id": call_id,
            "type": "function",
            "function": {"name": name, "arguments": arguments},
        }

    stop = {"type": "object", "properties": {"at": {"type": "number"}}, "required": ["at"]}
    tools = [
        tool(
            "weather",
            {
                "city" + extra: {"type": "string", "description": 'A "place" — 北京' + extra},
                "unit": {
                    "type": "string",
                    "description": "",
                    "enum": ["°C", "°F"],
                    "default": "°C",
                },
                "days": {"type": "integer", "description": "Ahead", "minimum": 0, "default": 1},
            },
        ),
        tool(
            "route",
            {
                "stops": {"type": "array", "description": "In order", "items": stop},
                "tags": {"type": "array", "description": "Any", "items": {"type": "string"}},
                "fast": {"type": "boolean", "description": "Tolls", "nullable": True},
                "start": stop | {"description": "From"},
            },
        ),
    ]
    arguments = {"city" + extra: "Zürich\n" + extra, "days": 2}
    nested = {"stops": [{"at": 1.5}, {"at": 1e-07}], "fast": True, "start": None, "tags": []}
    system = say("system", "Be brief.\n")
    question = say("user", "  What's 2 + 2 in 日本語? 🙂 ")
    follow_up = say("user", "And then?")

    def with_calls(*calls, **fields):
        results = [
            say("tool", '{"ok": true}', tool_call_id=each["id"], name=each["function"]["name"])
            for each in calls
        ]
        return [
            question,
            {"role": "assistant", "content": "", "tool_calls": calls, **fields},
            *results,
        ]

    one_call = call("abcdefgh1", "weather", arguments)
    thought = {"reasoning_content": "\nAdd them.\n" + extra, "thinking": "\nAdd them.\n" + extra}
    answer = say("assistant", "Four.")
    cases = {
        "one turn": {"messages": [question]},
        "system": {"messages": [system, question]},
        "several turns": {"messages": [system, question, answer, follow_up]},
        "finished": {"messages": [question, answer], "add_generation_prompt": False},
        "two user turns": {"messages": [question, follow_up]},
        "thinking off": {"messages": [question], "enable_thinking": False, "thinking": False},
        "thinking on": {"messages": [question], "enable_thinking": True, "thinking": True},
        "reasoning": {"messages": [question, answer | thought, follow_up, answer | thought]},
        "inline reasoning": {
            "messages": [question, say("assistant", "<think>\nHm.\n</think>\n\nFour."), follow_up]
        },
        "tools": {"messages": [question], "tools": tools},
        "tools and system": {"messages": [system, question], "tools": tools},
        "tool call": {"messages": with_calls(one_call), "tools": tools},
        "reasoned call": {"messages": with_calls(one_call, **thought), "tools": tools},
        "null content": {"messages": with_calls(one_call, content=None), "tools": tools},
        "two calls": {
            "messages": [
                *with_calls(one_call, call("abcdefgh2", "route", nested)),
                answer,
                follow_up,
            ],
            "tools": tools,
        },
        "arguments as text": {
            "messages": with_calls(call("abcdefgh1", "weather", json.dumps(arguments))),
            "tools": tools,
        },
        "text parts": {
            "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi" + extra}]}]
        },
        "documents": {
            "messages": [question],
            "documents": [{"doc_id": 1, "title": "T", "text": "Body" + extra}],
        },
    }
    defaults = {"add_generation_prompt": True, "tools": None, "documents": None}
    return {name: json.loads(json.dumps(defaults | case)) for name, case in cases.items()}
