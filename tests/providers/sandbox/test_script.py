import pytest

from tests.support.client import of_type, text_of

TOOLS = [{"name": "roll_dice"}, {"name": "get_weather", "parameters": {"properties": {"city": {}}}}]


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


def test_the_cut_comes_in_the_answer_and_not_in_the_thinking(sandbox):
    plain, thinking = (sandbox.events(model="sandbox/cut", reasoning=on) for on in (False, True))

    assert text_of(thinking) == text_of(plain) != ""
    assert thinking[-1]["code"] == "incomplete"


def test_a_message_after_a_result_is_answered_and_the_result_is_not(sandbox):
    history = [
        {"role": "user", "content": "Roll."},
        {"role": "assistant", "toolCalls": [{"id": "c", "name": "roll_dice"}]},
        {"role": "tool", "callId": "c", "content": "six"},
        {"role": "user", "content": "And the weather?"},
    ]

    said = sandbox.ending(model="sandbox/demo", messages=history)["message"]
    called = sandbox.ending(model="sandbox/demo", messages=history, tools=TOOLS)["message"]

    assert ("And the weather?" in said["content"], "six" in said["content"]) == (True, False)
    assert [call["name"] for call in called["toolCalls"]] == ["get_weather"]


def test_it_goes_on_from_where_it_broke_off(sandbox):
    question = {"role": "user", "content": "Hi"}
    begun = text_of(sandbox.events(model="sandbox/cut"))

    rest = sandbox.ending(
        model="sandbox/cut", messages=[question, {"role": "assistant", "content": begun}]
    )

    assert begun + rest["message"]["content"] == text_of(sandbox.events(model="sandbox/demo"))
