"""Text stages: stop sequences in the gateway, and what must follow any edit of the text."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.providers.parsing.rewriter import Rewriter
from gateway.providers.parsing.text_stages import Edit, StopSequences, TextStage
from tests.providers.replay import replay
from tests.support.artifacts import CITING_WIRES, cited_texts, searched
from tests.support.wires import WIRES, Answer, Call, chat, render, sse

every_wire = pytest.mark.parametrize("wire", WIRES)
words = st.text("ab 🚀", min_size=1, max_size=4)


class WithoutOpening(TextStage):
    """Drops the first characters of a text, and holds back the last."""

    def __init__(self, count):
        super().__init__()
        self.count = count

    def scan(self, text, *, is_last):
        if len(text) <= self.count and not is_last:
            return 0, []
        edits, self.count = [Edit(0, self.count)] if self.count else [], 0
        return len(text) - (not is_last), edits


@given(pieces=st.lists(words, max_size=8), stops=st.lists(words, min_size=1, max_size=3))
def test_text_ends_before_the_first_stop_that_it_completes_however_it_is_cut(pieces, stops):
    text = expected = "".join(pieces)
    for end in range(len(text), 0, -1):
        if completed := [stop for stop in stops if text[:end].endswith(stop)]:
            expected = text[: end - max(map(len, completed))]
    stage = StopSequences(stops)

    assert "".join(map(stage.feed, pieces)) + stage.feed("", is_last=True) == expected


def test_only_a_tail_that_could_become_a_stop_is_held_back():
    stage = StopSequences(["END"])

    assert [stage.feed(piece) for piece in ("an E", "N", "V E")] == ["an ", "", "ENV "]


@every_wire
def test_a_stop_sequence_ends_the_turn_and_nothing_after_it_counts(wire):
    answer = Answer("Nine. ALL ABOARD now", "Hm.", [Call("call_1", "f")])

    got = replay(wire, b"".join(render(wire, answer)), rewriter=Rewriter(stop=[" ALL ABOARD"]))

    assert (got.finish, got.stop_sequence) == ("stop", " ALL ABOARD")
    assert got.calls == got.invalid == []
    assert got.joined("delta") == got.content == "Nine."
    assert "ALL" not in json.dumps([got.blocks, got.events])


@every_wire
def test_a_held_tail_comes_before_a_call(wire):
    answer = Answer("Go on ALL", calls=[Call("call_1", "f", '{"a":1}')])

    got = replay(wire, *render(wire, answer), rewriter=Rewriter(stop=["ALL ABOARD"]))

    kinds = [event["type"] for event in got.events if event["type"] != "usage"]
    assert (got.finish, got.joined("delta")) == ("tool_calls", "Go on ALL")
    assert kinds == sorted(kinds)


@pytest.mark.parametrize("wire", ["anthropic", "openai-responses", "gemini", "bedrock"])
def test_content_and_blocks_open_with_the_text_of_an_earlier_attempt(wire):
    answer = Answer("two three", "Hm.", [Call("call_1", "f")])
    rewriter = Rewriter([WithoutOpening(3)], earlier_text="One two")

    got = replay(wire, *render(wire, answer), rewriter=rewriter)

    assert (got.joined("delta"), got.content) == (" three", "One two three")
    assert '"One two three"' in json.dumps(got.blocks)
    assert answer.signature in json.dumps(got.blocks)


@pytest.mark.parametrize("wire", CITING_WIRES)
def test_citations_follow_an_edited_text_and_come_after_it(wire):
    claims = [("🚀 So: ", None), ("it is 🌧 mild.", "https://a.example"), (" Yes.", None)]
    rewriter = Rewriter([WithoutOpening(2)], earlier_text="🌍 ")

    got = replay(wire, searched(wire, claims), rewriter=rewriter)

    position = [event["type"] for event in got.events].index("citation")
    assert got.content == "🌍 So: it is 🌧 mild. Yes."
    assert cited_texts(got.content, got.artifacts) == [("https://a.example", "it is 🌧 mild.")]
    assert "mild." in "".join(event.get("content", "") for event in got.events[:position])


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({"stop_reason": "END"}, "END"), ({"matched_stop": "END"}, "END"), ({"stop_reason": 7}, None)],
)
def test_a_chat_server_may_say_which_stop_matched(fields, expected):
    last = {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop", **fields}]}

    assert replay("openai-chat", sse(chat({"content": "A"}), last)).stop_sequence == expected
