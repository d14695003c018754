"""The values that the sandbox makes up for a schema."""

import json

import jsonschema
import pytest

from gateway.providers.sandbox.schema_examples import example


def test_what_it_makes_up_fits_the_schema(sandbox):
    properties = {
        "unit": {"enum": ["C", "F"]},
        "days": {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 5},
        "below": {"type": "integer", "exclusiveMaximum": -4},
        "share": {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        "code": {"type": ["null", "string"], "minLength": 30, "maxLength": 31},
        "when": {"type": "string", "format": "date"},
        "tags": {"type": "array", "items": {"type": "string"}, "minItems": 3, "uniqueItems": True},
        "pair": {
            "type": "array",
            "prefixItems": [{"type": "boolean"}, {"const": 1}],
            "items": False,
        },
        "both": {
            "allOf": [{"properties": {n: {"type": "integer"}}, "required": [n]} for n in "ab"]
        },
        "tree": {"$ref": "#/$defs/Tree"},
    }
    left = {"anyOf": [{"$ref": "#/$defs/Tree"}, {"type": "null"}]}
    tree = {"type": "object", "properties": {"left": left}, "required": ["left"]}
    schema = {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "$defs": {"Tree": tree},
    }

    call = sandbox.ending(model="sandbox/demo", tools=[{"name": "f", "parameters": schema}])
    answer = sandbox.ending(model="sandbox/demo", responseSchema=schema)

    for value in call["message"]["toolCalls"][0]["input"], json.loads(answer["message"]["content"]):
        jsonschema.validate(value, schema, format_checker=jsonschema.FormatChecker())


def test_a_schema_that_is_not_one_is_an_invalid_request(sandbox):
    tool = {"name": "f", "parameters": {"properties": {"a": {"$ref": "#/nowhere"}}}}

    assert sandbox.ending(model="sandbox/demo", tools=[tool])["code"] == "invalid_request"


def test_a_schema_cannot_make_it_write_without_bound(sandbox):
    schema = {"type": "array", "minItems": 10**9, "items": {"const": "x" * 40_000}}

    assert (
        len(sandbox.ending(model="sandbox/demo", responseSchema=schema)["message"]["content"]) < 2e6
    )
    assert (
        sandbox.refusal(model="sandbox/demo", providerOptions={"sandbox": {}})[1] == "unsupported"
    )


@pytest.mark.parametrize("min_length", [0, -(10**12), 10**12, float("inf")])
def test_no_bound_in_a_schema_can_refill_the_budget(min_length):
    node = {"type": "array", "minItems": 9, "minLength": min_length, "items": {"$ref": "#"}}

    assert len(json.dumps(example(node))) < 100_000


def test_a_pattern_is_not_followed():
    assert example({"pattern": r"[^\w\W]{999}"}) == "example value"
