"""This process's generations: starting them, accounting for them, and draining."""

import asyncio
import time
from typing import cast

from gateway.core.errors import Code, GatewayError
from gateway.core.events import Ending
from gateway.core.job import Job
from gateway.core.jsonio import JsonObject
from gateway.core.limits import Limits
from gateway.core.owner import Owner
from gateway.streams.generation import Generation
from gateway.streams.log import Log
from gateway.streams.records import Note
from gateway.streams.store import Name, Store
from gateway.telemetry.observer import Observer

_DRAIN_POLL_SECONDS = 0.05
_LOST = GatewayError(Code.UNAVAILABLE, "the replica that was running this stream is gone")


class Hub:
    def __init__(self, store: Store, observer: Observer) -> None:
        self.draining = False
        self._store = store
        self._observer = observer
        self._generations: set[Generation] = set()
        self._open = 0  # generations, and those that the store is still admitting

    def check_room(self, limits: Limits) -> None:
        if self.draining:
            raise GatewayError(Code.UNAVAILABLE, "the gateway is shutting down; try again")
        if self._open >= limits.max_open_streams:
            message = "the gateway has as many open streams as it allows; try again shortly"
            raise GatewayError(Code.UNAVAILABLE, message)

    async def start(
        self,
        job: Job,
        owner: Owner,
        limits: Limits,
        grace_seconds: float,
        name: Name | None,
        note: Note | None,
    ) -> Log:
        self.check_room(limits)
        ending_if_lost = job.failed(_LOST)
        for unknown_as_yet in "provider", "attempts":
            cast(JsonObject, ending_if_lost).pop(unknown_as_yet, None)
        log = Log(self._store.new_id(), owner, ending_if_lost)
        log.begin(note)
        self._count(+1)
        try:
            await self._store.add(log, name, limits.concurrent_streams)
        except BaseException:
            self._count(-1)
            raise
        self._generations.add(Generation(job, log, limits, grace_seconds, self._on_end))
        return log

    async def drain(self, seconds: float) -> None:
        """Refuse new streams, give open ones and their readers `seconds`, and end the rest."""
        self.draining = True
        deadline = time.monotonic() + seconds
        while self._open or self._store.has_readers:
            if time.monotonic() >= deadline:
                break
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
        error = GatewayError(Code.UNAVAILABLE, "the gateway shut down before the answer was whole")
        while self._open:
            for generation in self._generations:
                generation.interrupt(error)
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
        await self._store.leave()

    def _count(self, change: int) -> None:
        self._open += change
        self._observer.streams_open(self._open)

    def _on_end(self, generation: Generation, ending: Ending) -> None:
        self._generations.remove(generation)
        self._count(-1)
        seconds = time.monotonic() - generation.started_at
        self._observer.stream_ended(generation.log.id, generation.job.summary(), ending, seconds)
