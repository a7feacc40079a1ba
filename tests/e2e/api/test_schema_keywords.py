"""The grammars of schemas and patterns, held to jsonschema, Pydantic and Python's re."""

import datetime
import ipaddress
import itertools
import json
import pathlib
import re
import uuid
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Literal

import pydantic
import pytest
from schema_grammars import ask, judge
from tangled_schemas import tangled_schemas

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
A_AND_B = {"type": "object", "properties": {"a": INTEGER, "b": INTEGER, "c": INTEGER}}
SUBSETS = [dict.fromkeys(keys, 1) for n in range(4) for keys in itertools.combinations("abc", n)]
NUMBERS = [*range(-3, 32), 0.5, 2.5, 1024, 3072, 3600, 86400, 172800, 172801]


def invalid_among(schema, texts):
    return [text for text in texts if not judge(schema).is_valid(json.loads(text))]


# Each grammar has to take exactly the valid ones of its values.
EXACT = {
    "a set of strings": (
        {"type": "array", "items": STRING, "uniqueItems": True},
        [[], ["a", "b"], ["a", "a"], ["a", "ab", ""], ["é", "b", "é"], ["", ""]],
    ),
    "a set of anything": (
        {"type": "array", "uniqueItems": True},
        [
            [1, True],
            [1, 1.0],
            [0, -0.0],
            [1e2, 100],
            [2**60, 2**60 + 1],
            [[1], [1, 1]],
            [[], {}],
            [{"a": 1, "b": 2}, {"b": 2, "a": 1}],
            [{"a": 1, "b": 2}, {"a": 2, "b": 1}],
            ["1", 1],
            [[[1], 2], [[1, 2]]],
            [{"a": [1]}, {"a": [1]}],
            [None, None],
            [{"a": 1}, {"ab": 1}],
        ],
    ),
    "a set of sets": (
        {"items": {"items": {"enum": [1, 2]}, "uniqueItems": True}, "uniqueItems": True},
        [[[1], [1, 2], [2, 1]], [[1, 1]], [[1, 2], [1, 2]], [[], [1], [2], [1, 2], [2, 1]]],
    ),
    "a long string": (
        {"type": "string", "minLength": 5, "maxLength": 5_000_000},
        ["abcd", "abcdé", "x" * 9000],
    ),
    "a length that a pattern meets in steps": (
        {"type": "string", "pattern": "^(abc)+$", "minLength": 1000, "maxLength": 1003},
        ["abc" * n for n in range(332, 337)],
    ),
    "a length within a pattern": (
        {"type": "string", "pattern": "^[a-z]{6,1000000}$"},
        ["a" * 5, "a" * 6, "a" * 9000, "abcde1"],
    ),
    "a long list": (
        {"type": "array", "items": INTEGER, "minItems": 300, "maxItems": 302},
        [[1] * n for n in range(298, 305)],
    ),
    "many properties": (
        {"type": "object", "minProperties": 3, "maxProperties": 10**7},
        SUBSETS,
    ),
    "huge bounds": (
        {"type": "integer", "minimum": -(10**30), "maximum": 10**20 - 1},
        [10**20 - 1, 10**20, -(10**30), -(10**30) - 1],
    ),
    "large steps": ({"anyOf": [{"multipleOf": 1024}, {"multipleOf": 86400}]}, NUMBERS),
    "one of two steps": ({"oneOf": [{"multipleOf": 3}, {"multipleOf": 5}]}, NUMBERS),
    "a number or an integer": ({"oneOf": [{"type": "number"}, INTEGER]}, NUMBERS),
    "overlapping ranges": ({"oneOf": [{"minimum": 5}, {"maximum": 10}]}, NUMBERS),
    "overlapping strings": (
        {"type": "string", "oneOf": [{"pattern": "^a"}, {"maxLength": 2}, {"enum": ["abc", "x"]}]},
        ["a", "ab", "abc", "abcd", "b", "x", "bcd"],
    ),
    "a thousand titled constants": (
        {"oneOf": [{"const": n, "title": f"No. {n}"} for n in range(1000)] + [{"enum": [7, 1024]}]},
        NUMBERS,
    ),
    "anything but an empty list": ({"not": {"const": []}}, [[], [[]], {}, 1]),
    "a listed set": ({"enum": [[1, 1], [1, 2]], "uniqueItems": True}, [[1, 1], [1, 2]]),
    "one of the keys": (A_AND_B | {"oneOf": [{"required": [key]} for key in "abc"]}, SUBSETS),
    "one of two lists": (
        {"oneOf": [{"type": "array", "items": STRING}, {"type": "array", "items": INTEGER}]},
        [[], ["a"], [1, 2], ["a", 1]],
    ),
    "one of two maps": (
        {"oneOf": [{"type": "object", "additionalProperties": each} for each in (STRING, INTEGER)]},
        [{}, {"k": "a"}, {"k": 1, "l": 2}, {"k": "a", "l": 1}],
    ),
    "patterns beside properties": (
        {
            "properties": {"ab": {"maximum": 9}},
            "patternProperties": {"^a": INTEGER, "b$": {"minimum": 5}},
            "additionalProperties": STRING,
        },
        [{key: value} for key in ("ab", "ax", "xb", "axb", "x") for value in (1, 7, 10, "s")],
    ),
    "required dependencies": (A_AND_B | {"dependentRequired": {"a": ["c"], "c": ["b"]}}, SUBSETS),
    "the dependencies of draft 7": (
        A_AND_B
        | {"$schema": "http://json-schema.org/draft-07/schema#"}
        | {"dependencies": {"b": ["a"], "a": {"not": {"required": ["c"]}}}},
        SUBSETS,
    ),
    "a condition": (
        A_AND_B
        | {"if": {"required": ["a"]}, "then": {"required": ["b"]}, "else": {"maxProperties": 1}},
        SUBSETS,
    ),
    "contains": (
        {"items": INTEGER, "contains": {"minimum": 5}, "maxContains": 2, "maxItems": 3},
        [list(items) for n in range(5) for items in itertools.product([1, 7], repeat=n)],
    ),
    "unevaluated properties": (
        {"allOf": [{"properties": {key: {}}} for key in "ab"], "unevaluatedProperties": False},
        SUBSETS,
    ),
    "a key that only an alternative evaluates": (
        A_AND_B
        | {
            "required": ["a"],
            "not": {
                "anyOf": [{"properties": {"a": {}}}],
                "unevaluatedProperties": False,
                "maxProperties": 1,
            },
        },
        SUBSETS,
    ),
    "listed objects beside rules": ({"enum": SUBSETS[:6], "required": ["a"]}, SUBSETS),
    "an anchor": (
        {"$defs": {"n": INTEGER | {"$anchor": "n"}}, "items": {"$ref": "#n"}},
        [[1], [""]],
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_a_keyword_admits_the_valid_values_and_no_others(tandem, name):
    schema, values = EXACT[name]
    valid = [judge(schema).is_valid(value) for value in values]
    assert any(valid) and not all(valid)
    for layout in ({}, {"indent": 1}):
        texts = [json.dumps(value, ensure_ascii=False, **layout) for value in values]
        [answer] = ask(tandem, [schema], [texts], draws=10)
        assert dict(zip(texts, answer["accepts"], strict=True)) == dict(
            zip(texts, valid, strict=True)
        )
        assert invalid_among(schema, answer["drawn"]) == answer["warnings"] == []


def test_no_invalid_value_gets_through_a_tangled_schema(tandem):
    schemas, values = zip(*tangled_schemas(200), strict=True)
    texts = [[json.dumps(value) for value in own] for own in values]
    satisfiable = enforced = 0
    for schema, own, answer in zip(schemas, texts, ask(tandem, schemas, texts, 8), strict=True):
        assert "bug" not in answer, schema
        if len(invalid_among(schema, own)) < len(own):
            satisfiable += 1
            enforced += "error" not in answer
        if "error" not in answer:
            admitted = [*itertools.compress(own, answer["accepts"]), *answer["drawn"]]
            assert invalid_among(schema, admitted) == [], schema
    assert enforced > 0.95 * satisfiable > 100


def test_a_schema_that_is_not_strict_is_never_refused(tandem):
    schemas = [schema for schema, _ in tangled_schemas(100)]
    answers = ask(tandem, schemas, draws=2, strict=False)
    assert sum(bool(answer["warnings"]) for answer in answers) > 3
    for schema, answer in zip(schemas, answers, strict=True):
        assert answer["warnings"] or not invalid_among(schema, answer["drawn"]), schema


def constrained(kind, **settings):
    return Annotated[kind, pydantic.Field(**settings)]


PYDANTIC = [
    (set[str], ["a", "b"]),
    (constrained(frozenset[Literal["r", "g", "b"]], min_length=3), ["g", "r", "b"]),
    (set[tuple[bool, bool]], [[True, False], [False, True]]),
    (dict[constrained(str, pattern="^k_", max_length=9), int], {"k_a": 1}),
    (dict[uuid.UUID, bool], {"123e4567-e89b-12d3-a456-426614174000": True}),
    (constrained(str, max_length=10**7), "text"),
    (constrained(list[int], max_length=10**9), [1, 2]),
    (constrained(int, ge=-(2**100), le=2**100), 2**100),
    (constrained(float, gt=0, lt=1e-30), None),
    (pydantic.UUID4, "123e4567-e89b-42d3-a456-426614174000"),
    (pydantic.AnyUrl, "postgres://me:secret@127.0.0.1:5432/db"),
    (pathlib.Path, "/etc/hosts"),
    (bytes, "raw"),
    (pydantic.SecretStr, "hush"),
    (pydantic.Base64UrlBytes, "_-8="),
    (datetime.timedelta, "P1DT2H"),
    (datetime.time, "08:00:00Z"),
    (Fraction, "1/3"),
    (re.Pattern, r"^(a|[0-9x]+)\.\d{1,3}$"),
    (ipaddress.IPv4Network, "192.168.4.0/22"),
    (ipaddress.IPv6Interface, "fe80::1/64"),
    (pydantic.IPvAnyNetwork, "2001:db8::/32"),
    (pydantic.IPvAnyInterface, "10.1.2.3/8"),
]


@pytest.mark.parametrize(("kind", "example"), PYDANTIC, ids=str)
def test_pydantic_takes_what_is_drawn_for_its_type(tandem, kind, example):
    adapter = pydantic.TypeAdapter(kind)
    [answer] = ask(tandem, [adapter.json_schema()], [[json.dumps(example)]], draws=60)
    assert (answer["accepts"], answer["warnings"]) == ([example is not None], [])
    assert len(answer["drawn"]) > 30
    for text in answer["drawn"]:
        adapter.validate_json(text)
        assert invalid_among(adapter.json_schema(), [text]) == []


@pytest.mark.parametrize(
    "kind", [Decimal, pydantic.HttpUrl, pydantic.PostgresDsn, pydantic.ByteSize]
)
def test_a_type_that_pydantic_checks_beyond_its_schema_meets_that_schema(tandem, kind):
    schema = pydantic.TypeAdapter(kind).json_schema()
    [answer] = ask(tandem, [schema], draws=20)
    assert answer["drawn"] and invalid_among(schema, answer["drawn"]) == answer["warnings"] == []


PYTHON_PATTERNS = [
    r"(?i)\Aab+\Z",
    r"(?i:a)b|(?i:[^b]1)",
    r"(?i)a(?-i:b)",
    r"(?P<letter>[ab])(?#a comment)1",
    r"\ba+\b",
    r"a\B|\B ",
    r"(?s)^a.b",
    r"(?m)^b$",
    "(?x) a + \\  b  # a comment\n | 1",
    r"(?<!a)b(?<=[b1])1",
    r"^.+(?<!ab)\Z",
    r"(?<=ab)1",
    r"^((?!ab)[\s\S])*\Z",
    r"^(?:\b[ab]+\b ?){2}\Z",
    r"(^| )(a(?=1)1)+",
    r"[]a]\012|\x41\U00000062{,1}1",
    r"^(?!^[-+.]*$)[+-]?0*(?:\d{0,2}|(?=[\d.]{1,4}0*$)\d{0,2}\.\d{0,1}0*)\Z",
]


@pytest.mark.parametrize("pattern", PYTHON_PATTERNS)
def test_a_pattern_matches_what_python_finds(tandem, pattern):
    texts = ["".join(each) for n in range(5) for each in itertools.product("abA1 \n", repeat=n)]
    found = [bool(re.search(pattern, text)) for text in texts]
    schemas = [STRING | {"pattern": pattern}, STRING | {"not": {"pattern": pattern}}]
    matching, others = ask(tandem, schemas, [[json.dumps(text) for text in texts]] * 2)
    assert set(itertools.compress(texts, matching["accepts"])) == set(
        itertools.compress(texts, found)
    )
    assert not any(itertools.compress(found, others["accepts"]))
    assert sum(others["accepts"]) > 0.9 * found.count(False)
