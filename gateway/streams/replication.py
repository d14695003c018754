"""Replication: this process's part in a store that it shares with others, or with its next start.

A stream belongs to the process that runs its job. That process has the log in memory, and its
`Writer` copies it to the back end. When a client comes to another process, that one's `Follower`
reads the copy into a mirror, which is a log like any other.

These things stay true:

- A reader only ever reads a log in memory. While the back end is down, only the crossing between
  processes stops.
- The back end holds a prefix of the owner's log.
- A stream's id is in the back end before any client has it, or else the id says that it is not.
- A process's lease says that its streams in the back end are up to date. When the lease is gone,
  another process claims them.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple, cast

from gateway.model.errors import Code, ConfigError, GatewayError
from gateway.model.events import Ending
from gateway.storage.health import UnreachableError
from gateway.streams import records
from gateway.streams.backends.base import STOP, Backend, Claim, StoredStream
from gateway.streams.follower import Follower
from gateway.streams.local import LocalStreams
from gateway.streams.log import Log
from gateway.streams.writer import Copy, Writer
from gateway.telemetry.logs import ThrottledLogger, logger
from gateway.util.clock import Clock

TICK_SECONDS = 0.5

_SETTLING_SECONDS = 5
"""After an outage every lease and stream may be missing, until their owners write them again."""

_OWNERS_RETURN_SECONDS = 3
_HOLD_READERS_SECONDS = 10  # of an outage, before readers are sent to look for the owner
_CANCEL_AGAIN_SECONDS = 0.05
_UNSHARED_SECONDS = 600
_UNSHARED_ID = re.compile(r"-unshared-([0-9]{1,12})$")
_NOT_STORED = "this stream is not stored, so only the process that runs it can send its events"


class Claimed(NamedTuple):
    """All that the back end has of a stream that this process has claimed."""

    claim: Claim
    stored: StoredStream
    log: Log
    spec: bytes | None
    checkpoints: list[bytes]


class Replication:
    """Keeps this process's lease, and finds, stops and claims other processes' streams."""

    def __init__(
        self, backend: Backend, local: LocalStreams, on_fenced: Callable[[Copy], None], clock: Clock
    ) -> None:
        self.backend = backend
        self.writer = Writer(backend, on_fenced, clock)
        self.lease_renewed = asyncio.Event()
        self._health = backend.health
        self._follower = Follower(backend, local.memory_limiter, local.log)
        self._clock = clock
        self._throttled = ThrottledLogger()
        self._is_leaving = False
        self._may_own_unknown = False
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        with suppress(UnreachableError):
            await self.backend.connect()
            await self.backend.renew_lease()
            self.lease_renewed.set()
        follower = self._follower
        loops = self._keep_lease, self._maintain, self.writer.run, follower.read, follower.report
        self._tasks = [asyncio.create_task(keep_running(loop)) for loop in loops]

    async def leave(self) -> None:
        self._is_leaving = True  # a disconnected reader may come back here before the port closes
        await self.writer.write_all()
        self._follower.disconnect_readers()

    async def aclose(self) -> None:
        await cancel_all(self._tasks)
        await self.backend.aclose()

    def id_suffix(self) -> str:
        """Return the mark for the id of a stream that begins in an outage.

        Such a stream is not in the back end, where a missing one counts as expired. For an id with
        the mark, other replicas answer "try again" and not `not_found`.
        """
        is_unshared = not (self._health.is_up or self.backend.is_embedded)
        return f"-unshared-{int(self._clock.now())}" if is_unshared else ""

    async def look(self, stream_id: str) -> StoredStream | None:
        try:
            return await self.backend.look(stream_id)
        except UnreachableError:
            if self.backend.is_embedded:
                return None
            raise

    async def find(self, stream_id: str) -> Log | None:
        """Find another process's stream, or raise if it cannot be told just now."""
        mirror = self._follower.followed(stream_id)
        if mirror is None and (stored := await self.look(stream_id)):
            if not stored.header.has_records:
                return None if stored.has_ended else _without_records(stored)
            mirror = self._follower.mirror_of(stored)
        is_known = self.backend.is_embedded or (
            self._health.is_up and (mirror or await self._is_gone(stream_id))
        )
        if self._is_leaving or not is_known:
            raise UnreachableError
        return mirror

    async def resolve(self, digests: Sequence[str]) -> str | None:
        with suppress(UnreachableError):
            return await self.backend.resolve(digests)
        return None

    async def resolve_once_settled(self, digests: Sequence[str]) -> str | None:
        """Ask again if an outage has just ended, since a key's owner may not have noticed yet."""
        wait_seconds = _OWNERS_RETURN_SECONDS - self._health.steady_seconds
        if self.backend.is_embedded or not self._health.is_up or wait_seconds <= 0:
            return None
        await self._clock.sleep(wait_seconds)
        return await self.resolve(digests)

    async def ending_of(self, stream_id: str) -> bytes | None:
        stored = await self.backend.look(stream_id)
        if stored and stored.has_ended:
            for chunk in await self.backend.read(stream_id, stored.length - 1):
                return records.split(chunk.records)[-1]
        return None

    async def stop(self, stream_id: str) -> None:
        await self.backend.send({stream_id: STOP})

    async def claim(self, limit: int) -> list[Claimed]:
        """Become the owner of streams that have none, and load them."""
        if not self._health.is_up:
            return []
        is_settled = self._health.steady_seconds > _SETTLING_SECONDS
        running_here = self.writer.owned_ids if self._may_own_unknown else None
        was_unsure, self._may_own_unknown = self._may_own_unknown, True
        claims = await self.backend.claim(limit, running_here, trusts_leases=is_settled)
        # If we ran it in an earlier epoch and have yet to be fenced, it waits for the next claim.
        owned = self.writer.owned_ids
        loaded = await asyncio.gather(*(self._load(c) for c in claims if c.id not in owned))
        self._may_own_unknown = len(loaded) < len(claims) or (was_unsure and len(claims) == limit)
        return [claimed for claimed in loaded if claimed]

    async def _load(self, claim: Claim) -> Claimed | None:
        backend = self.backend
        stored, job, chunks = await asyncio.gather(
            backend.look(claim.id), backend.load_job(claim.id), backend.read(claim.id, 0)
        )
        if stored is None:
            return None
        log = stored.header.new_log(claim.epoch)
        while chunks:
            for chunk in chunks:
                log.extend(records.split(chunk.records)[log.count - chunk.end :])
            chunks = await backend.read(claim.id, log.count) if log.count < stored.length else []
        return Claimed(claim, stored, log, *job)

    async def _is_gone(self, stream_id: str) -> bool:
        """Whether a stream that the back end lacks is gone, and not about to be written anew."""
        unshared = _UNSHARED_ID.search(stream_id)
        if unshared and self._clock.now() < int(unshared[1]) + _UNSHARED_SECONDS:
            return False
        is_settled = self._health.steady_seconds > _SETTLING_SECONDS
        return is_settled and bool(await self.backend.keep([stream_id], []))

    async def _keep_lease(self) -> None:
        health = self._health
        while True:
            await self._clock.sleep(TICK_SECONDS)
            with suppress(UnreachableError):
                if not (health.is_up and await self.backend.renew_lease()):
                    await self._recover()
                self.lease_renewed.set()
                await self._follower.tick(is_settled=health.steady_seconds > _SETTLING_SECONDS)
            self.writer.tick()
            if health.steady_seconds > (
                _SETTLING_SECONDS if health.is_up else _HOLD_READERS_SECONDS
            ):
                self._follower.forget_silent_readers()
                if not health.is_up:
                    self._follower.disconnect_readers()

    async def _recover(self) -> None:
        if not self._health.is_up:
            try:
                await self.backend.connect()
            except ConfigError as error:  # it could not be told at the start
                self._throttled.log("store cannot be used", {"reason": str(error)})
                raise UnreachableError from None
        # The streams go first. A back end that is out of room fails here, and our lease must then
        # lapse: otherwise other processes' readers would wait for records that cannot be written.
        await self.writer.catch_up()
        await self.backend.renew_lease()
        self.backend.came_up()
        self.writer.check_all()

    async def _maintain(self) -> None:
        while True:
            await self._clock.sleep(TICK_SECONDS)
            with suppress(UnreachableError):
                await self.backend.maintain()


async def keep_running(loop: Callable[[], Awaitable[None]]) -> None:
    """Run one of the store's loops, and start it again if it fails."""
    while True:
        try:
            await loop()
        except Exception:  # noqa: BLE001 - one odd entry must not stop every stream from crossing
            logger.exception("internal error in the store")
            await asyncio.sleep(TICK_SECONDS)


async def cancel_all(tasks: Sequence[asyncio.Task[None]]) -> None:
    # On Python 3.11 the `wait_for` around each of redis-py's writes can swallow a cancellation.
    while running := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running, timeout=_CANCEL_AGAIN_SECONDS)


def _without_records(stored: StoredStream) -> Log:
    """Make a log by which such a stream can be stopped, and which says why it is empty."""
    log = stored.header.new_log()
    log.begin()
    log.end(failure_like(log.ending_if_lost, GatewayError(Code.NOT_FOUND, _NOT_STORED)))
    return log


def failure_like(ending: Ending, error: GatewayError) -> Ending:
    """Return a stream's stored failure, with the code and the message of `error`."""
    return cast(Ending, {**ending, **error.failure()})
