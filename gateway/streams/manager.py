"""This process's generations: starting them, taking over lost ones, and draining."""

import asyncio
import contextvars
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial
from typing import NamedTuple, cast

from gateway.model.agent_run_state import with_progress
from gateway.model.errors import Code, GatewayError
from gateway.model.events import Ending, Event
from gateway.model.job import Job, Recovery
from gateway.model.limits import Limits
from gateway.model.owner import Owner
from gateway.storage.health import UnreachableError
from gateway.streams import records
from gateway.streams.generation import BeforeEnd, Generation, StreamHost, abandoned, internal_error
from gateway.streams.header import Header, LookupKey
from gateway.streams.local import LocalStream
from gateway.streams.log import UNREAD_SECONDS, Log, Retention
from gateway.streams.replication import Claimed, cancel_all, failure_like, keep_running
from gateway.streams.store import Persistence, Store
from gateway.streams.writer import RENEW_SECONDS
from gateway.telemetry.activity import StreamActivity, StreamLabels
from gateway.telemetry.logs import logger
from gateway.telemetry.observer import Observer
from gateway.util import jsonio
from gateway.util.digests import digest
from gateway.util.jsonio import JsonObject
from gateway.util.offload import offload_if_large

MAX_CRASHES = 4
"""How many lost processes a stream outlives. Its request may be what is killing them."""

_CLAIMS_AT_A_TIME = 50
_DRAIN_POLL_SECONDS = 0.02
_LOST = GatewayError(Code.UNAVAILABLE, "the replica that was running this stream is gone")
_SHUT_DOWN = GatewayError(Code.UNAVAILABLE, "the gateway shut down before the answer was whole")
_GIVEN_UP = GatewayError(
    Code.UNAVAILABLE, f"more than {MAX_CRASHES} processes were lost while they ran this stream"
)

OnEnd = Callable[[str, Ending], None]
OnLost = Callable[[StreamLabels, str, Ending], None]
"""Like `OnEnd`, for a lost stream of which there is no request, but only its labels."""


class StreamOptions(NamedTuple):
    """All that a stream is started with, besides its job."""

    owner: Owner
    limits: Limits
    grace_seconds: float
    retention: Retention
    lookup_keys: Sequence[LookupKey]
    format_record: records.FormatRecord | None
    request_bytes: int
    trace_headers: Mapping[str, str]
    activity: StreamActivity
    host: StreamHost | None = None
    """The host that the job was built with."""
    persistence: Persistence = "durable"
    spec: bytes | None = None
    """What a successor needs to build the job again. It is stored for as long as the job runs."""
    on_end: OnEnd | None = None
    """Given the stream's id and its ending, once that is stored. A stream that moves has none."""
    before_end: BeforeEnd | None = None


class Orphan(NamedTuple):
    """A stream whose owner was lost or has handed it over, and which this process now owns."""

    id: str
    spec: bytes
    recovery: Recovery
    activity: JsonObject
    """What its last owner stored of its `StreamActivity`."""
    host: StreamHost
    stream: LocalStream
    failure: GatewayError | None
    """Why it is to end without running, if not because of Stop."""

    @property
    def may_run(self) -> bool:
        """Whether its job will run. If not, the job is needed only for a truthful ending."""
        return not (self.failure or self.stream.log.is_stopped)


Resume = Callable[[Orphan], Awaitable[None]]
"""Builds an orphan's job, and gives it to `GenerationManager.resume`; or else calls `end`."""


class GenerationManager:
    """Runs jobs as streams, and counts them."""

    def __init__(self, store: Store, observer: Observer, on_lost: OnLost | None = None) -> None:
        self.draining = False
        self.open_count = 0  # generations, and streams that are being admitted or taken over
        self._store = store
        self._observer = observer
        self._on_lost = on_lost
        self._generations: set[Generation] = set()
        self._claiming = asyncio.Lock()

    async def start(self, job: Job, options: StreamOptions, resources: ExitStack) -> Log:
        """Start a stream. If it starts, `resources` are given back when it ends, and not before."""
        ending_if_lost = job.failed(_LOST)
        for unknown_as_yet in "provider", "attempts", "warnings":
            cast(JsonObject, ending_if_lost).pop(unknown_as_yet, None)
        header = Header(
            self._store.new_id(),
            options.owner,
            ending_if_lost,
            options.retention,
            self._store.clock.now(),
            [key._replace(text=digest(key.text)) for key in options.lookup_keys],
            options.limits.concurrent_streams,
            options.activity.labels.subject,
            options.activity.labels.model or options.activity.labels.agent,
            options.grace_seconds,
        )
        stream = LocalStream(header, header.new_log(), options.activity)
        stream.log.begin(options.format_record)
        self._count(resources, options.request_bytes)
        await self._store.add(stream, options.spec, options.persistence)
        self._run(job, stream, options.host or StreamHost(), options, resources)
        return stream.log

    def resume(
        self,
        orphan: Orphan,
        job: Job,
        options: StreamOptions,
        resources: ExitStack,
        refusal: GatewayError | None = None,
    ) -> None:
        """Go on with an orphan, or end it if it may not run or `refusal` says that it must not."""
        stream, failure = orphan.stream, orphan.failure or refusal
        stream.activity = options.activity
        self._count(resources, options.request_bytes)
        generation = self._run(job, stream, orphan.host, options, resources)
        if not self._store.owns(stream):  # it was taken from us while its job was being built
            stream.log.on_taken()
        elif failure and not stream.log.is_stopped:
            generation.interrupt(failure)
            self._observer.recovery_ended(orphan.recovery.cause, "failed")

    def end(self, orphan: Orphan, error: GatewayError, on_end: OnEnd | None) -> None:
        """End an orphan whose job cannot be built."""
        self._end_without_job(orphan.stream, orphan.recovery, error, on_end)

    @asynccontextmanager
    async def recovering(self, resume: Resume, has_room: Callable[[], bool]) -> AsyncIterator[None]:
        """Take over streams that have no owner, whenever `has_room`, during this block."""
        loop = partial(self._take_over_orphans, resume, has_room)
        tasks = [asyncio.create_task(keep_running(loop))] if self._store.keeps_requests else []
        try:
            yield
        finally:
            await cancel_all(tasks)

    async def drain(self, seconds: float) -> None:
        """Refuse new streams, and give open ones and their readers `seconds` to finish.

        An agent's run is handed over as soon as it is between two steps. When the time is up, the
        other streams are handed over too, or are ended if no process could go on with them.
        """
        self.draining = True
        deadline = time.monotonic() + seconds
        async with self._claiming:
            pass  # A claim that is under way could take back what we are about to hand over.
        while (self.open_count or self._store.has_readers) and time.monotonic() < deadline:
            for generation in self._generations:
                generation.host.drain()
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
        while self.open_count:
            for generation in self._generations:
                if self._store.can_move(generation.stream.log):
                    generation.hand_over()
                else:
                    generation.interrupt(_SHUT_DOWN)
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
        await self._store.leave()

    def _count(self, resources: ExitStack, request_bytes: int) -> None:
        """Count a stream and its request until `resources` are given back."""
        self._change_count(+1, request_bytes)
        resources.callback(self._change_count, -1, request_bytes)

    def _change_count(self, change: int, request_bytes: int) -> None:
        self.open_count += change
        self._observer.streams_open(self.open_count)
        self._store.memory_limiter.change_for_request(change * request_bytes)

    def _run(
        self,
        job: Job,
        stream: LocalStream,
        host: StreamHost,
        options: StreamOptions,
        resources: ExitStack,
    ) -> Generation:
        on_end = partial(self._on_end, resources.pop_all(), options.on_end)
        limits, grace_seconds = options.limits, options.grace_seconds
        with self._observer.stream_starting(stream.log.id, stream.activity, options.trace_headers):
            generation = Generation(
                job, stream, host, self._store, limits, grace_seconds, on_end, options.before_end
            )
        self._generations.add(generation)
        if self.draining:
            host.drain()
        return generation

    def _on_end(
        self,
        resources: ExitStack,
        on_end: OnEnd | None,
        generation: Generation,
        ending: Ending | None,
    ) -> None:
        self._generations.remove(generation)
        stream, seconds = generation.stream, time.monotonic() - generation.started_at
        summary = generation.job.summary()

        def report(ending_stands: bool) -> None:
            try:
                with resources:
                    if ending and ending_stands:
                        self._observer.stream_ended(summary, ending, seconds)
                        if on_end:
                            on_end(stream.log.id, ending)
                    else:
                        self._observer.stream_moved(summary, generation.moved_by, seconds)
            except Exception:  # noqa: BLE001 - the store's loop, which calls this, serves others
                logger.exception("internal error", id=stream.log.id)

        # The observer knows a stream by the context of its task.
        context = contextvars.copy_context()
        self._store.finish(stream, lambda ending_stands: context.run(report, ending_stands))

    async def _take_over_orphans(self, resume: Resume, has_room: Callable[[], bool]) -> None:
        while True:
            await self._store.lease_renewed()
            with suppress(UnreachableError):
                while not self.draining and has_room():
                    async with self._claiming:
                        claimed = await self._store.claim(_CLAIMS_AT_A_TIME)
                    self.open_count += len(claimed)  # so that a drain waits for them
                    try:
                        await asyncio.gather(*(self._take_over(c, resume) for c in claimed))
                    finally:
                        self.open_count -= len(claimed)
                        self._observer.streams_open(self.open_count)
                    if len(claimed) < _CLAIMS_AT_A_TIME:
                        break

    async def _take_over(self, claimed: Claimed, resume: Resume) -> None:
        claim, header = claimed.claim, claimed.stored.header
        earlier = jsonio.loads(claimed.stored.summary or b"{}")
        stream = await self._store.adopt(claimed, _activity_from(header, earlier))
        logger.info("stream taken over", id=header.id, cause=claim.cause, crashes=claim.crashes)
        if claimed.spec is None:
            return self._end_without_job(stream, _without_events(claimed), _LOST)
        if claim.crashes > MAX_CRASHES + 1:  # even building its job has killed a process
            return self._end_without_job(stream, _without_events(claimed), _GIVEN_UP)
        try:
            recovery = await offload_if_large(stream.log.size, partial(_recovery_of, claimed))
            failure = _why_not_to_run(claimed)
            await resume(
                Orphan(header.id, claimed.spec, recovery, earlier, StreamHost(), stream, failure)
            )
        except GatewayError as error:
            self._end_without_job(stream, _without_events(claimed), error)
        except Exception:  # noqa: BLE001 - a bug of ours must still end the stream
            logger.exception("internal error", id=header.id)
            self._end_without_job(stream, _without_events(claimed), internal_error())

    def _end_without_job(
        self,
        stream: LocalStream,
        recovery: Recovery,
        error: GatewayError,
        on_end: OnEnd | None = None,
    ) -> None:
        ending = failure_like(stream.log.ending_if_lost, error)
        stream.log.end(ending := with_progress(ending, recovery.checkpoints))
        stream.activity.end(ending)
        self._observer.recovery_ended(recovery.cause, "failed")
        logger.warning("stream lost", id=stream.log.id, reason=error.reason)

        def report(ending_stands: bool) -> None:
            if on_end and ending_stands:
                on_end(stream.log.id, ending)
            elif self._on_lost and ending_stands:
                self._on_lost(stream.activity.labels, stream.log.id, ending)

        self._store.finish(stream, report)


def _why_not_to_run(claimed: Claimed) -> GatewayError | None:
    claim, header = claimed.claim, claimed.stored.header
    if claim.crashes > MAX_CRASHES:
        return _GIVEN_UP
    wait_seconds = max(header.grace_seconds, UNREAD_SECONDS) + RENEW_SECONDS
    if claim.idle_seconds > wait_seconds and not header.retention.is_background:
        return abandoned()
    return None


def _recovery_of(claimed: Claimed) -> Recovery:
    logged = (r for r in claimed.log.records[1:] if not r.startswith(b":"))
    events: list[Event] = list(map(records.decode, logged))
    return _without_events(claimed)._replace(events=events)


def _without_events(claimed: Claimed) -> Recovery:
    checkpoints = [jsonio.loads(entry, 2 * jsonio.MAX_DEPTH) for entry in claimed.checkpoints]
    return Recovery(claimed.claim.cause, (), checkpoints)


def _activity_from(header: Header, earlier: JsonObject) -> StreamActivity:
    """Make an orphan's activity from what is stored, for the time until its job has been built."""
    more = (earlier.get(name) for name in ("model", "agent", "chatId", "metadata"))
    labels = StreamLabels(header.owner.key_name, header.subject, *more)
    return StreamActivity(labels, earlier)
