"""The loads, and what is measured under each.

CPU a token is all that the subject's processes used from the first request until they fell idle,
over the tokens that reached the client: setting streams up and ending them is included. Delay runs
from the provider's write to the client's read. Memory a stream is the growth in resident memory
from a warmed-up process to one with every stream open; kernel socket buffers are not in it.
"""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from benchmarks.dialects import Json
from benchmarks.load import Load, Stream, open_streams, run_streams
from benchmarks.processes import BenchmarkError
from benchmarks.provider import Provider, Script
from benchmarks.subjects import Server
from benchmarks.wires import FRAMES, Content, Wire, elapsed_ms

Sample = dict[str, float]

SLOW_INTERVAL_SECONDS = 2
FIRST_TOKEN_REQUESTS = 25
_TURN = ('A turn of an earlier conversation, with "quotes", a line break and café.\n' * 14)[:1000]
HISTORY_200_KB = [{"role": role, "content": _TURN} for role in ("user", "assistant") * 100]


@dataclass(frozen=True)
class Case:
    wire: Wire
    content: Content

    def __str__(self) -> str:
        return f"{self.wire}, {'tool arguments' if self.content == 'tool' else 'text'}"


CASES = tuple(Case(wire, content) for wire, content in FRAMES)
TEXT_CASES = tuple(case for case in CASES if case.content == "text")


@dataclass(frozen=True)
class Trial:
    provider: Provider
    server: Server
    case: Case

    def fitted(self, load: Load) -> Load:
        """The load, with this case's wire and content."""
        script = replace(load.script, wire=self.case.wire, content=self.case.content)
        return replace(load, script=script)

    async def run(self, load: Load) -> list[Stream]:
        return await run_streams(self.provider, self.server, self.fitted(load))

    def cpu_seconds(self) -> float:
        return self.server.tree.cpu_seconds() if self.server.tree else 0

    def rss_bytes(self) -> int:
        return self.server.tree.rss_bytes() if self.server.tree else 0

    async def settle(self) -> None:
        if self.server.tree:
            await self.server.tree.settle()


async def warm_up(provider: Provider, server: Server) -> None:
    """Takes every path once, so that no figure holds a lazy import, and proves that each works."""
    for case in CASES:
        trial = Trial(provider, server, case)
        (stream,) = await trial.run(Load(Script(tokens=20)))
        if not stream.whole:
            raise BenchmarkError(f"{case} did not arrive whole: {stream.exchange.raw[-1000:]!r}")
    await trial.settle()


def _wholeness(streams: Sequence[Stream]) -> Sample:
    return {"streams": len(streams), "whole": sum(stream.whole for stream in streams)}


async def _at_rest(trial: Trial) -> Sample:
    return {"rss_mb": trial.rss_bytes() / 1e6, "start_s": trial.server.start_seconds}


async def _throughput(load: Load, trial: Trial) -> Sample:
    cpu_before, load_before, began = trial.cpu_seconds(), time.process_time(), time.monotonic()
    streams = await trial.run(load)
    seconds = time.monotonic() - began
    busy = {
        "subject_busy": (trial.cpu_seconds() - cpu_before) / seconds,
        "load_busy": (time.process_time() - load_before) / seconds,
    }
    await trial.settle()
    cpu_seconds = trial.cpu_seconds() - cpu_before
    delays = [delay for stream in streams for delay in stream.answer.delays_ms()]
    if len(delays) < 2:
        return _wholeness(streams)
    percentiles = statistics.quantiles(delays, n=100, method="inclusive")
    return {
        "cpu_us": cpu_seconds * 1e6 / len(delays),
        "tokens_a_second": len(delays) / seconds,
        "p50_ms": percentiles[49],
        "p99_ms": percentiles[98],
        **busy,
        **_wholeness(streams),
    }


async def _open_slow_streams(count: int, trial: Trial) -> Sample:
    load = trial.fitted(Load(Script(tokens=60, interval_seconds=SLOW_INTERVAL_SECONDS), count))
    at_rest = trial.rss_bytes()
    async with open_streams(trial.provider, trial.server, load) as streams:
        await asyncio.sleep(1.25 * SLOW_INTERVAL_SECONDS)  # until the last to open has a token
        growth = trial.rss_bytes() - at_rest
        live = sum(
            bool(s.generation.send_times) and not s.exchange.closed.is_set() for s in streams
        )
        for stream in streams:
            stream.generation.wrap_up()
    await trial.settle()
    return {**({"stream_kb": growth / live / 1000} if live else {}), **_wholeness(streams)}


async def _first_token(history: Sequence[Json], trial: Trial) -> Sample:
    """One request at a time, each on a new connection, from its first byte to its first token."""
    # It lingers, since an ending that shared the token's read would count in the token's time.
    load = Load(Script(tokens=1, linger_seconds=0.015), history=history)
    streams = [stream for _ in range(FIRST_TOKEN_REQUESTS) for stream in await trial.run(load)]
    await trial.settle()
    waits = [elapsed_ms(s.exchange.sent, s.answer.pieces[0][0]) for s in streams if s.whole]
    return {**({"first_ms": statistics.median(waits)} if waits else {}), **_wholeness(streams)}


@dataclass(frozen=True)
class Scenario:
    title: str
    measure: Callable[[Trial], Awaitable[Sample]]
    columns: tuple[str, ...]
    cases: tuple[Case, ...] = CASES
    needs_fresh_process: bool = False  # memory, once taken, is seldom given back
    # These keep the whole benchmark under a quarter of an hour.
    without: tuple[str, ...] = ()
    text_only: tuple[str, ...] = ()

    def includes(self, subject: str, case: Case, *, by_name: bool) -> bool:
        if subject == "direct":
            return any(column.startswith("added_") for column in self.columns)
        skipped = subject in self.without or (subject in self.text_only and case.content != "text")
        return by_name or not skipped


_COST = ("cpu_us", "tokens_a_second", "subject_busy", "load_busy", "whole")

SCENARIOS = {
    "rest": Scenario(
        "At rest, after one stream of each kind",
        _at_rest,
        ("rss_mb", "start_s"),
        CASES[:1],
    ),
    "open-500": Scenario(
        "500 open streams, a token every 2 s",
        partial(_open_slow_streams, 500),
        ("stream_kb", "whole"),
        CASES[:1],
        without=("gateway-redis",),
    ),
    "short": Scenario(
        "Time to first token, short request",
        partial(_first_token, []),
        ("added_first_ms", "whole"),
        TEXT_CASES,
    ),
    "history": Scenario(
        "Time to first token, 200 KB history",
        partial(_first_token, HISTORY_200_KB),
        ("added_first_ms", "whole"),
        TEXT_CASES,
    ),
    "paced": Scenario(
        "100 streams at 50 tokens/s",
        partial(_throughput, Load(Script(150, interval_seconds=1 / 50), 100, arrival_seconds=0.5)),
        ("cpu_us", "added_p50_ms", "added_p99_ms", "subject_busy", "load_busy", "whole"),
        text_only=("litellm",),
    ),
    "unpaced": Scenario(
        "20 unpaced streams, one token a write",
        partial(_throughput, Load(Script(2000), 20)),
        _COST,
        without=("litellm",),  # it is already flat out on the paced load
    ),
    # At one token a write the load's core can fill before the subject's, which then pays for
    # many small reads. This load leaves only the work done on each token.
    "burst": Scenario(
        "20 unpaced streams, 50 tokens a write",
        partial(_throughput, Load(Script(2000, tokens_a_write=50), 20)),
        _COST,
        without=("gateway-redis", "tensorzero", "litellm"),
    ),
    "open-5000": Scenario(
        "5,000 open streams, a token every 2 s",
        partial(_open_slow_streams, 5000),
        ("stream_kb", "whole"),
        CASES[:1],
        without=("gateway-redis", "litellm"),
        needs_fresh_process=True,
    ),
}
