"""What counts as thinking, a refusal or a whole answer, on each wire that can send it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.providers.parsing.accumulator import Accumulator
from tests.providers.replay import replay
from tests.support.wires import WIRES, Answer, Call, chat, render, sse

TAGGED = "\n<think>\nIs 1 <2 🚀?</think>\n\nYes, <think> so."


@given(cuts=st.lists(st.integers(0, len(TAGGED))))
def test_leading_tags_are_reasoning_however_they_are_cut(cuts):
    edges = [0, *sorted(cuts), None]
    pieces = (chat({"content": TAGGED[edges[n] : edges[n + 1]]}) for n in range(len(cuts) + 1))

    outcome = replay("openai-chat", sse(*pieces, "[DONE]"))

    assert outcome.joined("reasoning") == "Is 1 <2 🚀?"
    assert outcome.joined("delta") == outcome.content == "Yes, <think> so."


@pytest.mark.parametrize("wire", WIRES)
def test_tagged_thinking_is_reasoning_and_goes_back_in_a_tool_loop(wire):
    answer = Answer("<think>Ponder.</think> On it.", calls=[Call("call_1", "f")])

    outcome = replay(wire, *render(wire, answer))

    assert (outcome.joined("reasoning"), outcome.content) == ("Ponder.", "On it.")
    assert "Ponder." in json.dumps(outcome.blocks)


@pytest.mark.parametrize("text", ["<thi", " ", "<thing>", "A <think> tag"])
def test_text_that_is_no_leading_tag_is_kept(text):
    outcome = replay("openai-chat", sse(*(chat({"content": c}) for c in text), "[DONE]"))

    assert outcome.joined("delta") == outcome.content == text


def test_ordinary_text_is_not_held_back():
    accumulator = Accumulator(1)
    accumulator.add_text("<b")

    assert accumulator.take_events() == [{"type": "delta", "content": "<b"}]


def test_a_span_is_located_after_tagged_thinking():
    accumulator = Accumulator(1)
    accumulator.add_text("<think>🚀</think>Yes")

    assert accumulator.answer.locate(accumulator.parts.last, 16, 19) == (0, 3)
    assert accumulator.answer.locate(accumulator.parts.last, 7, 8) is None


SUMMARY = {"content": [{"type": "reasoning", "summary": [{"text": "Hm."}]}]}
SIGNED = {"reasoning_text": "Hm.", "reasoning_opaque": "s"}


@pytest.mark.parametrize(
    ("delta", "blocks"),
    [(SUMMARY, []), (SIGNED, [{"type": "reasoning_text", "text": "Hm.", "opaque": "s"}])],
)
def test_other_places_for_reasoning(delta, blocks):
    outcome = replay("openai-chat", sse(chat(delta), chat({"content": "Yes."}), "[DONE]"))

    assert (outcome.joined("reasoning"), outcome.blocks) == ("Hm.", blocks)


def message(**content):
    return {"status": "completed", "output": [{"type": "message", "content": [content]}]}


@pytest.mark.parametrize(
    ("wire", "frame", "finish"),
    [
        ("openai-chat", chat({"refusal": "No."}, finish="stop"), "content_filter"),
        ("openai-responses", message(refusal="No."), "content_filter"),
        ("openai-chat", chat({"content": "No."}, finish="sensitive"), "content_filter"),
        ("openai-chat", chat({"content": "No."}, finish="model_context_window_exceeded"), "length"),
        ("openai-responses", message(text="No."), "stop"),
        (
            "anthropic",
            {
                "type": "message",
                "content": [{"type": "text", "text": "No."}],
                "stop_reason": "end_turn",
            },
            "stop",
        ),
        (
            "gemini",
            [{"candidates": [{"content": {"parts": [{"text": "No."}]}, "finishReason": "STOP"}]}],
            "stop",
        ),
    ],
)
def test_an_answer_sent_whole_has_its_text_and_its_true_ending(wire, frame, finish):
    outcome = replay(wire, json.dumps(frame, indent=2).encode())

    assert (outcome.content, outcome.finish) == ("No.", finish)
