"""This process's generations: starting them, accounting for them, and draining."""

import asyncio
import time
from typing import cast

from gateway.config.schema import Config
from gateway.core.errors import Code, GatewayError
from gateway.core.events import Ending
from gateway.core.job import Job
from gateway.core.jsonio import JsonObject
from gateway.streams.generation import Generation
from gateway.streams.log import Log, Owner
from gateway.streams.store import MemoryStore, Name
from gateway.telemetry import Metrics, logger

_DRAIN_POLL_SECONDS = 0.05
_LOST = GatewayError(Code.UNAVAILABLE, "the replica that was running this stream is gone")


class Hub:
    def __init__(self, config: Config, store: MemoryStore, metrics: Metrics) -> None:
        self.draining = False
        self._limits = config.limits
        self._grace_seconds = config.streams.disconnect_grace_seconds
        self._store = store
        self._metrics = metrics
        self._generations: set[Generation] = set()
        self._open = 0  # generations, and those that the store is still admitting

    def check_room(self) -> None:
        if self.draining:
            raise GatewayError(Code.UNAVAILABLE, "the gateway is shutting down; try again")
        if self._open >= self._limits.max_open_streams:
            message = "the gateway has as many open streams as it allows; try again shortly"
            raise GatewayError(Code.UNAVAILABLE, message)

    async def start(
        self, job: Job, owner: Owner, *, name: Name | None = None, resumable: bool = True
    ) -> Log:
        """A stream that is not `resumable` is abandoned as soon as its reader leaves."""
        self.check_room()
        ending_if_lost = job.failed(_LOST)
        for unknown_as_yet in "provider", "attempts":
            cast(JsonObject, ending_if_lost).pop(unknown_as_yet, None)
        log = Log(self._store.new_id(), owner, ending_if_lost)
        log.begin()
        self._count(+1)
        try:
            await self._store.add(log, name, self._limits.concurrent_streams)
        except BaseException:
            self._count(-1)
            raise
        grace_seconds = self._grace_seconds if resumable else 0
        self._generations.add(Generation(job, log, self._limits, grace_seconds, self._on_end))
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
        self._metrics.open_streams.set(self._open)

    def _on_end(self, generation: Generation, ending: Ending) -> None:
        self._generations.remove(generation)
        self._count(-1)
        summary = generation.job.summary()
        outcome = ending.get("code") or ending.get("finishReason")
        self._metrics.streams.labels(summary.provider, outcome).inc()
        first_token, usage = summary.first_token_seconds, summary.usage
        fields = {
            "id": generation.log.id,
            "agent": summary.agent,
            "provider": summary.provider,
            "model": summary.model,
            "outcome": outcome,
            "provider_status": ending.get("status"),
            "input_tokens": usage and usage["input"],
            "output_tokens": usage and usage["output"],
            "first_token_ms": first_token and round(first_token * 1000),
            "duration_ms": round((time.monotonic() - generation.started_at) * 1000),
            "failed_attempts": summary.failed_attempts or None,
            "provider_request_id": summary.provider_request_id,
        }
        write = logger.warning if "code" in ending else logger.info
        write("stream", **{key: value for key, value in fields.items() if value is not None})
