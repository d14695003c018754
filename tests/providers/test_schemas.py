"""Schemas as Zod, Pydantic and MCP servers write them."""

import pytest

from gateway.model.errors import GatewayError
from tests.providers.bodies import body, body_and_warnings, holds


def closed(**properties):
    required = list(properties)
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def tool(schema, **fields):
    return [{"name": "t", "parameters": schema, **fields}]


TEXT = {"type": "string"}
TREE = closed(child={"$ref": "#/$defs/n"}) | {"$defs": {"n": closed(next={"$ref": "#/$defs/n"})}}


def test_bounds_move_into_descriptions_for_claude(adapter):
    schema = closed(minimum={"type": "integer", "minimum": 1})

    sent, warnings = body_and_warnings(adapter("anthropic"), responseSchema=schema)

    described = {"type": "integer", "description": 'Must fit: {"minimum":1}'}
    assert sent["output_config"]["format"]["schema"] == closed(minimum=described)
    assert warnings == ["responseSchema"]


@pytest.mark.parametrize(
    "schema", [TREE, closed(tags={"type": "object", "additionalProperties": TEXT})]
)
def test_a_schema_that_claude_cannot_be_held_to_is_asked_for_in_words(adapter, schema):
    sent, warnings = body_and_warnings(adapter("anthropic"), responseSchema=schema)

    assert ("output_config" in sent, warnings) == (False, ["responseSchema"])
    assert '"properties"' in sent["messages"][0]["content"][-1]["text"]


def test_a_choice_at_the_root_becomes_one_object(adapter):
    schema = {"oneOf": [closed(id=TEXT, a=TEXT), closed(id=TEXT, b=TEXT)]}

    sent = body(adapter("anthropic"), tools=tool(schema))["tools"][0]["input_schema"]

    assert sent.pop("description").startswith('Must fit: {"oneOf"')
    assert sent == {
        "type": "object",
        "properties": dict.fromkeys(["id", "a", "b"], TEXT),
        "required": ["id"],
    }


def test_strict_is_sent_only_with_a_schema_that_openai_takes_it_for(adapter):
    responses = adapter("openai-responses")
    optional = {"properties": {"a": TEXT}}

    assert body(responses, tools=tool(closed(a=TEXT), strict=True))["tools"][0]["strict"]
    sent, warnings = body_and_warnings(responses, tools=tool(optional, strict=True))
    assert (sent["tools"][0]["strict"], warnings) == (False, ["tools"])


def test_a_recursive_reference_is_written_out_once(adapter):
    sent, warnings = body_and_warnings(adapter("ollama"), tools=tool(TREE))

    assert holds(sent, closed(child=closed(next={"type": "object"})))
    assert warnings == ["tools"]


def test_references_that_multiply_are_refused(adapter):
    properties = {f"p{n}": {"$ref": "#/$defs/big"} for n in range(55)}
    schema = closed(**properties) | {"$defs": {"big": {"enum": [[]] * 150_000}}}

    with pytest.raises(GatewayError, match=r"^tools: .* too large"):
        body(adapter("ollama"), tools=tool(schema))


@pytest.mark.parametrize(
    ("settings", "choices"),
    [
        ({"base_url": "http://gpu/v1"}, [closed(a=TEXT), closed(b=TEXT)]),
        ({}, [{"const": "yes"}, {"const": "no"}]),
    ],
)
def test_an_answers_choice_stays_where_an_object_is_not_needed(adapter, settings, choices):
    sent = body(adapter("openai-chat", **settings), responseSchema={"anyOf": choices})

    assert sent["response_format"]["json_schema"]["schema"] == {"anyOf": choices}


@pytest.mark.parametrize(
    ("others", "warned"), [({}, []), ({"additionalProperties": True}, ["responseSchema"])]
)
def test_closing_an_object_warns_if_it_asked_to_be_open(adapter, others, warned):
    schema = {"type": "object", "properties": {"a": TEXT}, "required": ["a"]} | others

    sent, warnings = body_and_warnings(adapter("anthropic"), responseSchema=schema)

    assert (sent["output_config"]["format"]["schema"], warnings) == (closed(a=TEXT), warned)
