"""The store: everything that the gateway keeps, in memory and in whichever back end is configured.

With `store = "memory"` there is no back end, and a stream lives and dies with its process.
"""

import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Literal

from gateway.config.schema import StreamSettings
from gateway.model.request_counter import RequestCounter
from gateway.storage.health import UnreachableError
from gateway.storage.key_value import KeyValueStore, MemoryKeyValueStore
from gateway.storage.sqlite.database import Database
from gateway.storage.sqlite.key_value import SqliteKeyValueStore
from gateway.storage.sqlite.request_counter import SqliteRequestCounter
from gateway.streams.backends.base import Backend
from gateway.streams.backends.sqlite import SqliteBackend
from gateway.streams.header import Header
from gateway.streams.listing import Listed, StreamQuery
from gateway.streams.local import LocalStream, LocalStreams
from gateway.streams.log import Log
from gateway.streams.replication import Claimed, Replication
from gateway.streams.writer import Copy
from gateway.telemetry.activity import StreamActivity
from gateway.telemetry.logs import ThrottledLogger
from gateway.telemetry.observer import Observer
from gateway.util.clock import SYSTEM_CLOCK, Clock
from gateway.util.digests import digest
from gateway.util.jsonio import JsonObject

if TYPE_CHECKING:
    from gateway.storage.redis.connection import RedisConnection

Persistence = Literal["durable", "transient", "private"]
"""What the embedded store keeps of a stream.

It keeps all of a durable one. No client can come back for a transient one, so it keeps only its
line in the list of streams. For a private one, that line also lacks the caller's metadata.
"""


class Store:
    """Streams, values and counts of requests, for one process."""

    def __init__(
        self, settings: StreamSettings, observer: Observer, clock: Clock = SYSTEM_CLOCK
    ) -> None:
        self.clock = clock
        self._observer = observer
        self._throttled = ThrottledLogger()
        self._local = LocalStreams(settings, self._on_removal, clock)
        self.memory_limiter = self._local.memory_limiter
        self._counter: RequestCounter | None = None
        self._connection: RedisConnection | None = None
        value_terms = settings.max_shelved_bytes, partial(self._on_eviction, "value"), clock
        values: KeyValueStore = MemoryKeyValueStore(*value_terms)
        private_values = values
        backend: Backend | None = None
        if settings.sqlite_path:
            database = Database(settings.sqlite_path, clock)
            backend = SqliteBackend(database, settings, partial(self._on_eviction, "stream"), clock)
            values = SqliteKeyValueStore(database, *value_terms)
            self._counter = SqliteRequestCounter(database, clock)
        elif settings.redis_url:
            from gateway.storage.redis import connection as redis  # the `redis` extra
            from gateway.storage.redis.key_value import RedisKeyValueStore
            from gateway.storage.redis.request_counter import RedisRequestCounter
            from gateway.streams.backends.redis import RedisBackend

            self._connection = connection = redis.RedisConnection(settings.redis_url, clock)
            backend = RedisBackend(connection, clock)
            values = private_values = RedisKeyValueStore(connection, *value_terms)
            self._counter = RedisRequestCounter(connection, clock)
        self.key_values = values
        self.private_values = private_values
        """For values that must not reach the embedded store's file."""
        self._shared = (
            Replication(backend, self._local, self._on_fenced, clock) if backend else None
        )

    # The process.

    @property
    def is_up(self) -> bool:
        """Whether the back end works, if there is one."""
        return self._shared is None or self._shared.backend.health.is_up

    @property
    def is_ready(self) -> bool:
        """Whether to take requests. Without its file the gateway still answers, from memory."""
        return self._connection is None or self._connection.is_up

    @property
    def keeps_requests(self) -> bool:
        """Whether a stream's spec could reach a successor."""
        return self._shared is not None

    @property
    def has_readers(self) -> bool:
        """Whether any of this process's own streams is being read here."""
        return self._local.has_readers

    def shared_counters(self) -> RequestCounter | None:
        """Return where processes count requests together, if anywhere."""
        return self._counter

    def shared_connection(self) -> "RedisConnection | None":
        """Return the connections to the Redis that replicas share, if there is one."""
        return self._connection

    async def start(self) -> None:
        if self._shared:
            await self._shared.start()

    async def leave(self) -> None:
        """Write what is left and disconnect others' readers, since the process is about to exit."""
        if self._shared:
            await self._shared.leave()

    async def aclose(self) -> None:
        self._local.close()
        if self._shared:
            await self._shared.aclose()

    # Any process's streams.

    async def find(self, stream_id: str) -> Log | None:
        """Find a stream, or raise `unavailable` if it cannot be told just now."""
        if (log := self._local.log(stream_id)) or self._shared is None:
            return log
        return await self._shared.find(stream_id)

    async def resolve(self, lookup_keys: Sequence[str]) -> str | None:
        """Return the id of the latest stream with the first of these keys that any has."""
        digests = list(map(digest, lookup_keys))
        if (shared := self._shared) is None:
            return self._local.resolve(digests)
        # One that only this process has is either not to be stored, or newer than an outage.
        own = self._local.resolve(digests)
        if own and (copy := self._copy(own)) and not copy.is_stored:
            return own
        return await shared.resolve(digests) or own or await shared.resolve_once_settled(digests)

    async def ending_of(self, log: Log) -> bytes | None:
        """Return a stream's last record if it has ended, without reading the others."""
        if self._shared and log is not self._local.log(log.id):
            return await self._shared.ending_of(log.id)
        return log.records[-1] if log.ended and not log.withheld else None

    async def stop(self, log: Log) -> None:
        """Stop a stream's job, wherever that runs and whoever takes it over."""
        copy = self._copy(log.id)
        if own := self._local.log(log.id):
            own.stop()
        if self._shared and not own:
            await self._shared.stop(log.id)
        elif self._shared and copy and copy.can_move and not copy.is_whole:
            with suppress(UnreachableError):
                await self._shared.stop(log.id)

    async def list(self, query: StreamQuery) -> tuple[list[JsonObject], str | None]:
        """Return a page of summaries without their timelines, and the next page's cursor."""
        wider = query._replace(limit=query.limit + 1)
        if self._shared and (self.is_up or not self.is_ready):
            listed = await self._shared.backend.list_streams(wider)
        else:
            listed = self._local.list_streams(wider)
        page = [self._freshest(line).as_json() for line in listed[: query.limit]]
        for summary in page:
            del summary["timeline"]
        return page, listed[-2].cursor if len(listed) > query.limit else None

    async def summary(self, stream_id: str) -> JsonObject | None:
        """Return one stream's summary, with its timeline."""
        if stream := self._local.get(stream_id):
            return stream.listed().as_json()
        stored = await self._shared.look(stream_id) if self._shared else None
        if stored and stored.summary:
            return Listed(stored.header.cursor, stored.has_ended, stored.summary).as_json()
        return None

    # This process's own streams.

    def new_id(self) -> str:
        return f"s_{secrets.token_urlsafe(16)}{self._shared.id_suffix() if self._shared else ''}"

    async def add(
        self, stream: LocalStream, spec: bytes | None = None, persistence: Persistence = "durable"
    ) -> None:
        """Keep a new stream, unless a unique key of it is taken or its caller is at the limit."""
        self._local.check(stream.header)
        if shared := self._shared:
            if shared.backend.is_embedded and persistence != "durable":
                stream.header, spec = stream.header._replace(has_records=False), None
            is_private = shared.backend.is_embedded and persistence == "private"
            await shared.writer.create(stream, spec, is_private=is_private)
            self._check_again(stream.header, shared)
        self._keep(stream)

    async def claim(self, limit: int) -> Sequence[Claimed]:
        """Become the owner of up to `limit` streams that have none. Each must then be adopted."""
        assert self._shared
        return await self._shared.claim(limit)

    async def lease_renewed(self) -> None:
        """Wait until this process has next renewed its lease."""
        assert self._shared
        await self._shared.lease_renewed.wait()
        self._shared.lease_renewed.clear()

    async def adopt(self, claimed: Claimed, activity: StreamActivity) -> LocalStream:
        """Make a claimed stream one of this process's own."""
        assert self._shared
        log = claimed.log
        stream = LocalStream(claimed.stored.header, log, activity)
        copy = Copy(stream, claimed.spec is not None, len(claimed.checkpoints))
        copy.sent, copy.needs_update = log.count, True
        self._shared.writer.add(copy)
        self._keep(stream)
        # A Stop that came while the stream was being loaded found no log here.
        with suppress(UnreachableError):
            log.is_stopped |= (await self._shared.look(log.id) or claimed.stored).is_stopped
        return stream

    def owns(self, stream: LocalStream) -> bool:
        return self._local.get(stream.log.id) is stream

    def can_move(self, log: Log) -> bool:
        """Whether another process could go on with this stream."""
        copy = self._copy(log.id)
        return copy is not None and copy.can_move and self.is_up

    def checkpoint(self, log: Log, entry: JsonObject) -> None:
        if self._shared and (copy := self._copy(log.id)):
            self._shared.writer.checkpoint(copy, entry)

    async def flush(self, log: Log) -> None:
        if self._shared and (copy := self._copy(log.id)):
            await self._shared.writer.flush(copy)

    def finish(self, stream: LocalStream, on_done: Callable[[bool], None]) -> None:
        """Store a stream's ending or, if it has none, hand the stream over.

        `on_done` is then called, before any reader runs again, and told whether the ending stands.
        """

        def on_settled() -> None:
            is_ours = self.owns(stream)
            if is_ours and stream.log.ended:
                self._local.retain(stream)
            elif is_ours:
                self._give_up(stream)
            on_done(is_ours and stream.log.ended)

        copy = self._copy(stream.log.id)
        if self._shared and copy and copy.stream is stream:
            self._shared.writer.settle(copy, on_settled, hand_over=not stream.log.ended)
        else:
            on_settled()

    def _check_again(self, header: Header, shared: Replication) -> None:
        """Repeat the local check for a stream that the back end could not check for us."""
        copy = shared.writer.get(header.id)
        if copy and not copy.is_stored:
            try:
                self._local.check(header)
            except Exception:
                shared.writer.forget(copy, delete=True)
                raise

    def _keep(self, stream: LocalStream) -> None:
        self._local.add(stream)
        stream.log.on_growth = self._on_growth

    def _copy(self, stream_id: str) -> Copy | None:
        return self._shared.writer.get(stream_id) if self._shared else None

    def _freshest(self, line: Listed) -> Listed:
        stream = self._local.get(line.id)
        return stream.listed() if stream and stream.log.ended == line.has_ended else line

    def _on_growth(self, log: Log, growth: int) -> None:
        if self._shared:
            self._shared.writer.notice(log.id)
        self.memory_limiter.change(growth)

    def _give_up(self, stream: LocalStream) -> None:
        """Forget a stream that another process has, or will have, and send its readers there."""
        if self._shared and (copy := self._copy(stream.log.id)):
            self._shared.writer.forget(copy)
        self._local.remove(stream)
        stream.log.on_growth = lambda *_: None
        stream.log.disconnect_readers()

    def _on_fenced(self, copy: Copy) -> None:
        self._give_up(copy.stream)
        copy.stream.log.on_taken()
        if copy.on_settled:
            copy.on_settled()

    def _on_removal(self, stream: LocalStream, is_evicted: bool) -> None:
        is_kept = False
        if self._shared and (copy := self._copy(stream.log.id)):
            # In Redis a background stream would stay for a day, outside any replica's limit. And
            # one whose ending will now never be written would be taken over.
            is_unbounded = self._connection is not None and stream.log.retention.is_background
            self._shared.writer.forget(copy, delete=is_unbounded or not copy.is_whole)
            is_kept = copy.is_whole and stream.header.has_records and not is_unbounded
        if is_evicted and not is_kept:
            self._on_eviction("stream", stream.log.owner.key_name)

    def _on_eviction(self, kind: Literal["stream", "value"], key_name: str) -> None:
        self._observer.evicted(kind, 1)
        self._throttled.log("evicted before its time", {"kind": kind, "key": key_name})
