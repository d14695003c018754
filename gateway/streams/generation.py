"""A job's task, and the one place where a stream gets its ending."""

import asyncio
import time
from collections.abc import Callable, Sequence

from gateway.model.errors import Code, GatewayError
from gateway.model.events import Ending, Event
from gateway.model.job import Job
from gateway.model.limits import Limits
from gateway.streams.log import Log
from gateway.streams.store import UNREAD_SECONDS
from gateway.telemetry.logs import logger
from gateway.util.timeouts import LagTolerantTimer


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
        self._has_begun = self._is_interrupted = False
        self._interruption: GatewayError | None = None
        self._abandonment: LagTolerantTimer | None = None
        self._task = asyncio.create_task(self._run())
        log.on_stop = self.interrupt
        log.on_audience = self._on_audience
        self._on_audience(log)

    def interrupt(self, error: GatewayError | None = None) -> None:
        """Cancel the job: as Stop, or as a failure with `error`. The first reason stands."""
        if not self._is_interrupted:
            self._is_interrupted, self._interruption = True, error
            if self._has_begun:  # a task that is cancelled before its first step runs no code
                self._task.cancel()

    async def _run(self) -> None:
        """Ends the stream itself. A done callback would wait for the loop's next turn."""
        self._has_begun = True
        try:
            if self._is_interrupted:
                raise asyncio.CancelledError
            ending = await self.job.run(self._emit)
        except (Exception, asyncio.CancelledError) as error:  # noqa: BLE001 - `_end` sorts them
            self._end(error)
        else:
            self._end(ending)

    def _emit(self, events: Sequence[Event]) -> None:
        if self.log.size > self._limits.max_stream_bytes:
            self.interrupt(self._limits.stream_too_large())
        else:
            self.log.append(events)

    def _on_audience(self, log: Log) -> None:
        if self._abandonment:
            self._abandonment.cancel()
            self._abandonment = None
        if not (log.has_audience or log.ended or log.retention.is_background):
            seconds = max(self._grace_seconds, 0 if log.ever_read else UNREAD_SECONDS)
            self._abandonment = LagTolerantTimer(seconds, self._abandon)

    def _abandon(self) -> None:
        message = "nobody was reading this stream, so its generation was cancelled"
        self.interrupt(GatewayError(Code.ABANDONED, message))

    def _end(self, outcome: Ending | BaseException) -> None:
        try:
            self.log.end(ending := self._ending(outcome))
        except Exception:  # noqa: BLE001 - a bug of ours must still end the stream, as a failure
            logger.exception("internal error", id=self.log.id)
            error = GatewayError(Code.INTERNAL, "the gateway failed; see its log")
            self.log.end(ending := self.job.failed(error))
        self.log.unwatch()
        self._on_end(self, ending)
        # The job holds `_emit`, and so this object. Breaking that cycle frees the request and the
        # answer now, and not at the next full collection, which the server runs seldom.
        del self.job, self._task

    def _ending(self, outcome: Ending | BaseException) -> Ending:
        if self._interruption and self._interruption.code is Code.LIMIT_EXCEEDED:
            # `_emit` dropped events, so the stream has failed even if the job then finished.
            return self.job.failed(self._interruption)
        if isinstance(outcome, asyncio.CancelledError):
            return self.job.failed(self._interruption) if self._interruption else self.job.stopped()
        if isinstance(outcome, GatewayError):
            return self.job.failed(outcome)
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome
