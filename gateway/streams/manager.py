"""This process's generations: starting them, counting them, and draining."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple, cast

from gateway.model.errors import Code, GatewayError
from gateway.model.events import Ending
from gateway.model.job import Job
from gateway.model.limits import Limits
from gateway.model.owner import Owner
from gateway.streams.generation import Generation
from gateway.streams.log import Log, Retention
from gateway.streams.records import FormatRecord
from gateway.streams.store import LookupKey, Store
from gateway.telemetry.activity import StreamActivity
from gateway.telemetry.observer import Observer
from gateway.util.jsonio import JsonObject

_DRAIN_POLL_SECONDS = 0.05
_LOST = GatewayError(Code.UNAVAILABLE, "the replica that was running this stream is gone")


class StreamOptions(NamedTuple):
    """All that a stream is started with, besides its job."""

    owner: Owner
    limits: Limits
    grace_seconds: float
    retention: Retention
    names: Sequence[LookupKey]
    note: FormatRecord | None
    request_bytes: int
    trace_headers: Mapping[str, str]
    activity: StreamActivity


class GenerationManager:
    def __init__(self, store: Store, observer: Observer) -> None:
        self.draining = False
        self._store = store
        self._observer = observer
        self._generations: set[Generation] = set()
        self.open_count = 0  # generations, and those that the store is still admitting

    async def start(self, job: Job, terms: StreamOptions, taken: ExitStack) -> Log:
        """`taken` gives back what was reserved for the stream, such as its snapshot.

        If the stream starts, that is put off until it has ended.
        """
        ending_if_lost = job.failed(_LOST)
        for unknown_as_yet in "provider", "attempts", "warnings":
            cast(JsonObject, ending_if_lost).pop(unknown_as_yet, None)
        log = Log(self._store.new_id(), terms.owner, ending_if_lost, terms.retention)
        log.begin(terms.note)
        self._count(+1, terms.request_bytes)
        taken.callback(self._count, -1, terms.request_bytes)
        await self._store.add(log, terms.names, terms.limits.concurrent_streams)
        on_end = partial(self._on_end, taken.pop_all())
        with self._observer.stream_starting(log.id, terms.activity, terms.trace_headers):
            self._generations.add(Generation(job, log, terms.limits, terms.grace_seconds, on_end))
        return log

    async def drain(self, seconds: float) -> None:
        """Refuse new streams, give open ones and their readers `seconds`, and end the rest."""
        self.draining = True
        deadline = time.monotonic() + seconds
        while self.open_count or self._store.has_readers:
            if time.monotonic() >= deadline:
                break
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
        error = GatewayError(Code.UNAVAILABLE, "the gateway shut down before the answer was whole")
        while self.open_count:
            for generation in self._generations:
                generation.interrupt(error)
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
        await self._store.leave()

    def _count(self, change: int, request_bytes: int) -> None:
        self.open_count += change
        self._observer.streams_open(self.open_count)
        self._store.memory_limiter.change_for_request(change * request_bytes)

    def _on_end(self, taken: ExitStack, generation: Generation, ending: Ending) -> None:
        self._generations.remove(generation)
        seconds = time.monotonic() - generation.started_at
        with taken:
            summary = generation.job.summary()
            self._observer.stream_ended(summary, ending, seconds)
