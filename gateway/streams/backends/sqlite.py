"""The embedded back end: streams in an SQLite file, which the processes of one machine share.

`storage/sqlite/schema.py` has the tables. A lease is an empty file beside the database, which its
process keeps locked and touches. So a process that has died is known at once, from its lock, and
one that is only paused is known from the file's age.
"""

import asyncio
import os
import secrets
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from gateway.config.schema import StreamSettings
from gateway.model.limits import MIB
from gateway.storage.eviction import OnEviction
from gateway.storage.health import UnreachableError
from gateway.storage.sqlite.database import Database, evict, execute_with, scalar, transaction
from gateway.storage.sqlite.file_locks import may_be_locked, open_locked
from gateway.streams.backends.base import (
    KEPT_FOR_READERS_SECONDS,
    LEASE_SECONDS,
    MAX_RECORDS_A_BATCH,
    STOP,
    Batch,
    Chunk,
    Claim,
    DuplicateRequestError,
    Outcome,
    StoredStream,
    Update,
    too_many_open,
)
from gateway.streams.header import Header
from gateway.streams.listing import Listed, StreamQuery
from gateway.util import jsonio
from gateway.util.clock import Clock

_FOLLOW_POLL_SECONDS = 0.01
_INBOX_POLL_SECONDS = 0.1
_FLUSH_SECONDS = 5
_FLUSH_BYTES = 8 * MIB
_STALE_FILE_SECONDS = 7 * 86_400
_RECORDS_A_CHUNK = 500  # and at most one batch more
_RECORDS_A_READ = _RECORDS_A_CHUNK + MAX_RECORDS_A_BATCH

_APPEND = """
INSERT INTO journal SELECT number, column3, column4 FROM {rows}
CROSS JOIN streams ON id = column1 AND epoch = column2 AND final_count IS NULL
"""

_RENEW = """
UPDATE streams SET summary = column2, written_at = column3, expires_at = column4
FROM {rows} WHERE number = column1
"""

# `group_concat` joins rows in the order of its subquery.
_COMPACT = f"""
INSERT INTO chunks SELECT stream, max(count), CAST(group_concat(records, '') AS BLOB)
FROM (
    SELECT stream, count, records FROM journal CROSS JOIN streams ON number = stream
    ORDER BY stream, count
) GROUP BY stream, count / {_RECORDS_A_CHUNK}
"""

_READ = f"""
WITH wanted AS (
    SELECT number, streams.id, final_count, start.value AS start
    FROM json_each(?) AS start CROSS JOIN streams ON streams.id = start.key
), stored AS (
    SELECT wanted.*, count, records FROM wanted CROSS JOIN chunks
    ON stream = number AND count > start AND count <= start + {_RECORDS_A_READ}
    UNION ALL
    SELECT wanted.*, count, records FROM journal CROSS JOIN wanted
    ON stream = number AND count > start AND count <= start + {_RECORDS_A_READ}
)
SELECT id, max(count), max(count) IS final_count, CAST(group_concat(records, '') AS BLOB)
FROM (SELECT * FROM stored ORDER BY number, count) GROUP BY number
"""

_LOOK = """
SELECT header, coalesce(
    final_count,
    (SELECT count FROM journal WHERE stream = number ORDER BY rowid DESC LIMIT 1),
    (SELECT max(count) FROM chunks WHERE stream = number),
    0
), final_count IS NOT NULL, is_stopped, summary FROM streams WHERE id = ? AND expires_at > ?
"""

_NAME = """
INSERT INTO lookup_keys VALUES (?, ?, ?) ON CONFLICT (name)
DO UPDATE SET stream = excluded.stream, started_at = excluded.started_at
WHERE excluded.started_at >= started_at
"""

_RESOLVE = """
SELECT id FROM lookup_keys CROSS JOIN streams ON number = stream WHERE name = ? AND expires_at > ?
"""

_INBOX = """
SELECT inbox.rowid, id, message FROM inbox CROSS JOIN streams ON number = stream
WHERE replica = ? ORDER BY inbox.rowid
"""

_AMONG = "id IN (SELECT value FROM json_each(?))"
_RUNNING = "final_count IS NULL"


class SqliteBackend:
    """The `Backend` that needs no set-up."""

    is_embedded = True
    write_interval_seconds = 0.008

    def __init__(
        self, database: Database, settings: StreamSettings, on_eviction: OnEviction, clock: Clock
    ) -> None:
        self.replica = secrets.token_hex(9)
        self.health = self._database = database
        self._settings = settings
        self._on_eviction = on_eviction
        self._clock = clock
        self._folder = Path(f"{database.path}-leases")
        self._lease: int | None = None
        self._flushed_at = clock.monotonic()
        self._may_have_more = False
        self._woken = asyncio.Event()

    async def connect(self) -> None:
        await self._database.connect()
        with self._database.raising_outage():
            await asyncio.to_thread(self._take_lease)

    def came_up(self) -> None:
        self._database.came_up()

    async def renew_lease(self) -> bool:
        with self._database.raising_outage():
            return await asyncio.to_thread(self._touch_lease)

    async def maintain(self) -> None:
        # Tokens wait while the journal is compacted or the file is flushed, so each does little.
        await self._database.sweep()
        await self._database.write(_compact)
        if is_due := (now := self._clock.monotonic()) >= self._flushed_at + _FLUSH_SECONDS:
            self._flushed_at = now
        await self._database.flush(over_bytes=0 if is_due else _FLUSH_BYTES)

    async def aclose(self) -> None:
        await self._database.aclose()
        self._drop_lease()

    async def create(self, start: Batch, spec: bytes | None) -> None:
        is_small = len(spec or b"") < jsonio.LARGE_BYTES
        await self._database.write(self._create, start, spec, urgent=is_small)

    async def append(self, batches: Sequence[Batch]) -> list[Outcome]:
        outcomes, evicted = await self._database.write_regardless(
            self._append, batches, urgent=True
        )
        for key_name in evicted:
            self._on_eviction(key_name)
        return outcomes

    async def sync(self) -> None:
        await self._database.sync()

    async def forbid_takeover(self, stream_id: str, epoch: int) -> bool:
        # An empty file needs no room on a full disk. We make it and then read the epoch, while a
        # successor raises the epoch and then looks for it, so one of us sees the other.
        try:
            await asyncio.to_thread(self._prohibition(stream_id).touch, 0o600)
        except OSError:
            return False
        with suppress(UnreachableError):  # nobody can claim a stream in a file that is unreadable
            sql = "SELECT epoch FROM streams WHERE id = ?"
            return await self._database.read(scalar, sql, stream_id) in (epoch, None)
        return True

    async def delete(self, stream_ids: Sequence[str]) -> None:
        sql = f"DELETE FROM streams WHERE {_AMONG} AND replica = ?"
        await self._database.write_regardless(scalar, sql, _json(stream_ids), self.replica)

    async def claim(
        self, limit: int, running_here: Collection[str] | None, *, trusts_leases: bool
    ) -> list[Claim]:
        owners = await self._database.read(self._lost_owners)
        owners = [owner for owner in owners if trusts_leases or not owner]
        owners += [] if running_here is None else [self.replica]
        if not owners:
            return []
        return await self._database.write(self._claim, limit, owners, running_here or ())

    async def load_job(self, stream_id: str) -> tuple[bytes | None, list[bytes]]:
        return await self._database.read(self._load_job, stream_id)

    async def look(self, stream_id: str) -> StoredStream | None:
        rows = await self._database.read(_rows, _LOOK, stream_id, self._clock.now())
        for header, length, has_ended, is_stopped, summary in rows:
            flags = bool(has_ended), bool(is_stopped)
            return StoredStream(Header.decode(stream_id, header), length, *flags, summary)
        return None

    async def resolve(self, digests: Sequence[str]) -> str | None:
        return await self._database.read(self._resolve, digests)

    async def read(self, stream_id: str, start: int) -> list[Chunk]:
        return (await self._database.read(_read, {stream_id: start})).get(stream_id, [])

    async def follow(
        self, starts: Mapping[str, int], wait_seconds: float
    ) -> tuple[dict[str, list[Chunk]], list[tuple[str, str]]]:
        # SQLite cannot tell one process of another's write, so this polls.
        if not self._may_have_more:
            poll_seconds = _FOLLOW_POLL_SECONDS if starts else _INBOX_POLL_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(min(wait_seconds, poll_seconds)):
                    await self._woken.wait()
        was_woken = self._woken.is_set()
        self._woken.clear()
        chunks, inbox = await self._database.read(self._poll, starts)
        self._may_have_more = was_woken or any(
            found[-1].end - starts[stream_id] >= _RECORDS_A_CHUNK
            for stream_id, found in chunks.items()
        )
        if inbox and self._database.is_up:
            sql = "DELETE FROM inbox WHERE rowid IN (SELECT value FROM json_each(?))"
            await self._database.write(scalar, sql, _json([row[0] for row in inbox]))
        return chunks, [(stream_id, message) for _, stream_id, message in inbox]

    async def send(self, messages: Mapping[str, str]) -> None:
        self._woken.set()
        if messages:
            await self._database.write(_send, messages)

    async def keep(self, stream_ids: Sequence[str], slow_ids: Sequence[str]) -> list[str]:
        if slow_ids:
            sql = f"UPDATE streams SET expires_at = max(expires_at, ?) WHERE {_AMONG}"
            until = self._clock.now() + KEPT_FOR_READERS_SECONDS
            await self._database.write(scalar, sql, until, _json(slow_ids))
        sql = "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT id FROM streams)"
        return [gone for (gone,) in await self._database.read(_rows, sql, _json(stream_ids))]

    async def list_streams(self, query: StreamQuery) -> list[Listed]:
        filters = {"key_name": query.key, "subject": query.subject, "model": query.model}
        filters = {column: value for column, value in filters.items() if value is not None}
        conditions = ["cursor < ?", "+expires_at > ?", *(f"{column} = ?" for column in filters)]
        if query.state:
            conditions.append(_RUNNING if query.state == "running" else f"NOT {_RUNNING}")
        index = "running_by_replica" if query.state == "running" else "streams_in_order"
        sql = f"""
            SELECT cursor, NOT {_RUNNING}, summary FROM streams INDEXED BY {index}
            WHERE {" AND ".join(conditions)} ORDER BY cursor DESC LIMIT ?
        """
        parameters = query.before, self._clock.now(), *filters.values(), query.limit
        return [Listed(*row) for row in await self._database.read(_rows, sql, *parameters)]

    # The rest runs in other threads.

    def _take_lease(self) -> None:
        """Make our lease's file, and remove what processes left behind long ago."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < self._clock.now() - _STALE_FILE_SECONDS:
                    path.unlink()
        if not (self._folder / self.replica).exists():
            self._drop_lease()
            self._lease = open_locked(self._folder / self.replica)

    def _touch_lease(self) -> bool:
        path, now = self._folder / self.replica, self._clock.now()
        had_lease = path.stat().st_mtime > now - LEASE_SECONDS
        os.utime(path, (now, now))
        return had_lease

    def _drop_lease(self) -> None:
        if self._lease is not None:
            os.close(self._lease)
            self._lease = None
            with suppress(OSError):
                (self._folder / self.replica).unlink()

    def _has_lease(self, replica: str) -> bool:
        path = self._folder / replica
        with suppress(FileNotFoundError):
            is_fresh = path.stat().st_mtime > self._clock.now() - LEASE_SECONDS
            return bool(replica) and is_fresh and may_be_locked(path)
        return False

    def _prohibition(self, stream_id: str) -> Path:
        return self._folder / f"{stream_id}.no-takeover"

    def _create(self, db: Connection, start: Batch, spec: bytes | None) -> None:
        header = start.header
        assert start.update
        with transaction(db):
            if self._resolve(db, [key.text for key in header.lookup_keys if key.is_unique]):
                raise DuplicateRequestError
            sql = f"SELECT count(*) FROM streams WHERE user = ? AND {_RUNNING}"
            if header.max_open and scalar(db, sql, header.owner.caller_id) >= header.max_open:
                raise too_many_open(header.max_open)
            number = self._insert(db, start, start.update)
            _add_to_journal(db, [start])
            if spec:
                db.execute("INSERT INTO specs VALUES (?, ?)", (number, spec))

    def _insert(self, db: Connection, batch: Batch, update: Update) -> int | None:
        header, now = batch.header, self._clock.now()
        row = {
            "id": header.id,
            "epoch": batch.epoch,
            "replica": self.replica,
            "written_at": now,
            "expires_at": now + update.ttl_seconds,
            "key_name": header.owner.key_name,
            "user": header.owner.caller_id,
            "cursor": header.cursor,
            "subject": header.subject,
            "model": header.model,
            "header": header.encode(),
            "summary": update.summary,
        }
        sql = f"INSERT INTO streams ({', '.join(row)}) SELECT * FROM {{rows}}"
        number = execute_with(db, sql, [tuple(row.values())]).lastrowid
        for key in header.lookup_keys if header.has_records else ():
            db.execute(_NAME, (key.text, number, header.started_at))
        return number

    def _append(self, db: Connection, batches: Sequence[Batch]) -> tuple[list[Outcome], list[str]]:
        updates = [(batch, batch.update) for batch in batches if batch.update]
        with transaction(db) if updates else nullcontext():
            for batch, update in updates:
                if update.creates:
                    self._insert_anew(db, batch, update)
            # If every batch of records was taken, only the other batches need to be looked up.
            are_taken = _add_to_journal(db, batches) == sum(bool(b.records) for b in batches)
            to_check = [b for b in batches if b.update or not (are_taken and b.records)]
            sql = f"SELECT id, number, epoch, final_count FROM streams WHERE {_AMONG}"
            found = _rows(db, sql, _json([b.header.id for b in to_check])) if to_check else ()
            rows = {row[0]: row[1:] for row in found}
            outcomes = {b.header.id: _outcome(b, rows.get(b.header.id)) for b in to_check}
            accepted = [
                (rows[batch.header.id][0], batch, update)
                for batch, update in updates
                if isinstance(outcomes[batch.header.id], int)
            ]
            evicted = self._update(db, accepted) if accepted else []
        outcomes |= {batch.header.id: "ended" for _, batch, update in accepted if update.ends}
        return [outcomes.get(batch.header.id, batch.end) for batch in batches], evicted

    def _insert_anew(self, db: Connection, batch: Batch, update: Update) -> None:
        """Write the row of a stream that began in an outage, or that a damaged file has lost."""
        stream_id = batch.header.id
        db.execute("DELETE FROM streams WHERE id = ? AND epoch = ?", (stream_id, batch.epoch))
        if not scalar(db, "SELECT 1 FROM streams WHERE id = ?", stream_id):
            self._insert(db, batch, update)

    def _update(self, db: Connection, updates: list[tuple[int, Batch, Update]]) -> list[str]:
        now, evicted = self._clock.now(), []
        execute_with(db, _RENEW, [(n, u.summary, now, now + u.ttl_seconds) for n, _, u in updates])
        for number, batch, update in updates:
            for checkpoint in update.checkpoints:
                db.execute("REPLACE INTO checkpoints VALUES (?, ?, ?)", (number, *checkpoint))
            if update.hands_over:
                db.execute("UPDATE streams SET replica = '' WHERE number = ?", [number])
            if update.ends:
                evicted += self._end(db, number, batch, update.size)
        return evicted

    def _end(self, db: Connection, number: int, batch: Batch, size: int) -> list[str]:
        pool, max_bytes = "streams", self._settings.max_retained_bytes
        if batch.header.retention.is_background:
            pool, max_bytes = "background", self._settings.max_background_bytes
        sql = "UPDATE streams SET final_count = ?, pool = ?, size = ? WHERE number = ?"
        db.execute(sql, (batch.end, pool, size, number))
        db.execute("DELETE FROM specs WHERE stream = ?", [number])
        db.execute("DELETE FROM checkpoints WHERE stream = ?", [number])
        return evict(db, "streams", pool, max_bytes, self._clock.now())

    def _lost_owners(self, db: Connection) -> list[str]:
        sql = f"SELECT DISTINCT replica FROM streams WHERE {_RUNNING} AND replica != ?"
        return [owner for (owner,) in _rows(db, sql, self.replica) if not self._has_lease(owner)]

    def _claim(
        self, db: Connection, limit: int, owners: list[str], running_here: Collection[str]
    ) -> list[Claim]:
        now = self._clock.now()
        with transaction(db):
            sql = f"""
                SELECT id, epoch + 1, crashes + (replica != ''), replica = '', ? - written_at
                FROM streams WHERE {_RUNNING} AND replica IN (SELECT value FROM json_each(?))
                AND NOT (replica = ? AND {_AMONG}) LIMIT ?
            """
            parameters = now, _json(owners), self.replica, _json(list(running_here)), limit
            claims = [Claim(*row) for row in _rows(db, sql, *parameters)]
            sql = "UPDATE streams SET replica = ?, epoch = ?, crashes = ? WHERE id = ?"
            db.executemany(sql, [(self.replica, c.epoch, c.crashes, c.id) for c in claims])
        return claims

    def _load_job(self, db: Connection, stream_id: str) -> tuple[bytes | None, list[bytes]]:
        if self._prohibition(stream_id).exists():
            return None, []
        of_stream = "stream = (SELECT number FROM streams WHERE id = ?)"
        spec = scalar(db, f"SELECT spec FROM specs WHERE {of_stream}", stream_id)
        sql = f"SELECT entry FROM checkpoints WHERE {of_stream} ORDER BY number"
        return spec, [entry for (entry,) in _rows(db, sql, stream_id)]

    def _resolve(self, db: Connection, digests: Sequence[str]) -> str | None:
        found = (scalar(db, _RESOLVE, name, self._clock.now()) for name in digests)
        return next(filter(None, found), None)

    def _poll(
        self, db: Connection, starts: Mapping[str, int]
    ) -> tuple[dict[str, list[Chunk]], list[tuple[int, str, str]]]:
        return _read(db, starts) if starts else {}, _rows(db, _INBOX, self.replica)


def _add_to_journal(db: Connection, batches: Sequence[Batch]) -> int:
    rows = [(b.header.id, b.epoch, b.end, b"".join(b.records)) for b in batches if b.records]
    return execute_with(db, _APPEND, rows).rowcount if rows else 0


def _outcome(batch: Batch, row: tuple[int, int, int | None] | None) -> Outcome:
    if row is None:
        return "missing"
    _, epoch, final_count = row
    if epoch != batch.epoch:
        return "fenced"
    return batch.end if final_count is None else "ended"


def _compact(db: Connection) -> None:
    if scalar(db, "SELECT 1 FROM journal LIMIT 1"):
        with transaction(db):
            db.execute(_COMPACT)
            db.execute("DELETE FROM journal")


def _read(db: Connection, starts: Mapping[str, int]) -> dict[str, list[Chunk]]:
    rows = _rows(db, _READ, _json(starts))
    return {stream_id: [Chunk(end, bool(ends), data)] for stream_id, end, ends, data in rows}


def _send(db: Connection, messages: Mapping[str, str]) -> None:
    with transaction(db):
        if stopped := [stream_id for stream_id, message in messages.items() if message == STOP]:
            db.execute(f"UPDATE streams SET is_stopped = 1 WHERE {_AMONG}", [_json(stopped)])
        sql = f"""
            INSERT INTO inbox SELECT number, sent.value
            FROM json_each(?) AS sent CROSS JOIN streams ON streams.id = sent.key AND {_RUNNING}
        """
        db.execute(sql, [_json(messages)])


def _rows(db: Connection, sql: str, *parameters: object) -> list[Any]:
    return db.execute(sql, parameters).fetchall()


def _json(value: object) -> str:
    return jsonio.dumps(value).decode()
