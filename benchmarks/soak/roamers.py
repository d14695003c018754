"""The overload's clients. Each asks one replica once, and some drop and turn to the other.

They only keep what they read. It is judged afterwards, which leaves the load's core for the load.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from itertools import cycle

import orjson

from benchmarks.client import Exchange, http_request, sending
from benchmarks.crowd import HISTORY
from benchmarks.dialects import GATEWAY
from benchmarks.load import first_of, is_whole
from benchmarks.provider import Generation
from benchmarks.subjects import AUTHORIZATION, Server


@dataclass
class Roamer:
    generation: Generation
    replicas: Sequence[Server]
    rng: random.Random
    exchanges: list[Exchange] = field(default_factory=list)  # that add up to its answer
    was_accepted: bool = False  # by either replica, at any time

    def __post_init__(self) -> None:
        self._next_replica = cycle(self.rng.sample(self.replicas, len(self.replicas)))

    @property
    def status(self) -> int | None:
        return self.exchanges[0].status if self.exchanges else None

    def is_whole(self) -> bool:
        events = (event for exchange in self.exchanges for event in exchange.events())
        return is_whole(GATEWAY.read(events), self.generation)

    def story(self) -> str:
        """What happened, in words that are the same for all that went the same way."""
        events = [event for exchange in self.exchanges for event in exchange.events()]
        last = orjson.loads(events[-1].data) if events else {}
        statuses = [exchange.status for exchange in self.exchanges]
        return f"statuses {statuses}, last event {last.get('type')} {last.get('message', '')}"

    async def ask(self, until: Callable[[Exchange], Awaitable[object]]) -> None:
        """Starts from nothing, with the same idempotency key each time."""
        replica = next(self._next_replica)
        messages = [*HISTORY, {"role": "user", "content": self.generation.prompt}]
        headers = {"idempotency-key": f"overload-{self.generation.number:016}"}
        self.exchanges = [exchange := Exchange(replica.request(messages, headers=headers))]
        try:
            async with sending(replica.port, exchange):
                await until(exchange)
        finally:
            self.was_accepted |= exchange.status == 200

    async def resume(self, last_id: str, until: Callable[[Exchange], Awaitable[object]]) -> None:
        headers = {**AUTHORIZATION, "last-event-id": last_id}
        exchange = Exchange(http_request("GET", f"/v1/streams/{last_id}", headers))
        self.exchanges.append(exchange)
        async with sending(next(self._next_replica).port, exchange):
            await until(exchange)

    async def a_while(self, exchange: Exchange) -> None:
        await _an_answer(exchange)
        if exchange.status == 200:
            await asyncio.sleep(self.rng.uniform(0.5, 2))
        while not (exchange.closed.is_set() or exchange.last_event_id):  # noqa: ASYNC110 (bounded)
            await asyncio.sleep(0.1)

    async def be_away(self) -> None:
        await asyncio.sleep(self.rng.uniform(0, 1))


async def _an_answer(exchange: Exchange) -> None:
    await first_of(exchange.answered, exchange.closed)


async def _the_end(exchange: Exchange) -> None:
    await exchange.closed.wait()


async def _stay(roamer: Roamer) -> None:
    await roamer.ask(until=_the_end)


async def _roam(roamer: Roamer) -> None:
    """Resumes on the other replica, and later on the first again."""
    await roamer.ask(until=roamer.a_while)
    for until in roamer.a_while, _the_end:
        if not (last_id := roamer.exchanges[-1].last_event_id):
            return
        await roamer.be_away()
        await roamer.resume(last_id, until)


async def _repeat(roamer: Roamer) -> None:
    """Is accepted, drops before it has an id, and sends its request to the other replica."""
    await roamer.ask(until=_an_answer)
    if roamer.status == 200:
        await roamer.be_away()
        await roamer.ask(until=_the_end)


async def _race(roamer: Roamer) -> None:
    """Does not wait for an answer, so both replicas have its request at once."""
    await roamer.ask(until=lambda _: asyncio.sleep(roamer.rng.uniform(0.005, 0.05)))
    await roamer.ask(until=_the_end)


@dataclass(frozen=True)
class Habit:
    name: str
    share: float
    play: Callable[[Roamer], Awaitable[None]]


# Only this one can be refused by a replica while the other starts its generation.
RACES = Habit("Asks both replicas at once", 5, _race)
HABITS = (
    Habit("Reads to the end", 60, _stay),
    Habit("Drops twice and roams", 25, _roam),
    Habit("Drops early and repeats its key", 10, _repeat),
    RACES,
)
