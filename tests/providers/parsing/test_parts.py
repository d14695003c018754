"""Which part a fragment goes to, and where a part's text stands in the answer."""

from hypothesis import given
from hypothesis import strategies as st

from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.parts import ReasoningPart, TextPart


def outline(accumulator):
    return [
        (part.id, type(part), part.name if isinstance(part, Call) else str(part.text))
        for part in accumulator.parts
    ]


def test_a_fragment_without_a_key_continues_only_the_last_part():
    accumulator = Accumulator(1)
    accumulator.add_reasoning("H")
    accumulator.add_reasoning("m.")
    accumulator.add_text("Wait")
    accumulator.add_reasoning("")
    accumulator.add_text(".")
    accumulator.open_call("x", "f")
    accumulator.add_text("Done.")

    assert outline(accumulator) == [
        (0, ReasoningPart, "Hm."),
        (1, TextPart, "Wait."),
        (2, Call, "f"),
        (3, TextPart, "Done."),
    ]


def test_a_key_names_one_part_of_each_kind():
    accumulator = Accumulator(1)
    for piece in "ab":
        accumulator.add_reasoning(piece, 0)
        accumulator.add_text(piece.upper(), 0)
        accumulator.add_text("-", 1)

    assert outline(accumulator) == [
        (0, ReasoningPart, "ab"),
        (1, TextPart, "AB"),
        (2, TextPart, "--"),
    ]
    assert accumulator.turn()["content"] == "A-B-"


def test_text_is_never_empty_or_half_a_character():
    accumulator = Accumulator(1)
    for piece in "", "a\ud83d", "", "\ude80", "\ude80b":
        accumulator.add_text(piece)

    assert [event["content"] for event in accumulator.take_events()] == ["a", "🚀", "\ufffdb"]


def test_a_pair_cut_between_two_parts_is_joined():
    accumulator = Accumulator(1)
    accumulator.add_text("a\ud83d", 0)
    accumulator.add_text("\ude80", 1)

    assert accumulator.turn()["content"] == "a🚀"


@given(st.lists(st.tuples(st.text("aé語🚀", min_size=1), st.integers(0, 2))))
def test_each_fragment_is_located_as_javascript_indexes_the_answer(fragments):
    accumulator, spans = Accumulator(1), []
    for piece, key in fragments:
        accumulator.add_text(piece, key)
        part = accumulator.parts.find(TextPart, key)
        spans.append((part, len(str(part.text)) - len(piece), len(str(part.text))))
    units = accumulator.turn()["content"].encode("utf-16-le")

    located = [accumulator.answer.locate(*span) for span in spans]

    sliced = [units[2 * start : 2 * end].decode("utf-16-le") for start, end in located]
    assert sliced == [piece for piece, _ in fragments]


def test_a_span_that_is_not_one_stretch_of_the_answer_has_no_place():
    accumulator = Accumulator(1)
    for piece, key in ("ab", 0), ("-", 1), ("cd", 0):
        accumulator.add_text(piece, key)
    part = accumulator.parts.find(TextPart, 0)

    spans = [(1, 3), (2, 5), (-1, 1), (1, 1), (2, 4)]

    assert [accumulator.answer.locate(part, *span) for span in spans] == [*[None] * 4, (3, 5)]
