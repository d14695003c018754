"""Which call a fragment belongs to, and what is delivered."""

import pytest

from benchmarks.scaling import PEAK_BYTES_ALLOWED, peak_bytes_for_fragments
from gateway.model.errors import GatewayError
from gateway.providers.parsing.accumulator import MAX_CALLS, Accumulator
from gateway.util import jsonio


def accumulate(*fragments, used_ids=()):
    accumulator = Accumulator(1 << 20, frozenset(used_ids))
    for fragment in fragments:
        accumulator.add_fragment(*fragment)
    accumulator.finish()
    return accumulator


A, B = {"a": 1}, {"b": 2}
SLOPPY = {
    "interleaved": (
        [
            (0, "x", "f", '{"a"'),
            (1, "y", "g", '{"b"'),
            (0, None, None, ":1}"),
            (1, None, None, ":2}"),
        ],
        [("f", A), ("g", B)],
    ),
    "an index that is always 0": (
        [
            (0, "x", "f", '{"a":'),
            (0, None, None, "1}"),
            (0, "y", "f", ""),
            (0, None, None, '{"b":2}'),
        ],
        [("f", A), ("f", B)],
    ),
    "no index": (
        [(None, "x", "f", '{"a":'), (None, None, None, "1}"), (None, "y", "g", '{"b":2}')],
        [("f", A), ("g", B)],
    ),
    "interleaved by id alone": (
        [
            (None, "x", "f", '{"a"'),
            (None, "y", "g", '{"b"'),
            (None, "x", None, ":1}"),
            (None, "y", "g", ":2}"),
        ],
        [("f", A), ("g", B)],
    ),
    "neither index nor id": (
        [(None, None, "f", '{"a":1}'), (None, None, "f", '{"b":2}'), (None, "", "g", "")],
        [("f", A), ("f", B), ("g", {})],
    ),
    "one id for two calls": (
        [(0, "x", "f", '{"a":1}'), (1, "x", "f", '{"b":2}')],
        [("f", A), ("f", B)],
    ),
    "a fresh id in each fragment": (
        [(0, "x", "f", ""), (0, "y", None, '{"a"'), (0, "z", "", ":1}")],
        [("f", A)],
    ),
    "a fresh id and the name in each fragment": (
        [(0, "x", "f", ""), (0, "y", "f", '{"a":'), (0, "z", "f", '{"b":2}}')],
        [("f", {"a": B})],
    ),
    "a fresh index in each fragment": ([(0, "x", "f", '{"a"'), (1, "x", "f", ":1}")], [("f", A)]),
    "id and name repeated": (
        [(0, "x", "f", '{"a":'), (0, "x", "f", "1}"), (0, "x", "f", "")],
        [("f", A)],
    ),
    "the name repeated without an id": (
        [(0, None, "f", '{"a":1}'), (0, None, "f", "")],
        [("f", A)],
    ),
    "a name in pieces": (
        [(0, "x", "f", ""), (0, None, "g", ""), (0, None, None, '{"a":1}')],
        [("fg", A)],
    ),
    "streamed, then repeated whole": (
        [(0, "x", "f", '{"a":'), (0, None, None, "1}"), (0, "x", "f", '{"a":1}')],
        [("f", A)],
    ),
    "a placeholder before the arguments": (
        [
            (0, "x", "f", "{}"),
            (0, "x", "f", '{"a":1}'),
            (1, "y", "g", "{}"),
            (1, None, None, '{"b":2}'),
        ],
        [("f", A), ("g", B)],
    ),
    "an index only after the start": (
        [
            (None, "x", "f", '{"a"'),
            (None, "y", "g", '{"b"'),
            (1, None, None, ":2}"),
            (0, None, None, ":1}"),
        ],
        [("f", A), ("g", B)],
    ),
    "a fresh index and nothing else": ([(0, "x", "f", ""), (1, None, None, '{"a":1}')], [("f", A)]),
    "a late name": ([(0, "x", None, '{"a":'), (0, None, "f", "1}")], [("f", A)]),
    "braces inside a string": (
        [(0, "x", "f", '{"a":"\\'), (0, "x", "f", '"}'), (0, "x", "f", '{"}')],
        [("f", {"a": '"}{'})],
    ),
    "empty and null arguments": (
        [(0, "x", "f", " "), (1, "y", "g", "null")],
        [("f", {}), ("g", {})],
    ),
    "a pair cut in two": (
        [(0, "x", "f", '{"a":"\ud83d'), (0, None, None, '\ude80"}')],
        [("f", {"a": "🚀"})],
    ),
}


@pytest.mark.parametrize(("fragments", "expected"), SLOPPY.values(), ids=SLOPPY)
def test_fragments_find_their_call(fragments, expected):
    accumulator = accumulate(*fragments)
    events = accumulator.take_events()

    assert [(call["name"], call["input"]) for call in accumulator.calls] == expected
    assert accumulator.invalid_calls == []
    assert len({call["id"] for call in accumulator.calls}) == len(expected)
    for call in accumulator.calls:
        raw = "".join(event["delta"] for event in events if event["callId"] == call["id"])
        assert (jsonio.loads(raw.strip() or "null") or {}) == call["input"]


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("", "{}", "no name"),
        ("f", '{"a":', "not valid JSON"),
        ("f", '{"a":1}}', "not valid JSON"),
        ("f", '{"a":NaN}', "NaN"),
        ("f", "[1]", "not a JSON object"),
        ("f", "false", "not a JSON object"),
        ("f", '{"a":' * 101 + "1" + "}" * 101, "nested more than 100"),
    ],
)
def test_a_broken_call_is_reported_and_does_not_spoil_the_next(name, arguments, reason):
    accumulator = accumulate((0, "x", name, arguments), (0, "y", "f", "{}"))

    (invalid,) = accumulator.invalid_calls
    assert reason in invalid.pop("reason")
    assert invalid == {"id": "x", "name": name, "arguments": arguments}
    assert [call["id"] for call in accumulator.calls] == ["y"]


def test_numbers_are_delivered_as_they_were_written():
    arguments = '{"a":[18446744073709551616,0.12345678901234567890123,1e400,1.50]}'

    (call,) = accumulate((0, "x", "f", arguments)).calls

    assert jsonio.dumps(call["input"]).decode() == arguments


def test_an_id_from_an_earlier_turn_is_replaced():
    assert accumulate((0, "call_0", "f", ""), used_ids=["call_0"]).calls[0]["id"] != "call_0"


def test_endless_calls_are_cut_off():
    with pytest.raises(GatewayError, match="tool calls"):
        accumulate(*((index, None, "f", "") for index in range(MAX_CALLS + 1)))


def test_512_fragments_stay_within_their_allocation():
    assert peak_bytes_for_fragments(512) < PEAK_BYTES_ALLOWED
