"""What `useChat` sends back: tools run in the page, edited steps and signatures."""

import json

import pytest

from tests.formats.ai_sdk.support import (
    COUNT,
    LOOKED_UP,
    OSLO,
    QUESTION,
    STEP,
    THINKS_AND_CALLS,
    WITH_TOOL,
    metadata,
    post,
    shown,
)
from tests.support.wires import WIRES, Answer, Call


@pytest.mark.parametrize("wire", WIRES)
def test_a_tool_runs_in_the_page_and_signatures_last_into_later_turns(
    open_page, gateway, provider, wire
):
    provider.script(THINKS_AND_CALLS, Answer("Grey."), Answer("Welcome."))

    page = open_page(gateway, model=f"{wire}/m", reasoning=True, **WITH_TOOL).send()

    assert shown(page) == [*LOOKED_UP, STEP, ("text", "done", "Grey.")]
    assert metadata(page).pop("gatewaySteps")
    assert metadata(page) == {
        "finishReason": "stop",
        "usage": {"input": 22, "output": 14, "total": 36},
        "provider": wire,
        "model": "m",
    }
    assert shown(page.send("Thanks")) == [STEP, ("text", "done", "Welcome.")]
    assert (page.status, len(page.messages), page.tool_calls) == ("ready", 4, ["call_1"])
    assert json.dumps(THINKS_AND_CALLS.proof(wire)) in json.dumps(provider.request(2).body)


def test_the_model_gets_back_the_digits_that_javascript_rounds(open_page, gateway, provider):
    arguments = f'{{"n":{2**130 + 1}}}'
    provider.script(Answer(calls=[Call("call_1", "weather", arguments)]), Answer("Ok."))

    open_page(gateway, model="anthropic/m", **WITH_TOOL).send()

    assert arguments in provider.request(1).raw.decode()


def test_an_edited_step_goes_back_as_edited(open_page, gateway, provider):
    answer = provider.script(Answer("Yes.", "Hmm."))
    question, message = open_page(gateway, model="anthropic/m").send().messages

    post(gateway, question, message, QUESTION)
    message["parts"][-1]["text"] = "No."
    post(gateway, question, message, QUESTION)

    assert answer.signature in provider.request(1).raw.decode()
    assert provider.request(2).body["messages"][1]["content"] == [{"type": "text", "text": "No."}]


@pytest.mark.parametrize("removed", ["call_1", "call_2"])
def test_a_call_that_the_page_removed_stays_out(open_page, gateway, provider, removed):
    provider.script(Answer(calls=[OSLO, COUNT]), Answer("Ok."))
    question, message = open_page(gateway, model="anthropic/m").send().messages
    parts = [part for part in message["parts"] if part.get("toolCallId") != removed]

    post(gateway, question, message | {"parts": parts}).raise_for_status()

    (call,) = provider.request(1).body["messages"][1]["content"]
    assert call["id"] != removed


def test_a_repeated_step_does_not_multiply_its_blocks(open_page, gateway, provider):
    answer = provider.script(Answer("Yes.", "Hmm."))
    question, message = open_page(gateway, model="anthropic/m").send().messages

    post(gateway, question, message | {"parts": message["parts"] * 3}, QUESTION)

    assert provider.request(1).raw.decode().count(answer.signature) == 1


def test_an_invalid_call_is_shown_but_neither_run_nor_sent_back(open_page, gateway, provider):
    provider.script(Answer("", "Hm.", [OSLO, Call("call_2", "weather", "[1]")]), Answer("Grey."))

    page = open_page(gateway, model="anthropic/m", **WITH_TOOL).send()

    reason = "the arguments are not a JSON object"
    assert ("tool-weather", "output-error", "[1]", reason) in shown(page)
    assert (page.status, page.tool_calls) == ("ready", ["call_1"])
    assert "call_2" not in provider.request(1).raw.decode()


def test_an_empty_answer_to_a_tools_output_ends_the_loop(open_page, gateway, provider):
    provider.script(THINKS_AND_CALLS, Answer(""), Answer("Asked twice."))

    page = open_page(gateway, model="anthropic/m", **WITH_TOOL).send()

    assert (page.status, len(provider.requests)) == ("ready", 2)


def test_parts_of_every_kind_and_state_make_a_history(gateway, provider):
    def call(number, state, **fields):
        return {"type": "tool-f", "toolCallId": f"c{number}", "state": state, "input": {}, **fields}

    picture = {"type": "file", "mediaType": "image/png", "url": "data:image/png;base64,aGk="}
    parts = [
        {"type": "step-start"},
        {"type": "reasoning", "text": "Unsigned."},
        {"type": "source-url", "sourceId": "s", "url": "https://example.com"},
        {"type": "data-chart", "data": [1]},
        call(0, "input-streaming"),
        call(1, "input-available"),
        call(2, "approval-requested", approval={"id": "a"}),
        call(3, "output-denied", approval={"id": "b", "approved": False, "reason": "Not now."}),
        call(4, "output-error", errorText="Broke."),
        call(5, "output-available", output=None),
        call(6, "output-available", output="Half.", preliminary=True),
        call(7, "output-available", output="Text.", type="dynamic-tool", toolName="g"),
        call(8, "output-error", errorText=""),
        {"type": "steering-message", "id": "l", "parts": [{"type": "data-page", "data": "/"}]},
        {"type": "steering-message", "id": "m", "parts": QUESTION["parts"]},
        {"type": "text", "text": "Steered."},
    ]

    response = post(
        gateway,
        {"role": "system", "parts": [{"type": "text", "text": "Be brief."}]},
        {"role": "user", "parts": [picture, {"type": "data-page", "data": "/"}]},
        {"role": "assistant", "parts": parts, "metadata": "the app's own"},
        QUESTION,
        model="openai-chat/m",
    )

    assert response.headers["x-vercel-ai-ui-message-stream"] == "v1"
    assert response.text.endswith("data: [DONE]\n\n")
    system, user, turn, *rest = provider.request().body["messages"]
    assert system == {"role": "system", "content": "Be brief."}
    assert user["content"] == [{"type": "image_url", "image_url": {"url": picture["url"]}}]
    assert [c["function"]["name"] for c in turn["tool_calls"]] == list("ffffffgf")
    not_run = "Error: the call was not run"
    assert [message["content"] for message in rest] == [
        *(
            not_run,
            not_run,
            "Error: the user denied this call: Not now.",
            "Error: Broke.",
            "null",
            not_run,
            "Text.",
        ),
        *("Error: the tool failed", "Hi", "Steered.", "Hi"),
    ]


@pytest.mark.parametrize(
    ("output", "is_image"),
    [
        ([{"type": "image", "mediaType": "image/png", "data": "aGk="}], True),
        ({"content": [{"type": "image", "mimeType": "image/png", "data": "aGk="}]}, True),
        ([{"type": "image", "mediaType": "image/png", "data": "not base64!"}], False),
    ],
)
def test_a_tools_image_reaches_the_model_as_one(open_page, gateway, provider, output, is_image):
    provider.script(THINKS_AND_CALLS, Answer("Grey."))

    open_page(gateway, model="anthropic/m", **WITH_TOOL | {"outputs": {"weather": output}}).send()

    assert ('"media_type":"image/png"' in provider.request(1).raw.decode()) == is_image


@pytest.mark.parametrize("wire", WIRES)
def test_thinking_comes_from_the_kept_turn_if_the_metadata_was_not_saved(
    open_page, gateway, provider, wire
):
    provider.script(THINKS_AND_CALLS, Answer("Grey."), Answer("Welcome."))
    messages = open_page(gateway, model=f"{wire}/m", **WITH_TOOL).send().messages
    saved = [{key: m[key] for key in ("id", "role", "parts")} for m in messages]

    open_page(gateway, model=f"{wire}/m", messages=saved, **WITH_TOOL).send("Thanks")

    assert json.dumps(THINKS_AND_CALLS.proof(wire)) in json.dumps(provider.request(2).body)
