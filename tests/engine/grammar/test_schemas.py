"""What a schema's grammar produces and takes, against the `jsonschema` package and Pydantic."""

import datetime
import decimal
import enum
import json
import random
import uuid
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
from pydantic import Field


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def validator(schema):
    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    return kind(schema, format_checker=kind.FORMAT_CHECKER)


class Colour(enum.Enum):
    RED = "red"
    GREEN = "grün"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int = Field(gt=0, le=9)


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    weight: float = Field(gt=0, lt=99.5)
    pups: list["Dog"] = Field([], max_length=2)


class Home(pydantic.BaseModel):
    id: uuid.UUID
    built: datetime.date
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]] = Field(min_length=1, max_length=2)
    colours: set[Colour]
    place: tuple[float, Annotated[int, Field(multiple_of=5)]]
    rooms: dict[Annotated[str, Field(pattern="^[a-z]+$")], bool]
    rent: decimal.Decimal = Field(max_digits=5, decimal_places=2)
    name: str | None = Field(None, min_length=2, max_length=6)


@pytest.mark.parametrize("vocabulary", [None, "gpt-2.gguf"])
def test_pydantic_model(drive, request, vocabulary):
    model = [request.getfixturevalue("test_data") / "tokenizers" / vocabulary] if vocabulary else []
    home = Home(
        id=uuid.UUID(int=7),
        built=datetime.date(2020, 2, 29),
        pets=[Cat(kind="cat", lives=9), Dog(kind="dog", weight=0.5, pups=[Dog(kind="dog", weight=99)])],
        colours=set(Colour),
        place=(-1.5e-7, -15),
        rooms={"hall": True},
        rent=decimal.Decimal("123.45"),
        name='é"\n😀日本',
    )
    schema = Home.model_json_schema()
    texts = [home.model_dump_json(), home.model_dump_json(indent=4)]
    (result,) = drive([{"schema": schema, "texts": texts, "walks": 4 if model else 60}], *model)
    assert result["taken"] == [True, True] and len(result["walks"]) >= 3
    for text in result["walks"]:
        validator(schema).validate(json.loads(text))


DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
INTEGER, STRING = {"type": "integer"}, {"type": "string"}
KIND_A = {"properties": {"kind": {"const": "a"}}}

# A schema, and values of which it must take just the valid ones.
EXACT = [
    (True, [None, [{"a": [1.5]}], "x"]),
    (
        {"type": ["integer", "null"], "minimum": -9007199254740991, "maximum": 9007199254740991},
        [None, 2**53 - 1, 2**53, 1.5],
    ),
    ({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}, [0, 0.0, 0.001, 0.9999999999999999, 1.0]),
    ({**DRAFT_4, "type": "number", "minimum": -2.5, "exclusiveMinimum": True, "maximum": -2}, [-2.5, -2.49, -2, -1.9]),
    ({"type": "integer", "minimum": 2**64 - 2, "maximum": 1.7e308}, [2**64 - 3, 2**64 - 2]),
    ({"type": "number", "multipleOf": 0.25, "minimum": -1, "maximum": 100}, [-1, -0.75, 0.3, 99.5, 100.25]),
    ({"type": "integer", "multipleOf": 1000, "maximum": 10**9}, [0, -3000, 3001]),
    ({"type": "string", "minLength": 2, "maxLength": 100000}, ["😀", "😀😀", "x" * 300]),
    ({"type": "string", "enum": ["a", "bb", 1], "minLength": 2}, ["a", "bb", 1]),
    ({"enum": [{"a": [1, None]}, [], False]}, [{"a": [1, None]}, {"a": [1]}, [], 0]),
    (
        {"properties": {"a": INTEGER, "b": False, "c": STRING}, "additionalProperties": False},
        [{}, {"c": ""}, {"b": 1}, {"d": 1}],
    ),
    ({**record(a=INTEGER), "additionalProperties": STRING}, [{"a": 1, "ab": "", "": ""}, {"a": 1, "b": 1}, {"b": ""}]),
    (
        {"properties": dict.fromkeys("abc", INTEGER), "minProperties": 2, "maxProperties": 2},
        [{"a": 1}, {"a": 1, "c": 1}, dict.fromkeys("abc", 1)],
    ),
    (
        {"propertyNames": {"enum": ["x", "y"]}, "additionalProperties": INTEGER, "minProperties": 1},
        [{}, {"y": 1, "x": 2}, {"z": 1}],
    ),
    (
        {"patternProperties": {"^x": INTEGER}, "additionalProperties": STRING},
        [{"x1": 1, "y": ""}, {"x1": ""}, {"y": 1}],
    ),
    (
        {**DRAFT_7, "items": [INTEGER, STRING], "additionalItems": {"type": "null"}, "minItems": 1},
        [[], [1], [1, "", None], [1, "", 1]],
    ),
    ({"items": {"enum": [1, 2, 3]}, "uniqueItems": True, "minItems": 2}, [[3, 1], [1, 1], [2]]),
    (
        {"allOf": [record(a={"minimum": 1}), record(a={"type": "integer", "maximum": 2}, b=STRING)]},
        [{"a": 2, "b": ""}, {"a": 3, "b": ""}, {"a": 1}],
    ),
    ({"$defs": {"a/b c": STRING}, "$ref": "#/$defs/a~1b%20c", "maxLength": 1}, ["a", "ab"]),
    (
        record(a={"anyOf": [{"not": {}}, INTEGER]}, b={"$ref": "#/properties/a/anyOf/1"}),
        [{"a": 1, "b": 2}, {"a": 1, "b": ""}],
    ),
    ({"type": "array", "items": {"$ref": "#"}, "maxItems": 2}, [[[], [[]]], [1]]),
    ({"oneOf": [STRING, {"type": "integer", "maximum": 5}, {"type": "integer", "minimum": 3}]}, ["", 2, 4, 6]),
    (
        {"properties": {"a": INTEGER, "b": INTEGER}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{}, {"a": 1}, {"b": 1}, {"a": 1, "b": 1}],
    ),
    ({"type": "string", "maxLength": 1, "not": {"enum": ["a", ""]}}, ["a", "", "b"]),
    (
        {**record(kind={"enum": ["a", "b"]}, n=INTEGER), "if": KIND_A, "then": {"properties": {"n": {"minimum": 5}}}},
        [{"kind": k, "n": n} for k in "ab" for n in (4, 5)],
    ),
    (
        {"properties": {"a": INTEGER, "b": INTEGER}, "dependentRequired": {"a": ["b"]}},
        [{"a": 1}, {"b": 1}, {"a": 1, "b": 1}],
    ),
    ({"type": "string", "format": "colour", "title": "x", "x-unknown": {"not": {}}, "default": 1}, ["anything"]),
]


def test_keywords(drive):
    cases = [{"schema": schema, "texts": [json.dumps(v) for v in values], "walks": 30} for schema, values in EXACT]
    for (schema, values), result in zip(EXACT, drive(cases), strict=True):
        check = validator(schema)
        assert result.get("taken") == [check.is_valid(value) for value in values], (schema, result)
        assert len(result["walks"]) > 20, schema
        for text in result["walks"]:
            check.validate(json.loads(text))


def random_schema(rng, depth):
    def part():
        return random_schema(rng, depth - 1)

    def names():
        return rng.sample("abc", rng.randint(1, 2))

    keywords = {
        "type": lambda: rng.sample(
            ["null", "boolean", "integer", "number", "string", "array", "object"], rng.randint(1, 2)
        ),
        "enum": lambda: rng.sample([None, True, 0, 1, 2.5, "", "a", "ab", [], [1], {}, {"a": 1}], 3),
        "pattern": lambda: rng.choice(["^a", "b", "^[ab]*$"]),
        "multipleOf": lambda: rng.choice([2, 3]),
        "required": names,
        "uniqueItems": lambda: True,
        "dependentRequired": lambda: {"a": names()},
    }
    for bound in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        keywords[bound] = lambda: rng.choice([-10, -0.5, 0, 1, 2.5, 100])
    for count in ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"):
        keywords[count] = lambda: rng.randint(0, 2)
    nested = {
        **dict.fromkeys(["items", "additionalProperties", "propertyNames", "not", "if", "then", "else"], part),
        **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], lambda: [part(), part()]),
        "properties": lambda: {name: part() for name in names()},
        "patternProperties": lambda: {rng.choice(["^a", "b"]): part()},
    }
    chosen = rng.sample(list(keywords.items()), rng.randint(0, 2))
    chosen += rng.sample(list(nested.items()), rng.randint(0, 3) if depth else 0)
    return {keyword: make() for keyword, make in chosen} if chosen else rng.random() < 0.8


def test_random_schemas_are_enforced_or_refused(drive):
    rng = random.Random(1)
    schemas = [random_schema(rng, rng.randint(1, 2)) for _ in range(600)]
    results = drive([{"schema": schema, "walks": 6} for schema in schemas])
    assert sum("error" not in result for result in results) > len(schemas) / 2
    for schema, result in zip(schemas, results, strict=True):
        for text in result.get("walks", []):
            assert jsonschema.Draft202012Validator(schema).is_valid(json.loads(text)), (schema, text)


def doubling(keyword):
    levels = {f"d{i}": {keyword: [{"$ref": f"#/$defs/d{i + 1}"}] * 2} for i in range(40)}
    return {"$defs": {**levels, "d40": INTEGER}, "$ref": "#/$defs/d0"}


# A schema, what its refusal says, and a value that it takes once it is loosened.
UNENFORCEABLE = [
    (record(a={"items": STRING, "uniqueItems": True}), "'uniqueItems' at #/properties/a", {"a": ["x", "x"]}),
    ({"type": "array", "contains": INTEGER}, "'contains' at #", []),
    ({"oneOf": [record(a=INTEGER, b=STRING), record(a={"minimum": 0}, b=STRING)]}, "'oneOf' at #", {"a": 1, "b": ""}),
    ({"type": "number", "not": INTEGER}, "'not' at #", 1),
    ({"type": "integer", "multipleOf": 1000003}, "'multipleOf' at #", 1),
    ({"type": "object", "minProperties": 2}, "'minProperties' at #", {}),
    ({"type": "string", "pattern": r"(a)\1", "maxLength": 3}, "'pattern' at #", "b"),
    ({"type": "string", "pattern": "a.{20}$"}, "'pattern' at #", "b"),
    ({"type": "string", "minLength": "2"}, "'minLength' at #", ""),
    (record(a={"type": "text"}), "'type' at #/properties/a", {"a": 1}),
    (record(a="string"), "the schema at #/properties/a", {"a": 1}),
    ({"$ref": "other.json"}, "'other.json' is not a JSON pointer", 1),
    ({"$ref": "#"}, "leads back to itself", 1),
    ({"anyOf": [{"$ref": "#"}, STRING]}, "leads back to itself", 1),
    ({"enum": [1], "not": {"$ref": "#"}}, "leads back to itself", 1),
    (record(a={"$ref": "#"}), "no value satisfies", {}),
    (record(a={"type": "integer", "minimum": 2, "maximum": 1}), "no value satisfies", {"a": 7}),
    (False, "no value satisfies", 1),
    (doubling("anyOf"), "more than 4096 forms", 1),
]


def test_what_cannot_be_enforced_is_refused_or_loosened(drive):
    strict = drive([{"schema": schema} for schema, _, _ in UNENFORCEABLE])
    loose = drive(
        [{"schema": schema, "loose": True, "texts": [json.dumps(value)]} for schema, _, value in UNENFORCEABLE]
    )
    for (schema, message, _), refused, loosened in zip(UNENFORCEABLE, strict, loose, strict=True):
        assert message in refused.get("error", ""), (schema, refused)
        assert message in "".join(loosened["loosened"]) and loosened["taken"] == [True], (schema, loosened)


def takes(drive, schema, texts, **fields):
    (result,) = drive([{"schema": schema, "texts": list(texts), **fields}])
    assert dict(zip(texts, result["taken"], strict=True)) == texts


def test_loosening_keeps_the_rest(drive):
    schema = record(a={"type": "string", "pattern": r"\b", "maxLength": 1}, b={"enum": []})
    takes(drive, schema, {'{"a":"x","b":1}': True, '{"a":"xx","b":1}': False, '{"a":"x"}': False}, loose=True)


def test_a_costly_pattern_leaves_work_for_the_rest(drive):
    schema = record(a={"pattern": "^(a?){9000}a{9000}$"}, b={"pattern": "^b$"})
    takes(drive, schema, {'{"a":"x","b":"b"}': True, '{"a":"x","b":"x"}': False}, loose=True)


def test_repeated_references_are_merged_once(drive):
    takes(drive, doubling("allOf"), {"1": True, '""': False})


def test_spelling(drive):
    takes(
        drive,
        STRING,
        {r'"\ud83d\ude00\u00E9\/"': True, r'"\ud83d"': False, r'"\ude00"': False, '"\n"': False, ' ""': False},
    )
    takes(
        drive,
        {"type": "array"},
        {"[\n" + " " * 32 + "1\n]": True, "[\n" + " " * 33 + "1]": False, "[\n\n]": False, "[1,]": False},
    )
    takes(drive, {"type": "number"}, {"-0.5E+10": True, "01": False, "1" * 20: False, "1e999": False, "1.": False})
    takes(drive, {"exclusiveMaximum": 1}, {"0." + "9" * 20: False})  # a double would round it to 1
    takes(drive, {"type": "string", "nullable": True}, {"null": True, "1": False})
    takes(
        drive,
        record(b=INTEGER, a=INTEGER),
        {'{"b":1,"a":1}': True, '{"a":1,"b":1}': False, '{"b":1,"a":1,"c":1}': False},
    )
    takes(drive, {**record(a=INTEGER), "additionalProperties": True}, {r'{"a":1,"\u0061":""}': False})


def test_raw_strings(drive):
    marks = {"opening": "<q>", "closing": "<q>", "bare_keys": True, "compact": True, "sorted_keys": True}
    schema = record(z={"enum": ['a"b']}, a={"type": "string", "maxLength": 3}, m={"type": "object"})
    texts = {
        '{a:<q>"\n\\<q>,m:{k:[<q>v<q>]},z:<q>a"b<q>}': True,
        '{a:<q>long<q>,m:{},z:<q>a"b<q>}': False,
        '{a:<q><q><q>,m:{},z:<q>a"b<q>}': False,
        '{a:<q><q>, m:{},z:<q>a"b<q>}': False,
    }
    takes(drive, schema, texts, notation=marks)
    lines = {"opening": "\n", "closing": "\n</p>"}
    takes(
        drive,
        {"pattern": "^a[^b]*$"},
        {"\na\n<\n</p>": True, "\nab\n</p>": False, "\na\n</p>\n</p>": False},
        notation=lines,
    )
