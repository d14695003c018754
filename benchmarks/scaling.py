"""The guard against quadratic work: ten times the input must take about ten times as long.

`arguments += fragment` in the accumulator, or searching a framer's whole buffer for each chunk,
would make it a hundred. Exits with 1 when a limit is passed.
"""

import sys
import time
import timeit
import tracemalloc
from collections.abc import Callable
from functools import partial

from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.artifacts import ArtifactCollector
from gateway.providers.parsing.aws_eventstream import EventStreamFramer
from gateway.providers.parsing.framing import LineFramer, SseFramer
from gateway.providers.parsing.parts import TextPart
from tests.support.wires import aws_frame

PEAK_BYTES_ALLOWED = 34_000
RATIO_ALLOWED = 25  # far from a hundred, with room for caches and noise

_NO_LIMIT = 1 << 40
_CHUNK_BYTES = 32


def accumulate(count: int) -> None:
    accumulator = Accumulator(_NO_LIMIT)
    accumulator.add_fragment(0, "call_1", "write_file", '{"text":"')
    for number in range(count - 2):
        accumulator.add_fragment(0, None, None, f"{number:04}")  # a new string, as off the wire
        accumulator.take_events()
    accumulator.add_fragment(0, None, None, '"}')
    accumulator.finish()
    assert accumulator.calls


def cite(count: int) -> None:
    """Each citation is placed in an answer that has grown since the one before."""
    accumulator = Accumulator(_NO_LIMIT)
    products, part = ArtifactCollector(accumulator), accumulator.parts.find_or_open(TextPart, 0)
    source_id = products.add_source("https://example.com/")
    for start in range(0, 4 * count, 4):
        accumulator.add_text("🚀 é ", 0)
        products.cite(source_id, accumulator.answer.locate(part, start, start + 4))
    assert len(accumulator.take_events()) == 1 + 2 * count


def peak_bytes_for_fragments(count: int) -> int:
    tracemalloc.start()
    try:
        accumulate(count)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def one_long_frame(
    framer: type[LineFramer | SseFramer | EventStreamFramer],
    wrap: Callable[[str], bytes],
    chunks: int,
) -> Callable[[], None]:
    body = wrap("x" * chunks * _CHUNK_BYTES)
    pieces = [body[at : at + _CHUNK_BYTES] for at in range(0, len(body), _CHUNK_BYTES)]

    def run() -> None:
        reader = framer(_NO_LIMIT)
        assert sum(1 for piece in pieces for _ in reader.feed(piece)) == 1

    return run


def seconds(work: Callable[[], None]) -> float:
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=7))


def main() -> int:
    workloads: dict[str, Callable[[int], Callable[[], None]]] = {
        "accumulator": lambda count: partial(accumulate, count),
        "citations": lambda count: partial(cite, count),
        "NDJSON framer": partial(one_long_frame, LineFramer, lambda x: f"{x}\n".encode()),
        "SSE framer": partial(one_long_frame, SseFramer, lambda x: f"data: {x}\n\n".encode()),
        "event-stream framer": partial(one_long_frame, EventStreamFramer, partial(aws_frame, "e")),
    }
    peak = peak_bytes_for_fragments(512)
    print(f"accumulator: 512 fragments peak at {peak:,} bytes (limit {PEAK_BYTES_ALLOWED:,})")
    passed = peak < PEAK_BYTES_ALLOWED
    for name, workload in workloads.items():
        ratio = seconds(workload(40_000)) / seconds(workload(4_000))
        print(f"{name}: 10 times the pieces take {ratio:.1f} times as long (limit {RATIO_ALLOWED})")
        passed &= ratio < RATIO_ALLOWED
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
