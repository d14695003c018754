"""The steady part of the soak, which looks for growing memory, a leak or a broken promise.

Streams arrive at a steady rate from a seeded mix of well- and ill-behaved clients and providers.
Memory is flat if, once retention has filled, its median over the last third of the time is within
a tolerance of that over the first third. When the load has stopped, sockets, tasks, open streams
and retained bytes must all return to what they were before it.
"""

import asyncio
import random
import statistics
import sys
from collections import Counter
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict, dataclass, field, replace

import click
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.client import fetch, http_request
from benchmarks.load import Stream, read_whole
from benchmarks.markdown import Check
from benchmarks.provider import Provider, Script, fake_provider
from benchmarks.soak.visitors import VISITORS, Visit, Visitor
from benchmarks.subjects import AUTHORIZATION, Server, Upstream, gateway
from benchmarks.wires import FRAMES

STREAMS_A_SECOND = 20
VISIT_SECONDS = 45  # a stream that nobody has read is cancelled after 30 s
FILLED_SECONDS = 60  # the longest visit, and then its retention
QUIET_SECONDS = 40  # for retention to empty, at most
SAMPLE_SECONDS = 2
GROWTH_TOLERANCE_MB = 3


@dataclass(frozen=True)
class Held:
    """What the gateway is holding on to."""

    sockets: int
    tasks: int
    open_streams: int
    retained_bytes: int

    def exceeds(self, other: "Held") -> bool:
        return any(value > asdict(other)[name] for name, value in asdict(self).items())


@dataclass
class Soak:
    provider: Provider
    server: Server
    until_the_end: AsyncExitStack
    visits: Counter[str] = field(default_factory=Counter)
    broken: Counter[str] = field(default_factory=Counter)

    async def held(self) -> Held:
        sockets = self.server.tree.open_sockets()
        async with asyncio.timeout(10):
            response = await fetch(self.server.port, http_request("GET", "/metrics", AUTHORIZATION))
        gauges = {
            family.name: int(sum(sample.value for sample in family.samples))
            for family in text_string_to_metric_families(response.body.decode())
        }
        names = ("tasks", "open_streams", "retained_bytes")
        return Held(sockets, *(gauges[f"gateway_{name}"] for name in names))

    async def held_once_quiet(self, at_most: Held) -> Held:
        for _ in range(QUIET_SECONDS):
            self.provider.close_idle_connections()  # a pooled connection is no leak
            await asyncio.sleep(1)
            if not (held := await self.held()).exceeds(at_most):
                break
        return held

    async def run(self, seconds: int) -> list[float]:
        """Plays the visits to their ends, and returns the megabytes sampled meanwhile."""
        rng = random.Random(0)
        loop = asyncio.get_running_loop()
        began = loop.time()
        shares = [visitor.share for visitor in VISITORS]
        async with asyncio.TaskGroup() as group:
            sampling = group.create_task(self._sample(seconds))
            for index, visitor in enumerate(
                rng.choices(VISITORS, shares, k=seconds * STREAMS_A_SECOND)
            ):
                await asyncio.sleep(began + index / STREAMS_A_SECOND - loop.time())
                group.create_task(self._visit(visitor, random.Random(index)))
        return sampling.result()

    async def _visit(self, visitor: Visitor, rng: random.Random) -> None:
        wire, content = rng.choice(list(FRAMES))
        script = replace(visitor.script, wire=wire, content=content)
        kept = False
        with self.provider.expecting(script) as generation, suppress(TimeoutError, ConnectionError):
            stream = Stream.of(self.server, generation)
            async with asyncio.timeout(VISIT_SECONDS):
                kept = await visitor.play(Visit(self.server.port, stream, rng, self.until_the_end))
        self.visits[visitor.name] += 1
        self.broken[visitor.name] += not kept

    async def _sample(self, seconds: int) -> list[float]:
        megabytes = []
        for second in range(0, seconds, SAMPLE_SECONDS):
            megabytes.append(self.server.tree.rss_bytes() / 1e6)
            if second % 10 == 0:
                click.echo(f"{second:4} s {megabytes[-1]:6.1f} MB  {await self.held()}", err=True)
            await asyncio.sleep(SAMPLE_SECONDS)
        return megabytes


def _flatness(megabytes: list[float]) -> Check:
    filled = megabytes[FILLED_SECONDS // SAMPLE_SECONDS :]
    third = len(filled) // 3
    early, late = statistics.median(filled[:third]), statistics.median(filled[-third:])
    seen = f"{early:.1f} MB, then {late:.1f} MB; peak {max(megabytes):.1f} MB"
    return Check(
        f"Memory grows by under {GROWTH_TOLERANCE_MB} MB",
        seen,
        late - early < GROWTH_TOLERANCE_MB,
    )


async def run(seconds: int) -> list[Check]:
    async with (
        fake_provider() as provider,
        gateway(Upstream(provider.url), config_name="soak.toml") as server,
        AsyncExitStack() as until_the_end,
    ):
        soak = Soak(provider, server, until_the_end)
        for wire, content in FRAMES:  # so that no lazy import passes for growth
            await read_whole(provider, server, Script(20, wire=wire, content=content))
        before = await soak.held_once_quiet(Held(sys.maxsize, sys.maxsize, 0, 0))
        megabytes = await soak.run(seconds)
        after = await soak.held_once_quiet(before)
        tracebacks = server.tree.tracebacks()
    return [
        _flatness(megabytes),
        *(
            Check(f"No leak: {name.replace('_', ' ')}", f"{was:,}, then {now:,}", now <= was)
            for (name, was), now in zip(asdict(before).items(), asdict(after).values(), strict=True)
        ),
        Check("No traceback in the log", f"{tracebacks:,} found", not tracebacks),
        *(
            Check(name, f"{soak.broken[name]:,} wrong of {count:,}", not soak.broken[name])
            for name, count in sorted(soak.visits.items())
        ),
    ]
