"""What the gateway aims for. A target whose figures were not measured is left out."""

from collections.abc import Iterator

from benchmarks.capacity import LEAST_SHARE, MOST_P99_MS, Step
from benchmarks.markdown import Check, number
from benchmarks.results import Results

MOST_KB_A_STREAM = 75


def checks(results: Results) -> Iterator[Check]:
    ours, theirs = results.steps("gateway"), results.steps("tensorzero")
    if 600 in ours:
        yield _carries(ours[600], MOST_P99_MS)
    if 600 in ours and 600 in theirs:
        cost, limit = ours[600].cpu_us, theirs[600].cpu_us
        seen = f"{number(cost)} µs against {number(limit)}"
        yield Check("600 streams: less CPU a token than TensorZero", seen, cost < limit)
    rival = results.most_carried("tensorzero")
    if ours and rival and rival.streams < max(theirs):  # otherwise its limit was not seen
        most = step.streams if (step := results.most_carried("gateway")) else 0
        seen = f"{most:,} against {rival.streams:,}"
        yield Check("Twice the streams that TensorZero carries", seen, most >= 2 * rival.streams)
    if 700 in ours:
        yield _carries(ours[700], within_ms=100)
    if 100 in ours:
        yield _carries(ours[100], within_ms=10)
    for count in 500, 5000:
        if (size := results.figure("gateway", f"open_{count}_kb")) is not None:
            wording = f"{count:,} open streams: at most {MOST_KB_A_STREAM} KB each"
            yield Check(wording, f"{number(size)} KB", size <= MOST_KB_A_STREAM)


def _carries(step: Step, within_ms: int) -> Check:
    return Check(
        f"{step.streams} streams: {LEAST_SHARE:.0%} carried, p99 within {within_ms} ms",
        f"{step.share:.0%}, {number(step.p99_ms)} ms",
        step.share >= LEAST_SHARE and step.p99_ms <= within_ms,
    )
