"""Streams from the fake provider through a subject, and checks what arrives."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

from benchmarks.client import Exchange, http_request, sending
from benchmarks.dialects import Answer, Dialect, Json
from benchmarks.provider import Generation, Provider, Script
from benchmarks.subjects import AUTHORIZATION, Server

LOAD_SECONDS = 60  # to open a load's streams, and again to finish them; the rest are not whole
OPENING_AT_ONCE = 25


@dataclass(frozen=True)
class Load:
    script: Script
    streams: int = 1
    history: Sequence[Json] = ()
    arrival_seconds: float = 0  # over which streams arrive; if 0, as fast as they are taken


@dataclass
class Stream:
    generation: Generation
    exchange: Exchange
    dialect: Dialect

    @classmethod
    def of(cls, server: Server, generation: Generation, history: Sequence[Json] = ()) -> "Stream":
        script = generation.script
        route = server.routes[script.wire]
        messages = [*history, {"role": "user", "content": generation.prompt}]
        body = route.dialect.body(route.model, messages, script.content)
        request = http_request("POST", route.path, AUTHORIZATION, body)
        return cls(generation, Exchange(request), route.dialect)

    @cached_property
    def answer(self) -> Answer:
        return self.dialect.read(self.exchange.events())

    @property
    def whole(self) -> bool:
        return self.is_whole(self.answer)

    def is_whole(self, answer: Answer) -> bool:
        """Every token that was sent arrived, in order, and then exactly one good ending."""
        return (
            self.generation.tokens_left == 0
            and answer.text == self.generation.answer
            and answer.ends_in("done")
        )


@asynccontextmanager
async def open_streams(
    provider: Provider, server: Server, load: Load
) -> AsyncIterator[list[Stream]]:
    """Opens the load's streams, and on the way out lets them finish."""
    opening = asyncio.Semaphore(load.streams if load.arrival_seconds else OPENING_AT_ONCE)
    opened: list[Stream] = []

    async def open_one(stream: Stream, after_seconds: float) -> None:
        await asyncio.sleep(after_seconds)
        async with opening:
            await stack.enter_async_context(sending(server.port, stream.exchange))
            opened.append(stream)
            await _first_of(stream.generation.started, stream.exchange.closed)

    async with AsyncExitStack() as stack:
        streams = [
            Stream.of(server, stack.enter_context(provider.expecting(load.script)), load.history)
            for _ in range(load.streams)
        ]
        with suppress(TimeoutError):
            async with asyncio.timeout(LOAD_SECONDS), asyncio.TaskGroup() as group:
                for index, stream in enumerate(streams):
                    group.create_task(open_one(stream, load.arrival_seconds * index / load.streams))
        yield streams
        with suppress(TimeoutError):
            async with asyncio.timeout(LOAD_SECONDS):
                for stream in opened:
                    await stream.exchange.closed.wait()


async def run_streams(provider: Provider, server: Server, load: Load) -> list[Stream]:
    async with open_streams(provider, server, load) as streams:
        return streams


async def _first_of(*events: asyncio.Event) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
