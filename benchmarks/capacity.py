"""Streams carried: raises the number of clients in steps, and measures a steady window of each.

The provider and the clients share one thread, on the load's core. A stream is offered 50 tokens
for every second of the window, so time that a client spends waiting to start, or refused, is lost
from the share that is carried.
"""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from time import monotonic

from benchmarks.crowd import Crowd, Tally
from benchmarks.pacer import TOKENS_A_SECOND, Pacer
from benchmarks.poller import Poller
from benchmarks.processes import CoreMeter, uncollected
from benchmarks.subjects import Server
from benchmarks.tls import Certificate

SETTLING_SECONDS = 1.5
WINDOW_SECONDS = 3

# A number of streams is carried if both of these hold.
LEAST_SHARE = 0.9
MOST_P99_MS = 250

# Past this, a figure may be the load's limit and not the subject's. How busy its core is says less,
# since a busier load does more in each wake-up.
MOST_LOAD_LATE_MS = 10

_LONGEST_SLEEP_SECONDS = 0.002  # so that a client that is due to ask is not kept waiting


@dataclass(frozen=True)
class Step:
    """How a subject did with one number of streams."""

    streams: int
    share: float  # of the offered tokens, that reached the clients
    cpu_us: float  # for each of those
    p50_ms: float
    p99_ms: float
    rss_mb: float
    load_busy: float
    load_late_ms: float  # the provider behind its schedule, at p99
    refused: int
    broken: int

    @property
    def carried(self) -> bool:
        return self.share >= LEAST_SHARE and self.p99_ms <= MOST_P99_MS

    @property
    def load_fitted(self) -> bool:
        return self.load_late_ms <= MOST_LOAD_LATE_MS

    @classmethod
    def over(cls, runs: Sequence["Step"]) -> "Step":
        """Medians, but sums of the refused and the broken: a median would hide a bad run."""
        columns = {name: [vars(run)[name] for run in runs] for name in vars(runs[0])}
        medians = {name: statistics.median_high(values) for name, values in columns.items()}
        medians["share"] = statistics.median_low(columns["share"])  # the worse, like the others
        return cls(**medians | {name: sum(columns[name]) for name in ("refused", "broken")})

    def __str__(self) -> str:
        return (
            f"{self.streams:,} streams: {self.share:.0%} carried, {self.cpu_us:.0f} µs a token, "
            f"p99 {self.p99_ms:.1f} ms, {self.refused} refused, {self.broken} broken; "
            f"load's core {self.load_busy:.0%} busy, {self.load_late_ms:.1f} ms late"
        )


@dataclass(frozen=True)
class _Window:
    streams: int
    seconds: float
    tally: Tally
    cpu_seconds: float
    rss_bytes: int
    load_busy: float
    load_late_ms: float

    def step(self) -> Step:
        tokens = self.tally.tokens
        p50_ms, p99_ms = percentiles(self.tally.delays_ms, 50, 99)
        return Step(
            self.streams,
            tokens / (self.streams * TOKENS_A_SECOND * self.seconds),
            self.cpu_seconds * 1e6 / tokens if tokens else float("inf"),
            p50_ms,
            p99_ms,
            self.rss_bytes / 1e6,
            self.load_busy,
            self.load_late_ms,
            self.tally.refused,
            self.tally.broken,
        )


def percentiles(values: Sequence[float], *ranks: int) -> list[float]:
    ordered = sorted(values) or [float("inf")]
    return [ordered[(len(ordered) - 1) * rank // 100] for rank in ranks]


@contextmanager
def paced_provider(certificate: Certificate | None) -> Iterator[Pacer]:
    with closing(Poller()) as poller:
        yield Pacer(poller, certificate)


def climb(
    pacer: Pacer, servers: Sequence[Server], counts: Sequence[int], seconds: float = WINDOW_SECONDS
) -> list[Step]:
    """Leaves the last streams open, so the servers are of no further use."""
    crowd = Crowd(pacer.poller, servers)
    windows = []
    with uncollected():
        for count in sorted(counts):
            _run(pacer, crowd, crowd.grow_to(count) + SETTLING_SECONDS)
            windows.append(_measure(pacer, crowd, servers, count, seconds))
        crowd.fill_tallies()
    return [window.step() for window in windows]


def _measure(
    pacer: Pacer, crowd: Crowd, servers: Sequence[Server], count: int, seconds: float
) -> _Window:
    cpu_before, load_core = sum(server.tree.cpu_seconds() for server in servers), CoreMeter()
    tally = crowd.tally = Tally()
    late_ms = _run(pacer, crowd, seconds)
    crowd.tally = Tally()
    return _Window(
        count,
        seconds,
        tally,
        sum(server.tree.cpu_seconds() for server in servers) - cpu_before,
        sum(server.tree.rss_bytes() for server in servers),
        load_core.busy(),
        late_ms,
    )


def _run(pacer: Pacer, crowd: Crowd, seconds: float) -> float:
    """Returns how late the provider ran, in ms: the p99 of the worst in each hundredth second."""
    worst = [0.0] * (int(seconds * 100) + 1)
    began = monotonic()
    while (elapsed := monotonic() - began) < seconds:
        slot = int(elapsed * 100)
        worst[slot] = max(worst[slot], -pacer.seconds_to_next())
        pacer.send_due()
        crowd.ask_due()
        pacer.poller.turn(min(pacer.seconds_to_next(), _LONGEST_SLEEP_SECONDS))
    return percentiles(worst, 99)[0] * 1000
