import pytest

from gateway.model.errors import GatewayError
from gateway.providers.parsing.aws_eventstream import EventStreamFramer
from gateway.providers.parsing.framing import LineFramer, SseFramer
from tests.support.wires import aws_frame


def frames(framer, body, size):
    chunks = (body[at : at + size] for at in range(0, len(body), size))
    return [frame for chunk in chunks for frame in framer.feed(chunk)] + list(framer.finish())


@pytest.mark.parametrize("size", [1, 2, 1000])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"\xef\xbb\xbfdata: a\n\n", [b"a"]),
        (b"data:a\r\ndata:  b\r\n\r\ndata: c\r\r", [b"a\n b", b"c"]),
        (b": ping\n\n\nid: 1\nevent: x\nretry: 5\n\ndata:\n\ndata: a\n: between\n\n", [b"a"]),
        ("data: a\u2028b\x85c\x0bd\n\n".encode(), ["a\u2028b\x85c\x0bd".encode()]),
        (b"error: {}\n\n", [b'{"error": {}}']),
        (b'{\n  "error": 1\n}\n', [b'{\n  "error": 1\n}']),
    ],
)
def test_sse(body, expected, size):
    assert frames(SseFramer(100), body, size) == expected


@pytest.mark.parametrize(
    ("framer", "start"),
    [
        (LineFramer, b"x" * 101),
        (SseFramer, b"data: " + b"x" * 100),
        (SseFramer, b"data: x\n" * 20),
        (EventStreamFramer, aws_frame("e", "x" * 100)[:12]),
    ],
)
def test_a_frame_past_the_limit_is_refused_before_it_ends(framer, start):
    with pytest.raises(GatewayError, match="max_frame_bytes"):
        list(framer(100).feed(start))


@pytest.mark.parametrize("end", [b"\n", b"\r", b"\r\n"])
def test_a_flood_of_line_ends_is_not_read_line_by_line(end):
    lines = list(LineFramer(100).feed(b"a" + end * 10_000 + b"b" + end))

    assert lines == [b"a", b"", b"b"]
