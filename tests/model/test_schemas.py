"""No schema or input chooses how long a check takes."""

import pytest

from gateway.util.json_schema import check_schema, validation_error

SLOW, TEXT = "^(a|aa)+$", "a" * 80 + "!"
DRAFT = "https://json-schema.org/draft/2020-12/schema"


def doubling(double):
    levels = {f"d{n}": double(f"#/$defs/d{n + 1}") for n in range(60)}
    return {"$ref": "#/$defs/d0", "$defs": levels | {"d60": {}}}


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"x": {"pattern": SLOW}}},
        {"properties": {"x": {"$schema": DRAFT, "pattern": SLOW}}},
        {"unevaluatedProperties": False, "patternProperties": {SLOW: {}}},
        doubling(lambda ref: {"allOf": [{"$ref": ref}, {"$ref": ref}]}),
        {"unevaluatedProperties": False} | doubling(lambda ref: {"$ref": ref, "$dynamicRef": ref}),
    ],
)
def test_endless_work_is_cut_off(schema):
    check_schema(schema)

    with pytest.raises(TimeoutError):
        validation_error({"x": TEXT, TEXT: 1}, schema, 0.1)


@pytest.mark.parametrize("others", ["additionalProperties", "unevaluatedProperties"])
def test_pattern_properties_keep_their_meaning(others):
    schema = {
        "properties": {"é": {"minimum": 1}},
        "patternProperties": {r"^\p{L}$": {"type": "integer"}},
        others: False,
    }
    values = {"é": 1, "ß": 0}, {"é": 0}, {"é": 1.5}, {"ß": "1"}, {"7": 1}

    assert [not validation_error(value, schema, 10) for value in values] == [True] + [False] * 4
