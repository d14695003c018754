"""Streams from the scripted provider through a subject, and checks what arrives."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import cached_property

from benchmarks.client import Exchange, fetch, sending
from benchmarks.dialects import Answer, Dialect, Json
from benchmarks.processes import BenchmarkError
from benchmarks.provider import Generation, Provider, Script
from benchmarks.subjects import Server

PATIENCE_SECONDS = 60
OPENING_AT_ONCE = 25
RETRY_SECONDS = 1


@dataclass
class Stream:
    generation: Generation
    exchange: Exchange
    dialect: Dialect

    @classmethod
    def of(cls, server: Server, generation: Generation, history: Sequence[Json] = ()) -> "Stream":
        script = generation.script
        messages = [*history, {"role": "user", "content": generation.prompt}]
        request = server.request(messages, script.wire, script.content)
        return cls(generation, Exchange(request), server.dialect)

    @cached_property
    def answer(self) -> Answer:
        return self.dialect.read(self.exchange.events())

    @property
    def whole(self) -> bool:
        return is_whole(self.answer, self.generation)


def is_whole(answer: Answer, generation: Generation) -> bool:
    """Every token that was sent arrived, in order, and then exactly one good ending."""
    all_arrived = generation.tokens_left == 0 and answer.text == generation.answer
    return all_arrived and answer.ends_in("done")


async def read_whole(
    provider: Provider, server: Server, script: Script, history: Sequence[Json] = ()
) -> Stream:
    with provider.expecting(script) as generation:
        stream = Stream.of(server, generation, history)
        async with asyncio.timeout(PATIENCE_SECONDS):
            stream.exchange = await fetch(server.port, stream.exchange.request)
    if not stream.whole:
        raise BenchmarkError(f"a stream did not arrive whole: {stream.exchange.raw[-1000:]!r}")
    return stream


async def open_streams(
    provider: Provider, server: Server, script: Script, count: int, stack: AsyncExitStack
) -> list[Stream]:
    """Opens streams as fast as they are taken. `stack` hangs up on them."""
    opening = asyncio.Semaphore(OPENING_AT_ONCE)

    async def open_one() -> Stream:
        async with opening, asyncio.timeout(PATIENCE_SECONDS):
            generation = stack.enter_context(provider.expecting(script))
            while True:
                stream = Stream.of(server, generation)
                await stack.enter_async_context(sending(server.port, stream.exchange))
                await first_of(generation.started, stream.exchange.closed)
                if stream.exchange.status != 503:
                    return stream
                await asyncio.sleep(RETRY_SECONDS)  # opening them this fast can fill the core

    return await asyncio.gather(*(open_one() for _ in range(count)))


async def first_of(*events: asyncio.Event) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
