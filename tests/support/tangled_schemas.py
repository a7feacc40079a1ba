"""Seeded JSON Schemas whose keywords overlap and contradict, over a small world of values."""

import random

KEYS = ["a", "b", "ab", "c"]
SCALARS = [None, True, False, 0, 1, 2, 3, 6, 1.5, -1, "", "a", "b", "ab", "1"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
PATTERNS = ["^a", "b$", r"^\d+$", r"\ba\b", "(?i)^A+$"]


def random_value(rng, depth=2):
    kind = rng.random() if depth else 1
    if kind < 0.3:
        return [random_value(rng, depth - 1) for _ in range(rng.randint(0, 3))]
    if kind < 0.6:
        return {key: random_value(rng, depth - 1) for key in KEYS if rng.random() < 0.4}
    return rng.choice(SCALARS)


def _keywords(rng, depth):
    def inner():
        return tangled_schema(rng, depth - 1)

    def some(names):
        return rng.sample(names, rng.randint(1, 2))

    def counted(*names):
        return lambda: {rng.choice(names): rng.randint(0, 3)}

    flat = [
        lambda: {"type": rng.choice(TYPES)},
        lambda: {"type": some(TYPES)},
        lambda: {"enum": [random_value(rng, 1) for _ in range(3)]},
        lambda: {"const": random_value(rng, 1)},
        counted("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
        counted("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
        lambda: {"multipleOf": rng.choice([2, 3, 0.5])},
        lambda: {"pattern": rng.choice(PATTERNS)},
        lambda: {"uniqueItems": True},
        lambda: {"required": some(KEYS)},
        lambda: {"dependentRequired": {key: some(KEYS) for key in some(KEYS)}},
    ]
    deep = [
        lambda: {"properties": {key: inner() for key in some(KEYS)}},
        lambda: {"patternProperties": {pattern: inner() for pattern in some(PATTERNS)}},
        lambda: {rng.choice(["additionalProperties", "unevaluatedProperties"]): inner()},
        lambda: {rng.choice(["propertyNames", "items", "unevaluatedItems", "not"]): inner()},
        lambda: {"prefixItems": [inner(), inner()]},
        lambda: {"contains": inner(), rng.choice(["minContains", "maxContains"]): 2},
        lambda: {"dependentSchemas": {rng.choice(KEYS): inner()}},
        lambda: {"if": inner(), rng.choice(["then", "else"]): inner()},
        lambda: {rng.choice(["allOf", "anyOf"]): [inner(), inner()]},
        lambda: {"oneOf": [inner() for _ in range(rng.randint(2, 3))]},
        lambda: {"oneOf": [inner(), inner()]},
    ]
    return rng.choice(flat + deep * (2 if depth > 0 else 0))()


def tangled_schema(rng, depth):
    if rng.random() < 0.05:
        return rng.random() < 0.5
    schema = {}
    for _ in range(rng.randint(1, 3)):
        schema |= _keywords(rng, depth)
    return schema


def tangled_schemas(count, first_seed=0):
    """Yields schemas, each with 30 random values, valid or not."""
    for seed in range(first_seed, first_seed + count):
        rng = random.Random(seed)
        schema = _keywords(rng, 2) | _keywords(rng, 2)
        schema |= rng.choice([{}, {"type": "object"}, {"type": "array"}])
        yield schema, [random_value(rng) for _ in range(30)]
