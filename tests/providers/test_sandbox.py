import json

import jsonschema
import pytest

from tests.support.client import of_type, text_of

TOOLS = [{"name": "roll_dice"}, {"name": "get_weather", "parameters": {"properties": {"city": {}}}}]


@pytest.fixture
def sandbox(serve):
    return serve(
        GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND="100000",
        GATEWAY__PROVIDERS__SANDBOX__RETRIES="0",
    )


def test_it_says_that_it_is_scripted_and_thinks_only_when_asked(sandbox):
    plain, thinking = (sandbox.events(model="sandbox/demo", reasoning=on) for on in (False, True))

    assert "scripted" in text_of(plain)
    assert (bool(of_type("reasoning", plain)), bool(of_type("reasoning", thinking))) == (
        False,
        True,
    )


def test_it_calls_the_tool_that_the_prompt_suggests_and_answers_from_its_result(sandbox):
    request = {"model": "sandbox/demo", "tools": TOOLS, "reasoning": True}
    history = [{"role": "user", "content": "How is the weather?"}]

    events = sandbox.events(**request, messages=history)
    (call,) = of_type("tool-call", events)
    history += events[-1]["message"], {"role": "tool", "callId": call["id"], "content": "21 °C"}
    done = sandbox.ending(**request, messages=history)

    assert (call["name"], len(of_type("tool-args", events)) > 3) == ("get_weather", True)
    assert (done["finishReason"], "21 °C" in done["message"]["content"]) == ("stop", True)


@pytest.mark.parametrize(
    ("choice", "names"),
    [("none", []), ("required", ["roll_dice"]), ({"name": "get_weather"}, ["get_weather"])],
)
def test_it_honours_tool_choice(sandbox, choice, names):
    events = sandbox.events(model="sandbox/demo", tools=TOOLS, toolChoice=choice)

    assert [call["name"] for call in of_type("tool-call", events)] == names


def test_what_it_makes_up_fits_the_schema(sandbox):
    properties = {
        "unit": {"enum": ["C", "F"]},
        "days": {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 5},
        "below": {"type": "integer", "exclusiveMaximum": -4},
        "share": {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        "code": {"type": ["null", "string"], "minLength": 30, "maxLength": 31},
        "zip": {"type": "string", "pattern": r"^[A-Z]{2}-\d{3,5}(x|y)?$"},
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


def test_a_schema_that_is_not_one_is_the_callers_fault(sandbox):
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


def test_it_obeys_the_token_limit_and_stop_sequences(sandbox):
    short = sandbox.ending(model="sandbox/demo", maxTokens=3)
    stopped = sandbox.ending(model="sandbox/demo", stop=":")

    assert (short["finishReason"], short["message"]["content"]) == ("length", "This is the")
    assert stopped["message"]["content"] == "This is the sandbox"


def test_the_models_that_fail_on_purpose(sandbox):
    cut, nameless = (
        sandbox.events(model="sandbox/cut"),
        sandbox.ending(model="sandbox/nameless-call"),
    )
    call = {"role": "assistant", "toolCalls": [{"id": "c", "name": "roll_dice"}]}
    answered = [{"role": "user", "content": "Hi"}, call, {"role": "tool", "callId": "c"}]

    assert (bool(text_of(cut)), cut[-1]["code"]) == (True, "incomplete")
    assert sandbox.ending(model="sandbox/overloaded")["code"] == "overloaded"
    assert [call["reason"] for call in nameless["invalidToolCalls"]] == ["the call has no name"]
    endless = sandbox.ending(model="sandbox/endless-tools", tools=TOOLS, messages=answered)
    assert endless["finishReason"] == "tool_calls"
    assert "'demo'" in sandbox.refusal(model="sandbox/dmeo")[2]
