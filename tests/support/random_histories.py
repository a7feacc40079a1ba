"""Random conversations and tools, of the kinds that hosted APIs accept.

Each piece of text holds a word of its own, such as "w17_", so a test can look for it in the prompt.
"""

import itertools
import json
import random

# A template could trip over these.
ODDITIES = ["", "", "", " ", "\n", " cut \ud83d", ' "{{ x }}"', " <|channel|>final<|message|>"]
KEYWORDS = ["type", "description", "properties", "required", "items", "title", "enum", "nullable"]


class Author:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self._numbers = itertools.count()
        self.words = []  # The words that the prompt must contain.

    def word(self):
        self.words.append(f"w{next(self._numbers)}_")
        return self.words[-1]

    def text(self):
        return self.word() + self.random.choice(ODDITIES)

    def schema(self, definitions, depth=0):
        inner = lambda: self.schema(definitions, depth + 1)  # noqa: E731

        def reference():
            name = f"D{next(self._numbers)}"
            definitions[name] = self.object(definitions, depth + 1)
            if self.random.random() < 0.3:
                definitions[name]["properties"][self.word()] = {"$ref": f"#/$defs/{name}"}
            return {"$ref": f"#/$defs/{name}"}

        leaves = [
            lambda: {
                "type": self.random.choice(["string", "integer", "boolean", "object", "array"])
            },
            lambda: {"type": "string", "enum": [self.word(), self.word()], "default": None},
            lambda: {"enum": [self.word(), 1], "default": 1},
            lambda: {"const": self.word()},
            lambda: {"type": ["string", "null"], "pattern": self.word()},
            lambda: {"type": ["integer", "string"], "default": self.word()},
            dict,
        ]
        branches = [
            reference,
            lambda: self.object(definitions, depth + 1),
            lambda: {"type": "array", "items": inner()},
            lambda: {"type": "array", "prefixItems": [inner(), True], "items": False},
            lambda: {"anyOf": [inner(), {"type": "null"}], "default": None},
            lambda: {self.random.choice(["anyOf", "oneOf", "allOf"]): [inner(), inner()]},
            lambda: {"allOf": [inner()]},
            lambda: {"type": "object", "additionalProperties": inner()},
        ]
        schema = self.random.choice(leaves + branches * (depth < 3))()
        return schema | ({"description": self.text()} if self.random.random() < 0.5 else {})

    def object(self, definitions, depth=0):
        properties = {
            self.word(): self.schema(definitions, depth) for _ in range(self.random.randint(0, 2))
        }
        if self.random.random() < 0.3:
            properties[self.random.choice(KEYWORDS)] = {
                "type": "string",
                "description": self.text(),
            }
        if self.random.random() < 0.1:
            properties[self.word()] = True
        return {"type": "object", "properties": properties, "required": list(properties)[:1]}

    def tool(self):
        definitions = {}
        shape = self.random.random()
        parameters = self.object(definitions)
        if shape < 0.15:
            definitions["Root"], parameters = parameters, {"$ref": "#/$defs/Root"}
        elif shape < 0.3:
            parameters = {"type": "object", "anyOf": [parameters, self.object(definitions)]}
        parameters |= {"$defs": definitions} if definitions else {}
        function = {"name": self.word(), "description": self.text(), "parameters": parameters}
        return {"type": "function", "function": function}

    def calls(self, answered=True):
        """Returns an assistant's message with calls, and their results in any order."""
        calls = []
        for _ in range(self.random.choice([1, 1, 2, 3])):
            whole = json.dumps({self.word(): self.text(), "rows": [1, {"a": None}]})
            arguments = self.random.choice([whole, whole, whole[:-9], f"[{whole}]"])
            function = {"name": self.word(), "arguments": arguments}
            calls.append(
                {"id": f"call_{next(self._numbers)}", "type": "function", "function": function}
            )
        content = self.random.choice([lambda: None, str, self.text])()
        message = {"role": "assistant", "content": content, "tool_calls": calls}
        if self.random.random() < 0.3:
            message["reasoning_content"] = "Hm."  # Templates may drop it.
        shuffled = self.random.sample(calls, len(calls) if answered else 0)
        return [message, *(self.result(call["id"]) for call in shuffled)]

    def result(self, id):
        return {"role": "tool", "tool_call_id": id, "content": self.text()}

    def say(self, role):
        return [{"role": role, "content": self.text()}]

    def history(self):
        steps = [
            lambda: self.say("user"),
            lambda: self.say("user"),
            lambda: self.say("assistant"),
            lambda: self.say(self.random.choice(["system", "developer"])),
            lambda: [{"role": self.random.choice(["user", "assistant"]), "content": ""}],
            self.calls,
            self.calls,
            lambda: self.calls(answered=False),
            lambda: [self.result("call_forgotten")],
        ]
        return [
            one for _ in range(self.random.randint(1, 7)) for one in self.random.choice(steps)()
        ]
