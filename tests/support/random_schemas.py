"""Seeded JSON Schemas of the kinds that Pydantic and Zod write, each with a valid document."""

import random

NAMES = ["name", "age", "city", "tags", "price", "note", "kind", "items", "größe", 'a"b']
WORDS = ["red", "green", "", "naïve ☕", 'say "hi"\n', "😀"]
FORMATS = {
    "date": "2024-02-29",
    "time": "23:59:01Z",
    "date-time": "1999-12-31T08:00:00.5+01:00",
    "duration": "P1Y2DT3H",
    "email": "ada.l@example.org",
    "hostname": "www.example.org",
    "ipv4": "192.0.2.255",
    "ipv6": "2001:db8::1",
    "uri": "https://example.org/a%20b?c=d#e",
    "uuid": "123e4567-e89b-12d3-a456-426614174000",
}
PATTERNS = {
    r"^[A-Z]{2}-\d{3}$": "AB-123",
    r"^(?!\.)(?!.*\.\.)[a-z.]{1,8}$": "a.b",
    r"^\S{1,6} \W$": "é\\ !",
    r"^#": "#anything",
}


class Maker:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.definitions = {}

    def whole(self):
        schema, document = self.object(2)
        return schema | ({"$defs": self.definitions} if self.definitions else {}), document

    def any(self, depth):
        flat = [self.string, self.string, self.number, self.number, self.listed, self.plain]
        deep = [self.object, self.array, self.tuple, self.mapping, self.either, self.tagged]
        return self.random.choice(flat + [*deep, self.shared, self.tree] * (depth > 0))(depth - 1)

    def plain(self, _):
        return self.random.choice(
            [({"type": "boolean"}, True), ({"type": ["null", "integer"]}, None)]
        )

    def listed(self, _):
        values = self.random.sample([*WORDS, 1, 2.5, None, False], 3)
        return self.random.choice([{"enum": values}, {"const": values[0]}]), values[0]

    def string(self, _):
        text = self.random.choice(WORDS)
        name, pattern = self.random.choice(list(FORMATS)), self.random.choice(list(PATTERNS))
        rule, text = self.random.choice(
            [
                ({}, text),
                ({"minLength": len(text), "maxLength": len(text) + 3}, text),
                ({"format": name}, FORMATS[name]),
                ({"pattern": pattern, "maxLength": 12}, PATTERNS[pattern]),
            ]
        )
        return {"type": "string"} | rule, text

    def number(self, _):
        whole = self.random.random() < 0.5
        value = self.random.randint(-50, 50) * (3 if whole else 0.25)
        gap = self.random.choice([1, 7, 1000] if whole else [0.001, 0.5, 90])
        rules = [("minimum", value - gap), ("exclusiveMinimum", value - gap), ("maximum", value)]
        rules += [("exclusiveMaximum", value + gap), ("multipleOf", 3 if whole else 0.25)]
        chosen = dict(self.random.sample(rules, self.random.randint(0, 3)))
        return {"type": "integer" if whole else "number"} | chosen, value

    def object(self, depth):
        members = {
            name: self.any(depth) for name in self.random.sample(NAMES, self.random.randint(1, 4))
        }
        required = [name for name in members if self.random.random() < 0.7]
        present = [name for name in members if name in required or self.random.random() < 0.5]
        properties = {name: schema for name, (schema, _) in members.items()}
        schema = {"type": "object", "properties": properties, "required": required}
        schema |= self.random.choice([{}, {"additionalProperties": False}, {"title": "Thing"}])
        return schema, {name: members[name][1] for name in present}

    def array(self, depth):
        item, value = self.any(depth)
        count = self.random.randint(0, 3)
        bounds = self.random.choice(
            [{}, {"maxItems": 3}, {"minItems": count, "maxItems": count + 1}]
        )
        return {"type": "array", "items": item} | bounds, [value] * count

    def tuple(self, depth):
        schemas, values = zip(self.any(depth), self.any(depth), strict=True)
        return {"type": "array", "prefixItems": list(schemas), "minItems": 2, "maxItems": 2}, list(
            values
        )

    def mapping(self, depth):
        schema, value = self.any(depth)
        keys = {"propertyNames": {"pattern": "^[a-z]{1,5}$"}, "maxProperties": 3}
        return {"type": "object", "additionalProperties": schema} | keys, {"x": value, "yz": value}

    def either(self, depth):
        choices = [self.any(depth), self.any(depth), ({"type": "null"}, None)]
        return {"anyOf": [schema for schema, _ in choices]}, self.random.choice(choices)[1]

    def tagged(self, depth):
        choices = [self.object(depth), self.object(depth)]
        for tag, (schema, document) in zip(["cat", "dog"], choices, strict=True):
            schema["properties"]["tag"] = {"const": tag, "default": tag}
            document["tag"] = tag
        return {"oneOf": [schema for schema, _ in choices]}, self.random.choice(choices)[1]

    def shared(self, depth):
        schema, value = self.any(depth)
        name = f"D{len(self.definitions)}"
        self.definitions[name] = schema
        reference = {"$ref": f"#/$defs/{name}"}
        return self.random.choice(
            [reference, {"allOf": [reference], "description": "Shared"}]
        ), value

    def tree(self, _):
        reference = {"$ref": "#/$defs/Tree"}
        properties = {
            "value": {"type": "integer"},
            "next": {"anyOf": [reference, {"type": "null"}]},
        }
        self.definitions["Tree"] = {
            "type": "object",
            "properties": properties,
            "required": ["value"],
        }
        return reference, {"value": 1, "next": {"value": 2, "next": {"value": 3}}}


def random_schemas(count):
    return [Maker(seed).whole() for seed in range(count)]
