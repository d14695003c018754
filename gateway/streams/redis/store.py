"""The store for several replicas.

A stream belongs to the replica that runs its generation. That replica keeps the log in memory as
the memory store does, and its `Publisher` copies new records to Redis. When a client comes to
another replica, that one's `Follower` reads the copy into a mirror, which is a log like any other.
Stop, and news of which streams have readers, travel back through the owner's inbox. `layout.py`
lists the keys.

These things stay true:

- A reader only ever reads a local log. While Redis is away, only the crossing between replicas
  stops, and no reader on the owner waits for Redis.
- Redis holds a prefix of the owner's log. It takes a batch only if that follows directly on what it
  has, and answers with how much that is, so a repeated or lost write is mended by the next.
- A stream's id is in Redis before any client has it, or else the id says that it is not.
- A replica's lease says that its streams in Redis are up to date. When the lease is gone, a
  follower ends them in Redis with the failure that their owner left in their header, so that every
  replica gives the same ending.
"""

import asyncio
import re
import time
from collections.abc import Callable, Coroutine, Sequence
from typing import TYPE_CHECKING

from gateway.config.schema import StreamSettings
from gateway.storage.key_value import KeyValueStore
from gateway.storage.redis.connection import ANSWER_SECONDS, RedisConnection, unreachable
from gateway.storage.redis.key_value import RedisKeyValueStore
from gateway.storage.redis.keys import PREFIX, hashed_key, key
from gateway.streams.log import Log
from gateway.streams.memory_store import MemoryStore
from gateway.streams.redis.audience import RemoteAudience
from gateway.streams.redis.commands import Commands
from gateway.streams.redis.follower import SETTLING_SECONDS, Follower
from gateway.streams.redis.mirror import Mirror
from gateway.streams.redis.publisher import Publisher
from gateway.streams.store import LookupKey
from gateway.telemetry.logs import logger
from gateway.util.clock import SYSTEM_CLOCK
from gateway.util.timeouts import lag_tolerant_timeout

if TYPE_CHECKING:
    from limits.aio.storage import Storage

_TICK_SECONDS = 1
_OWNERS_RETURN_SECONDS = 3 * _TICK_SECONDS
_CANCEL_AGAIN_SECONDS = 0.05
_HOLD_READERS_SECONDS = 10  # of an outage, before readers are sent to look for the owner
_UNSHARED_SECONDS = 600
_UNSHARED_ID = re.compile(r"-unshared-([0-9]{1,12})$")


class RedisStore(MemoryStore):
    def __init__(self, settings: StreamSettings) -> None:
        super().__init__(settings)
        self._connection = connection = RedisConnection(settings.store)
        self.key_values = KeyValueStore(
            RedisKeyValueStore(connection, settings.max_shelved_bytes, lambda _: None, SYSTEM_CLOCK)
        )
        self.private_values = self.key_values
        self._for_requests = Commands(connection.redis, connection.replica)
        self._publisher = Publisher(connection)
        self._follower = Follower(
            connection, self.memory_limiter, settings.retention_seconds, self._on_message
        )
        self._audience = RemoteAudience(self._on_remote_audience)
        self._is_leaving = False
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def is_ready(self) -> bool:
        return self._connection.is_up

    async def start(self) -> None:
        with self._connection.watching_for_outage():
            await self._connection.renew_lease()
        loops = self._tick, self._publisher.run, self._follower.read, self._follower.report
        self._tasks = [asyncio.create_task(_keep_running(loop)) for loop in loops]

    def new_id(self) -> str:
        """A stream begun in an outage is not in Redis, where a missing stream counts as expired.

        So its id has a mark, for which other replicas answer "try again" and not `not_found`.
        """
        return super().new_id() + (
            "" if self._connection.is_up else f"-unshared-{int(time.time())}"
        )

    async def add(self, log: Log, names: Sequence[LookupKey], max_open: int | None) -> None:
        self._admit(log, names, max_open)
        await self._publisher.add(log, names, max_open)
        self._keep(log, names)

    async def find(self, stream_id: str) -> Log | None:
        if log := await super().find(stream_id):
            return log
        with self._connection.watching_for_outage():
            mirror = await self._follower.find(stream_id)
            if (
                self._connection.is_up
                and not self._is_leaving
                and (mirror or await self._is_gone(stream_id))
            ):
                return mirror
        raise unreachable()

    async def resolve(self, names: Sequence[str]) -> str | None:
        stream_id = await self._resolve_shared(names) or await super().resolve(names)
        # Just after Redis is back, a name may be missing only until its owner has noticed too.
        wait_seconds = _OWNERS_RETURN_SECONDS - self._connection.steady_seconds
        if stream_id is None and self._connection.is_up and wait_seconds > 0:
            await asyncio.sleep(wait_seconds)
            return await self._resolve_shared(names)
        return stream_id

    async def ending_of(self, log: Log) -> bytes | None:
        if not isinstance(log, Mirror):
            return await super().ending_of(log)
        with self._connection.watching_for_outage():
            return await self._follower.ending_of(log)
        raise unreachable()

    async def stop(self, log: Log) -> None:
        if not isinstance(log, Mirror):
            return await super().stop(log)
        with self._connection.watching_for_outage():
            return await self._for_requests.tell([(log.replica, {"stop": log.id})])
        raise unreachable()

    def shared_counters(self) -> "Storage":
        from limits.aio.storage import RedisStorage  # slow to import, and off by default

        return RedisStorage(
            "async+redis://",
            implementation="redispy",
            connection_pool=self._connection.redis.connection_pool,  # type: ignore[arg-type]
            key_prefix=f"{PREFIX}:rate",
            wrap_exceptions=True,
        )

    def shared_connection(self) -> RedisConnection:
        return self._connection

    async def leave(self) -> None:
        self._is_leaving = True  # a released reader may reconnect here before the port closes
        await self._publisher.flush()
        self._follower.release_readers()

    async def aclose(self) -> None:
        # On Python 3.11 the `wait_for` around each of redis-py's writes can swallow a cancellation.
        while running := [task for task in self._tasks if task.cancel()]:
            await asyncio.wait(running, timeout=_CANCEL_AGAIN_SECONDS)
        await super().aclose()
        await self._connection.disconnect()

    async def _resolve_shared(self, names: Sequence[str]) -> str | None:
        with self._connection.watching_for_outage():
            for stream_id in await self._connection.redis.mget(
                [hashed_key("name", n) for n in names]
            ):
                if isinstance(stream_id, bytes):
                    return stream_id.decode()
        return None

    async def _is_gone(self, stream_id: str) -> bool:
        """Whether a stream that is not in Redis is gone, and not about to be written anew."""
        unshared = _UNSHARED_ID.search(stream_id)
        if unshared and time.time() < int(unshared[1]) + _UNSHARED_SECONDS:
            return False
        settled = self._connection.steady_seconds > SETTLING_SECONDS
        return settled and bool(
            await self._connection.redis.exists(key("replica", self._connection.replica))
        )

    async def _tick(self) -> None:
        connection = self._connection
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            with connection.watching_for_outage():
                if not (connection.is_up and await connection.renew_lease()):
                    await self._recover()
                self._publisher.renew_quiet_streams()
                self._follower.report_again()
                async with lag_tolerant_timeout(ANSWER_SECONDS):
                    await self._follower.keep_streams_for_slow_readers()
                    await self._follower.end_lost_streams()
            if connection.steady_seconds > (
                SETTLING_SECONDS if connection.is_up else _HOLD_READERS_SECONDS
            ):
                self._audience.tick()
                if not connection.is_up:
                    self._follower.release_readers()

    async def _recover(self) -> None:
        if not self._connection.is_up:  # after a failover, old connections lead to the old primary
            await self._connection.disconnect()
            await self._connection.ping()
        # The streams go first. A Redis that is out of memory fails here, and our lease must then
        # lapse: otherwise other replicas' readers would wait for records that cannot be written.
        await self._publisher.catch_up()
        await self._connection.renew_lease()
        self._connection.came_up()
        self._publisher.check_all()

    def _on_message(self, fields: dict[bytes, bytes]) -> None:
        if b"reading" in fields:
            self._audience.hear(fields[b"from"].decode(), set(fields[b"reading"].decode().split()))
        elif log := self._logs.get(fields.get(b"stop", b"").decode()):
            log.on_stop()

    def _on_remote_audience(self, stream_id: str, is_read: bool) -> None:
        if log := self._logs.get(stream_id):
            log.set_read_elsewhere(is_read)
            self._publisher.notice(log)

    def _on_growth(self, log: Log, growth: int) -> None:
        self._publisher.notice(log)
        super()._on_growth(log, growth)

    def _forget(self, stream_id: str) -> None:
        self._publisher.forget(stream_id)
        super()._forget(stream_id)


async def _keep_running(loop: Callable[[], Coroutine[None, None, None]]) -> None:
    while True:
        try:
            await loop()
        except Exception:  # noqa: BLE001 - one odd entry must not stop every stream from crossing
            logger.exception("internal error in the Redis store")
            await asyncio.sleep(_TICK_SECONDS)
