"""The soak's clients. Each plays one stream, and says whether the gateway kept its promise."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from benchmarks.client import Event, fetch, http_request, sending
from benchmarks.load import Stream, is_whole
from benchmarks.provider import Script
from benchmarks.subjects import AUTHORIZATION

STALL_SECONDS = 5  # past `stalled_reader_seconds`, within `retention_seconds`

USUAL = Script(tokens=100, interval_seconds=1 / 50)
LONG = Script(tokens=600, interval_seconds=1 / 5)  # outlasts any visit, unless it is cancelled
LARGE = Script(tokens=5000, interval_seconds=1 / 50, tokens_a_write=50)  # overfills a narrow socket


@dataclass
class Visit:
    port: int
    stream: Stream
    rng: random.Random
    until_the_end: AsyncExitStack


async def _read(visit: Visit) -> bool:
    async with sending(visit.port, visit.stream.exchange):
        await visit.stream.exchange.closed.wait()
    return visit.stream.whole


async def _see_failure(visit: Visit) -> bool:
    await _read(visit)
    answer = visit.stream.answer
    return answer.ends_in("error") and visit.stream.generation.answer.startswith(answer.text)


async def _read_a_little(visit: Visit) -> list[Event]:
    exchange = visit.stream.exchange
    async with sending(visit.port, exchange):
        await asyncio.sleep(visit.rng.uniform(0.1, 1.5))
        while not (events := list(exchange.events())):  # noqa: ASYNC110 (a visit is bounded)
            await asyncio.sleep(0.1)
    return events


async def _resume(visit: Visit, events: list[Event]) -> bool:
    """The rest of the stream makes it whole, and the provider was asked only once."""
    headers = {**AUTHORIZATION, "last-event-id": events[-1].id}
    rest = await fetch(visit.port, http_request("GET", f"/v1/streams/{events[-1].id}", headers))
    answer = visit.stream.dialect.read([*events, *rest.events()])
    return visit.stream.generation.requests == 1 and is_whole(answer, visit.stream.generation)


async def _drop_and_resume(visit: Visit) -> bool:
    events = await _read_a_little(visit)
    await asyncio.sleep(visit.rng.uniform(0, 1))
    return await _resume(visit, events)


async def _stall_and_resume(visit: Visit) -> bool:
    exchange = visit.stream.exchange
    async with sending(visit.port, exchange, narrow=True):
        await exchange.answered.wait()
        exchange.transport.pause_reading()
        await asyncio.sleep(STALL_SECONDS)
        exchange.transport.resume_reading()
        await exchange.closed.wait()
    return await _resume(visit, list(exchange.events()))


async def _freeze(visit: Visit) -> bool:
    """Never reads again and never hangs up: the final count of sockets shows if it was let go."""
    exchange = visit.stream.exchange
    await visit.until_the_end.enter_async_context(sending(visit.port, exchange, narrow=True))
    await exchange.answered.wait()
    exchange.transport.pause_reading()
    await asyncio.sleep(STALL_SECONDS)
    return visit.stream.generation.requests == 1


async def _cancelled(visit: Visit) -> bool:
    await visit.stream.generation.cancelled.wait()
    return visit.stream.generation.requests == 1


async def _leave(visit: Visit) -> bool:
    await _read_a_little(visit)
    return await _cancelled(visit)


async def _stop(visit: Visit) -> bool:
    events = await _read_a_little(visit)
    await visit.stream.generation.started.wait()
    path = f"/v1/streams/{events[-1].id}"
    await fetch(visit.port, http_request("DELETE", path, AUTHORIZATION))
    replay = await fetch(visit.port, http_request("GET", path, AUTHORIZATION))
    return visit.stream.dialect.read(replay.events()).ends_in("done") and await _cancelled(visit)


async def _never_read(visit: Visit) -> bool:
    await fetch(visit.port, visit.stream.exchange.request.replace(b"/stream ", b"/streams ", 1))
    return await _cancelled(visit)


@dataclass(frozen=True)
class Visitor:
    name: str
    share: float
    script: Script
    play: Callable[[Visit], Awaitable[bool]]


VISITORS = (
    Visitor("Client reads to the end", 40, USUAL, _read),
    Visitor("Client drops and resumes", 20, USUAL, _drop_and_resume),
    Visitor("Client leaves for good", 8, LONG, _leave),
    Visitor("Client stops the stream", 5, LONG, _stop),
    Visitor("Client never reads", 2, LONG, _never_read),
    Visitor("Client stalls, then resumes", 3, LARGE, _stall_and_resume),
    Visitor("Client stalls for ever", 1, LARGE, _freeze),
    Visitor("Provider cuts the body short", 5, replace(USUAL, mishap="cut"), _see_failure),
    Visitor("Provider resets the connection", 5, replace(USUAL, mishap="reset"), _see_failure),
    Visitor("Provider falls silent", 5, replace(USUAL, mishap="stall"), _see_failure),
    Visitor("Provider answers 503 every time", 3, replace(USUAL, mishap="5xx"), _see_failure),
    Visitor("Provider answers 503 once", 3, replace(USUAL, mishap="5xx once"), _read),
)
