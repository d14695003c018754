"""A job's task, and the one place where a stream gets its ending."""

import asyncio
import time
from collections.abc import Callable, Sequence

from gateway.core.errors import Code, GatewayError
from gateway.core.events import Ending, Event
from gateway.core.job import Job
from gateway.core.limits import Limits
from gateway.core.patience import PatientTimer
from gateway.streams.log import Log
from gateway.streams.store import UNREAD_SECONDS
from gateway.telemetry.logs import logger


class Generation:
    def __init__(
        self,
        job: Job,
        log: Log,
        limits: Limits,
        grace_seconds: float,
        on_end: Callable[["Generation", Ending], None],
    ) -> None:
        self.job = job
        self.log = log
        self.started_at = time.monotonic()
        self._limits = limits
        self._grace_seconds = grace_seconds
        self._on_end = on_end
        self._is_interrupted = False
        self._interruption: GatewayError | None = None
        self._abandonment: PatientTimer | None = None
        self._task = asyncio.create_task(job.run(self._emit))
        # A callback, unlike a `finally`, also runs for a task that is cancelled before it starts.
        self._task.add_done_callback(self._end)
        log.on_stop = self.interrupt
        log.on_audience = self._on_audience
        self._on_audience(log)

    def interrupt(self, error: GatewayError | None = None) -> None:
        """Cancel the job: as Stop, or as a failure with `error`. The first reason stands."""
        if not self._is_interrupted:
            self._is_interrupted, self._interruption = True, error
            self._task.cancel()

    def _emit(self, events: Sequence[Event]) -> None:
        if self.log.size > self._limits.max_stream_bytes:
            self.interrupt(self._limits.stream_too_large())
        else:
            self.log.append(events)

    def _on_audience(self, log: Log) -> None:
        if self._abandonment:
            self._abandonment.cancel()
            self._abandonment = None
        if not (log.has_audience or log.ended or log.keeping.is_background):
            seconds = max(self._grace_seconds, 0 if log.ever_read else UNREAD_SECONDS)
            self._abandonment = PatientTimer(seconds, self._abandon)

    def _abandon(self) -> None:
        message = "nobody was reading this stream, so its generation was cancelled"
        self.interrupt(GatewayError(Code.ABANDONED, message))

    def _end(self, task: asyncio.Task[Ending]) -> None:
        try:
            self.log.end(ending := self._ending(task))
        except Exception:  # noqa: BLE001 - a bug of ours must still end the stream, as a failure
            logger.exception("internal error", id=self.log.id)
            error = GatewayError(Code.INTERNAL, "the gateway failed; see its log")
            self.log.end(ending := self.job.failed(error))
        self.log.unwatch()
        self._on_end(self, ending)
        # The job holds `_emit`, and so this object. Breaking that cycle frees the request and the
        # answer now, and not at the next full collection, which the server runs seldom.
        del self.job, self._task

    def _ending(self, task: asyncio.Task[Ending]) -> Ending:
        if self._interruption and self._interruption.code is Code.LIMIT_EXCEEDED:
            # `_emit` dropped events, so the stream has failed even if the job then finished.
            return self.job.failed(self._interruption)
        if task.cancelled():
            return self.job.failed(self._interruption) if self._interruption else self.job.stopped()
        if isinstance(error := task.exception(), GatewayError):
            return self.job.failed(error)
        return task.result()
