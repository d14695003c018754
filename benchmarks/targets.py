"""What the gateway aims for. A target whose figures were not measured is left out."""

from collections.abc import Iterator

from benchmarks.markdown import Check, number
from benchmarks.results import Results
from benchmarks.subjects import MODERATE_STREAMS, SUBJECTS

MOST_KB_A_STREAM = 75
LEAST_TIMES_TENSORZERO = 1.5
MOST_TIMES_DEFAULT = {
    "chat": 1.1,
    "responses": 1.1,
    "messages": 1.1,
    "filter-unused": 1.05,
    "console": 1.05,
}


def checks(results: Results) -> Iterator[Check]:
    ours, theirs = results.most_carried("gateway"), results.most_carried("tensorzero")
    if ours and theirs:
        yield Check(
            f"{LEAST_TIMES_TENSORZERO} times the streams that TensorZero carries",
            f"{results.streams_carried('gateway')} against {results.streams_carried('tensorzero')}",
            ours.streams >= LEAST_TIMES_TENSORZERO * theirs.streams,
        )
    for subject, most in MOST_TIMES_DEFAULT.items():
        if ratio := results.times_default(subject, MODERATE_STREAMS):
            wording = f"{SUBJECTS[subject].title}: at most {most} times the CPU"
            yield Check(wording, f"{ratio:.2f}", ratio <= most)
    if (size := results.figure("gateway", "open_2000_kb")) is not None:
        wording = f"An open stream: at most {MOST_KB_A_STREAM} KB"
        yield Check(wording, f"{number(size)} KB", size <= MOST_KB_A_STREAM)
