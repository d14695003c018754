"""A generation: the task that runs a stream's job, and the one place where it gets its ending."""

import asyncio
import time
import traceback
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Literal

from gateway.model.errors import Code, GatewayError
from gateway.model.events import Ending, Event
from gateway.model.job import Host, Job
from gateway.model.limits import Limits
from gateway.streams.local import LocalStream
from gateway.streams.log import UNREAD_SECONDS, Log
from gateway.streams.store import Store
from gateway.telemetry.logs import logger
from gateway.util.jsonio import JsonObject
from gateway.util.lag_tolerant_timers import LagTolerantTimer

_BEFORE_END_SECONDS = 2

BeforeEnd = Callable[[str, Ending], asyncio.Task[None]]
"""Given a stream's id and its ending, it starts a write that should precede the ending's own."""


class StreamHost(Host):
    """The `Host` of a job that runs in a stream. It is made first, and attached at the start."""

    def __init__(self) -> None:
        self._is_draining = False
        self._open_steps = 0
        self._changed: asyncio.Event | None = None

    def attach(self, log: Log, store: Store, hand_over: Callable[[], None]) -> None:
        self._log, self._store, self._hand_over = log, store, hand_over

    def detach(self) -> None:
        """Let go of the generation, which holds the job, which holds this."""
        self._hand_over = lambda: None

    def checkpoint(self, entry: JsonObject) -> None:
        if not self.has_moved:
            self._store.checkpoint(self._log, entry)

    async def flush(self) -> None:
        await self._store.flush(self._log)
        if self.has_moved:
            raise asyncio.CancelledError

    @asynccontextmanager
    async def step(self, *, needs_reader: bool = False) -> AsyncIterator[None]:
        while self._is_leaving or (needs_reader and self._is_unread):
            if self._is_leaving and not self._open_steps:
                self._hand_over()
            self._changed = self._changed or asyncio.Event()
            await self._changed.wait()
        self._open_steps += 1
        try:
            yield
        finally:
            self._open_steps -= 1
            self.wake()

    def drain(self) -> None:
        self._is_draining = True
        self.wake()

    def wake(self) -> None:
        """Have the steps that are waiting look again at what they wait for."""
        changed, self._changed = self._changed, None
        if changed:
            changed.set()

    @property
    def _is_leaving(self) -> bool:
        return self._is_draining and self._store.can_move(self._log)

    @property
    def _is_unread(self) -> bool:
        return not (self._log.reader_count or self._log.retention.is_background)


class Generation:
    """Runs a job, and logs its events, until it ends or its stream moves to another process."""

    def __init__(
        self,
        job: Job,
        stream: LocalStream,
        host: StreamHost,
        store: Store,
        limits: Limits,
        grace_seconds: float,
        on_end: Callable[["Generation", Ending | None], None],
        before_end: BeforeEnd | None = None,
    ) -> None:
        """`on_end` is called from the job's task, with no ending if the stream has moved."""
        self.job = job
        self.stream = stream
        self.host = host
        self.started_at = time.monotonic()
        self.moved_by: Literal["deploy", "crash"] = "crash"
        self._log = log = stream.log
        self._limits = limits
        self._grace_seconds = grace_seconds
        self._on_end = on_end
        self._before_end = before_end
        self._has_begun = self._is_interrupted = False
        self._interruption: GatewayError | None = None
        self._abandonment: LagTolerantTimer | None = None
        self._task: asyncio.Task[None] | None = asyncio.create_task(self._run())
        host.attach(log, store, self.hand_over)
        log.on_stop, log.on_taken, log.on_readers = self.interrupt, self._leave, self._on_readers
        self._on_readers(log)
        if log.is_stopped:
            self.interrupt()

    def interrupt(self, error: GatewayError | None = None) -> None:
        """Cancel the job: as Stop, or as a failure with `error`. The first reason stands."""
        if not self._is_interrupted:
            self._is_interrupted, self._interruption = True, error
            # A task that is cancelled before its first step runs no code, so `_run` looks itself.
            if self._has_begun and self._task:
                self._task.cancel()

    def hand_over(self) -> None:
        """Cancel the job, and leave its stream for another process to go on with."""
        if self._task and not self._is_interrupted:
            self.moved_by = "deploy"
            self._leave()

    def _leave(self) -> None:
        self.host.has_moved = True
        self.interrupt()

    async def _run(self) -> None:
        """Run the job and end the stream. A done callback would wait for the loop's next turn."""
        self._has_begun = True
        try:
            if self._is_interrupted:
                raise asyncio.CancelledError
            outcome = await self.job.run(self._emit)
        except (Exception, asyncio.CancelledError) as error:  # noqa: BLE001 - `_ending` sorts them
            await self._end(error)
            traceback.clear_frames(error.__traceback__)  # they refer to the job, and to the error
            error.__traceback__ = None
        else:
            await self._end(outcome)

    def _emit(self, events: Sequence[Event]) -> None:
        if self.host.has_moved:
            return
        if self._log.size > self._limits.max_stream_bytes:
            self.interrupt(self._limits.stream_too_large())
        else:
            self._log.append(events)
            self.stream.activity.heard()

    def _on_readers(self, log: Log) -> None:
        self.stream.activity.set_readers(count := log.reader_count)
        self.host.wake()
        if count or log.retention.is_background:
            self._stop_waiting_for_readers()
        elif self._abandonment is None:
            seconds = max(self._grace_seconds, 0 if log.ever_read else UNREAD_SECONDS)
            self._abandonment = LagTolerantTimer(seconds, self._abandon)

    def _stop_waiting_for_readers(self) -> None:
        if self._abandonment:
            self._abandonment.cancel()
            self._abandonment = None

    def _abandon(self) -> None:
        self.interrupt(abandoned())

    async def _end(self, outcome: Ending | BaseException) -> None:
        self._task = None  # from here on, neither Stop nor a drain changes the outcome
        try:
            ending = await self._log_ending(outcome)
        except Exception:  # noqa: BLE001 - a bug of ours must still end the stream
            logger.exception("internal error", id=self._log.id)
            ending = await self._log_ending(internal_error())
        self._stop_waiting_for_readers()
        self._log.unwatch()
        self.host.detach()
        self._on_end(self, ending)
        # The job holds `_emit`, and so this object. Breaking that cycle frees the request and the
        # answer now, and not at the next full collection, which the server runs seldom.
        del self.job

    async def _log_ending(self, outcome: Ending | BaseException) -> Ending | None:
        """End the log, unless the stream has moved."""
        ending = None if self.host.has_moved else self._ending(outcome)
        if ending and self._before_end:
            write = self._before_end(self._log.id, ending)
            with suppress(asyncio.CancelledError):  # the job's own `_emit` may have cancelled us
                await asyncio.wait([write], timeout=_BEFORE_END_SECONDS)
        if ending is None or self.host.has_moved:
            return None
        self._log.end(ending)
        self.stream.activity.end(ending)
        return ending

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


def abandoned() -> GatewayError:
    message = "nobody was reading this stream, so its generation was cancelled"
    return GatewayError(Code.ABANDONED, message)


def internal_error() -> GatewayError:
    return GatewayError(Code.INTERNAL, "the gateway failed; see its log")
