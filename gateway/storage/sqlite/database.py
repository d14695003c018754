"""The embedded store's file: opening it, running statements off the loop, and its upkeep.

Three threads each have a connection, so that a write never waits for a long read or for the disk.
One writes, one reads, and one copies SQLite's write-ahead log into the file. A commit survives the
death of the process at once, and a loss of power from the next such copy or `sync`.

A failure takes the store down, and the gateway goes on from memory until `connect` succeeds again.
"""

import asyncio
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from sqlite3 import Connection
from typing import Any, TypeVar

from gateway.storage.health import Health, UnreachableError
from gateway.storage.sqlite.file_locks import folder_locked
from gateway.storage.sqlite.schema import EXPIRING_TABLES, SCHEMA, VERSION
from gateway.telemetry.logs import logger
from gateway.util.clock import Clock

_T = TypeVar("_T")

_BUSY_SECONDS = 5
_FLUSH_BUSY_SECONDS = 0.1  # writers wait for as long as a flush waits for readers
_SHORTEST_BLOCK_SECONDS, _LONGEST_BLOCK_SECONDS = 0.005, 0.15
_EXPIRED_ROWS_A_SWEEP = 500
_TRIAL_BYTES = 256 * 1024
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_WHILE_DOWN = (
    "answers go on from memory, but streams, stored responses and approvals "
    "will not outlive this process or reach another worker"
)


class Database(Health):
    """One process's connections to the file."""

    def __init__(self, path: Path, clock: Clock) -> None:
        super().__init__(clock)
        self.path = path
        self.has_opened = False
        self._wal = Path(f"{path}-wal")
        self._inode: int | None = None
        self._is_damaged = False
        self._writer = _Thread(path, _BUSY_SECONDS)
        self._reader = _Thread(path, _BUSY_SECONDS)
        self._flusher = _Thread(path, _FLUSH_BUSY_SECONDS)

    async def connect(self) -> None:
        """Open the file, make it if need be, and check that it takes a write."""
        await self.disconnect()
        with self.raising_outage():
            await asyncio.to_thread(self._prepare)
        self.has_opened = True

    def came_up(self) -> None:
        if not self.is_up:
            logger.info("store is back", path=str(self.path))
        self.set_up(is_up=True)

    async def read(self, work: Callable[..., _T], *arguments: object) -> _T:
        """Run `work(connection, *arguments)`. It is tried even while writes fail."""
        with self.raising_outage():
            return await self._reader.run(work, *arguments)

    async def write(self, work: Callable[..., _T], *arguments: object, urgent: bool = False) -> _T:
        """Run `work(connection, *arguments)` for a request, which fails at once in an outage."""

        def unless_down(db: Connection) -> _T:
            if not self.is_up:  # it went down while this was waiting for its turn
                raise UnreachableError
            return work(db, *arguments)

        if not self.is_up:
            raise UnreachableError
        return await self.write_regardless(unless_down, urgent=urgent)

    async def write_regardless(
        self, work: Callable[..., _T], *arguments: object, urgent: bool = False
    ) -> _T:
        """Write even in an outage. The loop is blocked for a moment for an `urgent` write."""
        run = self._writer.run_urgently if urgent else self._writer.run
        with self.raising_outage():
            return await run(work, *arguments)

    async def sweep(self) -> None:
        """Delete what has expired, and notice if the file has been removed or replaced."""
        await self.write(self._sweep)

    async def sync(self) -> None:
        """Wait until the commits so far are on the disk, without holding up later ones."""
        with self.raising_outage():
            await self._flusher.run(self._sync)

    async def flush(self, over_bytes: int = 0) -> None:
        """Move a write-ahead log of over this size into the file, which erases deleted rows."""
        with self.raising_outage():
            await self._flusher.run(self._flush, over_bytes)

    async def disconnect(self) -> None:
        for thread in self._reader, self._flusher, self._writer:
            await thread.disconnect()

    async def aclose(self) -> None:
        await self.disconnect()
        for thread in self._reader, self._flusher, self._writer:
            thread.stop()

    @contextmanager
    def raising_outage(self) -> Iterator[None]:
        """Turn a failure of the file into `UnreachableError`, and take the store down."""
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise  # these are our own mistakes
        except (sqlite3.DatabaseError, OSError) as error:
            self._is_damaged |= _shows_damage(error)
            if self.is_up:
                self.set_up(is_up=False)
                details = {"path": str(self.path), "reason": str(error), "effect": _WHILE_DOWN}
                logger.warning("store cannot be written", **details)
            raise UnreachableError from None

    def _prepare(self) -> None:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with folder_locked(self.path.parent):  # workers start together
            if self._is_damaged and self._inode == _inode_of(self.path):
                self._set_aside()
            try:
                self._create()
            except sqlite3.DatabaseError as error:
                if not _shows_damage(error):
                    raise
                self._set_aside()
                self._create()
            self._inode, self._is_damaged = _inode_of(self.path), False

    def _create(self) -> None:
        # SQLite gives its other files the permissions of this one. Only a new file is opened here,
        # since closing one would drop the locks that this process's connections hold on it.
        with suppress(FileExistsError):
            self.path.touch(mode=0o600, exist_ok=False)
        with closing(_connect(self.path, _BUSY_SECONDS)) as db:
            if (version := scalar(db, "PRAGMA user_version")) > VERSION:
                raise sqlite3.OperationalError("a later release of the gateway wrote this file")
            if not version:
                db.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA synchronous = OFF")
                db.executescript(f"BEGIN IMMEDIATE; {SCHEMA} COMMIT; PRAGMA journal_mode = WAL")
            if not self.is_up:  # a small write may fit on a disk that is still as good as full
                trial = f"INSERT INTO journal VALUES (0, 0, zeroblob({_TRIAL_BYTES}))"
                db.executescript(f"{trial}; DELETE FROM journal WHERE stream = 0")
                db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _set_aside(self) -> None:
        kept = self.path.replace(f"{self.path}.damaged")
        for suffix in "-wal", "-shm":
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)
        effect = "a new file takes its place, without what the old one held"
        logger.error("store is damaged", path=str(self.path), moved_to=str(kept), effect=effect)

    def _sweep(self, db: Connection) -> None:
        if _inode_of(self.path) != self._inode:
            raise FileNotFoundError("the file has been removed or replaced")
        now = self._clock.now()
        due = ", ".join(f"(SELECT min(expires_at) <= ?1 FROM {t})" for t in EXPIRING_TABLES)
        if any(db.execute(f"SELECT {due}", [now]).fetchone()):
            with transaction(db):
                db.execute("DELETE FROM requests WHERE expires_at <= ?", [now])
                delete_expired(db, "streams", now, _EXPIRED_ROWS_A_SWEEP)
                delete_expired(db, "key_values", now, _EXPIRED_ROWS_A_SWEEP)
            if scalar(db, "PRAGMA freelist_count") * 2 > scalar(db, "PRAGMA page_count"):
                db.executescript("PRAGMA incremental_vacuum(1000)")

    def _sync(self, _: Connection) -> None:
        # SQLite holds no lock on this file, so closing it here drops none.
        with suppress(FileNotFoundError), self._wal.open("rb+") as wal:
            os.fsync(wal.fileno())

    def _flush(self, db: Connection, over_bytes: int) -> None:
        with suppress(FileNotFoundError):
            if self._wal.stat().st_size > over_bytes:
                # The first does most of the work, while writers go on. The second holds them up.
                db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


class _Thread:
    """A thread with a connection of its own, which it opens when it is first needed."""

    def __init__(self, path: Path, busy_seconds: float) -> None:
        self._path = path
        self._busy_seconds = busy_seconds
        self._executor = ThreadPoolExecutor(1, "sqlite")
        self._db: Connection | None = None
        self._block_seconds = _SHORTEST_BLOCK_SECONDS
        self._overdue: Future[Any] | None = None

    async def run(self, work: Callable[..., _T], *arguments: object) -> _T:
        return await asyncio.wrap_future(self._executor.submit(self._call, work, arguments))

    async def run_urgently(self, work: Callable[..., _T], *arguments: object) -> _T:
        """Like `run`, but first block the loop for as long as two of its turns have been taking.

        Awaiting a thread takes three turns, which on a full core doubles the delay of every token.
        While an earlier call is overdue, as on a stalled disk, the loop is not blocked again.
        """
        future = self._executor.submit(self._call, work, arguments)
        if self._overdue is None or self._overdue.done():
            _, unfinished = wait([future], self._block_seconds)
            self._overdue = future if unfinished else None
            asyncio.get_running_loop().call_soon(self._note_turn, time.monotonic())
        return future.result() if future.done() else await asyncio.wrap_future(future)

    async def disconnect(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._executor, self._close)

    def stop(self) -> None:
        self._executor.shutdown(wait=False)

    def _note_turn(self, began_at: float) -> None:
        two_turns = 2 * (time.monotonic() - began_at)
        self._block_seconds = min(max(two_turns, _SHORTEST_BLOCK_SECONDS), _LONGEST_BLOCK_SECONDS)

    def _call(self, work: Callable[..., _T], arguments: Sequence[object]) -> _T:
        self._db = self._db or _connect(self._path, self._busy_seconds)
        return work(self._db, *arguments)

    def _close(self) -> None:
        if self._db:
            self._db.close()
        self._db = None


@contextmanager
def transaction(db: Connection) -> Iterator[None]:
    """Hold the file's one write lock for this block, and commit at its end."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def scalar(db: Connection, sql: str, *parameters: object) -> Any:
    """Return the first column of the first row, or None if there is no row."""
    rows = db.execute(sql, parameters).fetchall()
    return rows[0][0] if rows else None


def execute_with(
    db: Connection, sql: str, rows: Sequence[tuple[object, ...]], *parameters: object
) -> sqlite3.Cursor:
    """Run one statement in which `{rows}` is a table, with `column1`, `column2` and so on.

    `executemany` would wait for the interpreter's lock once for each row.
    """
    row = f"({','.join('?' * len(rows[0]))})"
    table = f"(VALUES {','.join([row] * len(rows))})"
    return db.execute(sql.format(rows=table), [*chain.from_iterable(rows), *parameters])


def delete_expired(db: Connection, table: str, now: float, limit: int = -1) -> None:
    due = f"SELECT rowid FROM {table} WHERE expires_at <= ? LIMIT ?"
    db.execute(f"DELETE FROM {table} WHERE rowid IN ({due})", (now, limit))


def pool_size(db: Connection, pool: str) -> int:
    return int(scalar(db, "SELECT total(bytes) FROM bytes_by_key WHERE pool = ?", pool))


def evict(db: Connection, table: str, pool: str, max_bytes: int, now: float) -> list[str]:
    """Bring a pool within its limit by the rule in `eviction.py`. Return each victim's key."""
    if pool_size(db, pool) <= max_bytes:
        return []
    delete_expired(db, table, now)
    victims = []
    while pool_size(db, pool) > max_bytes:
        most = "ORDER BY bytes DESC LIMIT 1"
        key_name = scalar(db, f"SELECT key_name FROM bytes_by_key WHERE pool = ?1 {most}", pool)
        of_key = "pool = ?1 AND key_name = ?2"
        user = f"SELECT user FROM bytes_by_user WHERE {of_key} {most}"
        oldest = f"SELECT rowid FROM {table} WHERE {of_key} AND user = ({user}) ORDER BY expires_at"
        sql = f"DELETE FROM {table} WHERE rowid = ({oldest} LIMIT 1)"
        if not db.execute(sql, (pool, key_name)).rowcount:
            break
        victims.append(key_name)
    return victims


def _connect(path: Path, busy_seconds: float) -> Connection:
    url = f"{path.as_uri()}?mode=rw"
    db = sqlite3.connect(url, busy_seconds, isolation_level=None, uri=True)
    try:
        db.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0; PRAGMA foreign_keys = ON;"
            "PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY"
        )
    except sqlite3.Error:
        db.close()
        raise
    return db


def _shows_damage(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGED


def _inode_of(path: Path) -> int | None:
    with suppress(FileNotFoundError):
        return path.stat().st_ino
    return None
