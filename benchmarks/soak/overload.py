"""The overload part of the soak: two replicas on Redis are offered three times their capacity.

The replicas share the subject's core. Redis, the provider and the clients share the other, so that
they have room when the replicas have none. Capacity is found first, on a pair of its own, as
`make bench` finds streams carried. Requests then arrive at three times the rate that would keep
that many streams open, whether or not earlier ones were accepted.
"""

import asyncio
import random
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress

import click
import orjson

from benchmarks.capacity import climb, paced_provider, percentiles
from benchmarks.crowd import ANSWER_SECONDS, ANSWER_TOKENS
from benchmarks.markdown import Check
from benchmarks.pacer import INTERVAL_SECONDS
from benchmarks.processes import BenchmarkError, CoreMeter, uncollected
from benchmarks.provider import Provider, Script, fake_provider
from benchmarks.soak.roamers import HABITS, RACES, Habit, Roamer
from benchmarks.subjects import Server, Upstream, gateway, redis_url

TIMES_CAPACITY = 3
COUNTS = (50, 100, 200, 300, 400, 500, 600, 800)
# Only Redis can tell a repeat from a new request, so refusing one with a key takes about seven
# turns of the loop. Each replica here has half a core, where a turn can last over half a second.
QUICK_MS = 5000
VISIT_SECONDS = 60
SCRIPT = Script(ANSWER_TOKENS, INTERVAL_SECONDS)

Visits = Sequence[tuple[Habit, Roamer]]


@asynccontextmanager
async def _replicas(provider_url: str) -> AsyncIterator[list[Server]]:
    upstream = Upstream(provider_url)
    async with redis_url() as url, gateway(upstream, url) as one, gateway(upstream, url) as other:
        yield [one, other]


async def find_capacity() -> int:
    with paced_provider(certificate=None) as pacer:
        async with _replicas(pacer.url) as replicas:
            steps = climb(pacer, replicas, COUNTS)
    for step in steps:
        click.echo(step, err=True)
    if not (carried := [step.streams for step in steps if step.carried]):
        raise BenchmarkError(f"the replicas did not carry even {COUNTS[0]} streams")
    return max(carried)


async def run(capacity: int, seconds: int) -> list[Check]:
    async with fake_provider() as provider, _replicas(provider.url) as replicas:
        with uncollected():
            visits = await _offer(provider, replicas, TIMES_CAPACITY * capacity, seconds)
        for warning, count in _warnings(replicas).most_common():
            click.echo(f"logged {count:,} times: {warning}", err=True)
        tracebacks = sum(replica.tree.tracebacks() for replica in replicas)
    return [
        *_check_accepted(visits),
        *_check_generations(visits),
        *_check_refusals([roamer for _, roamer in visits if not roamer.was_accepted]),
        Check("No traceback in the logs", f"{tracebacks:,} found", not tracebacks),
    ]


def _warnings(replicas: Sequence[Server]) -> Counter[str]:
    lines = (line for replica in replicas for line in replica.tree.log.read_bytes().splitlines())
    entries = (orjson.loads(line) for line in lines if line.startswith(b"{"))
    return Counter(
        f"{entry['event']} {entry.get('reason') or entry.get('code') or ''}"
        for entry in entries
        if entry["level"] != "info"
    )


async def _offer(
    provider: Provider, replicas: Sequence[Server], streams: int, seconds: int
) -> Visits:
    rate = streams / ANSWER_SECONDS
    shares = [habit.share for habit in HABITS]
    habits = random.Random(0).choices(HABITS, shares, k=round(rate * seconds))
    loop = asyncio.get_running_loop()
    began = loop.time()
    visits, late_ms, load_core = [], [], CoreMeter()
    with ExitStack() as expected:  # to the end, so that a late second generation is counted
        async with asyncio.TaskGroup() as group:
            for index, habit in enumerate(habits):
                if (early := began + index / rate - loop.time()) > 0:
                    await asyncio.sleep(early)
                late_ms.append((loop.time() - began - index / rate) * 1000)
                generation = expected.enter_context(provider.expecting(SCRIPT))
                roamer = Roamer(generation, replicas, random.Random(index))
                visits.append((habit, roamer))
                group.create_task(_visit(habit, roamer))
    (late,) = percentiles(late_ms, 99)
    click.echo(f"load's core {load_core.busy():.0%} busy, {late:,.0f} ms late at p99", err=True)
    return visits


async def _visit(habit: Habit, roamer: Roamer) -> None:
    with suppress(TimeoutError, ConnectionError):  # what it had read by then will not pass
        async with asyncio.timeout(VISIT_SECONDS):
            await habit.play(roamer)


def _check_accepted(visits: Visits) -> Iterator[Check]:
    for habit in HABITS:
        accepted = [roamer for its, roamer in visits if its is habit and roamer.was_accepted]
        broken = [roamer for roamer in accepted if not roamer.is_whole()]
        for story, count in Counter(map(Roamer.story, broken)).most_common(5):
            click.echo(f"{habit.name}, {count:,} times: {story}", err=True)
        seen = f"{len(broken):,} broken of {len(accepted):,}"
        yield Check(f"Whole if accepted: {habit.name.lower()}", seen, bool(accepted) and not broken)


def _check_generations(visits: Visits) -> Iterator[Check]:
    requests = [roamer.generation.requests for _, roamer in visits]
    twice = sum(count > 1 for count in requests)
    yield Check("None generated twice", f"{twice:,} of {sum(map(bool, requests)):,}", not twice)
    refused = [roamer for habit, roamer in visits if habit is not RACES and not roamer.was_accepted]
    wasted = sum(bool(roamer.generation.requests) for roamer in refused)
    yield Check("None refused and yet generated", f"{wasted:,} of {len(refused):,}", not wasted)


def _check_refusals(rest: Sequence[Roamer]) -> Iterator[Check]:
    refusals = [roamer.exchanges[0] for roamer in rest if roamer.status == 503]
    yield Check("Some were refused, so it was an overload", f"{len(refusals):,}", bool(refusals))
    proper = sum(refusal.has_header("retry-after") for refusal in refusals)
    seen = f"{proper:,} of {len(rest):,}"
    yield Check("The rest got 503 with `Retry-After`", seen, proper == len(rest))
    if refusals:
        median, p99, slowest = percentiles([each.wait_ms for each in refusals], 50, 99, 100)
        seen = f"p50 {median:,.0f} ms, p99 {p99:,.0f} ms, slowest {slowest:,.0f} ms"
        yield Check(f"Each within {QUICK_MS:,} ms", seen, slowest <= QUICK_MS)
