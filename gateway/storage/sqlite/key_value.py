"""The key-value store in SQLite, with memory to fall back on while the file cannot be written."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from sqlite3 import Connection

from gateway.storage.eviction import OnEviction, Scope
from gateway.storage.health import UnreachableError
from gateway.storage.key_value import (
    RENEWAL_MARGIN,
    KeyValueStore,
    MemoryKeyValueStore,
    may_pin,
    no_room_to_pin,
    stored_size,
)
from gateway.storage.sqlite.database import (
    Database,
    delete_expired,
    evict,
    pool_size,
    scalar,
    transaction,
)
from gateway.util import jsonio
from gateway.util.clock import Clock
from gateway.util.digests import digest

_EVICTABLE, _PINNED = "values", "pinned"
_NAMED = "namespace = ? AND name IN (SELECT value FROM json_each(?)) AND expires_at > ?"


class SqliteKeyValueStore(KeyValueStore):
    """The key-value store that outlives a restart, and that the workers on one machine share."""

    def __init__(
        self, database: Database, max_bytes: int, on_eviction: OnEviction, clock: Clock
    ) -> None:
        self._database = database
        self._max_bytes = max_bytes
        self._on_eviction = on_eviction
        self._clock = clock
        # A value in here is newer than any of the same name in the file.
        self._unwritten = MemoryKeyValueStore(max_bytes, on_eviction, clock)

    async def get_many(
        self, scope: Scope, names: Sequence[str], *, renew_seconds: float = 0
    ) -> list[bytes | None]:
        values = await self._unwritten.get_many(scope, names, renew_seconds=renew_seconds)
        with suppress(UnreachableError):
            stored, to_renew = await self._database.read(self._get, scope, names, renew_seconds)
            values = [old if new is None else new for new, old in zip(values, stored, strict=True)]
            if to_renew:
                await self._database.write(self._renew, scope, to_renew, renew_seconds)
        return values

    async def put(
        self, scope: Scope, values: Mapping[str, bytes], seconds: float, *, pinned: bool = False
    ) -> None:
        try:
            self._report(await self._database.write(self._put, scope, values, seconds, pinned))
        except UnreachableError:
            await self._unwritten.put(scope, values, seconds, pinned=pinned)
        else:
            for name in values:
                await self._unwritten.delete(scope, name)

    async def replace(
        self, scope: Scope, name: str, expected: bytes, value: bytes, *, pinned: bool = False
    ) -> bool:
        if await self._unwritten.get(scope, name) is not None:
            return await self._unwritten.replace(scope, name, expected, value, pinned=pinned)
        if not self._database.has_opened:
            return False
        evicted = await self._database.write(self._replace, scope, name, expected, value, pinned)
        self._report(evicted or ())
        return evicted is not None

    async def delete(self, scope: Scope, name: str) -> None:
        was_unwritten = await self._unwritten.get(scope, name) is not None
        await self._unwritten.delete(scope, name)
        try:
            await self._database.write(_delete, scope, name)
        except UnreachableError:
            if self._database.has_opened and not was_unwritten:
                raise

    async def list_pinned(self, scope: Scope) -> list[bytes]:
        values = await self._unwritten.list_pinned(scope)
        with suppress(UnreachableError):
            values += await self._database.read(self._list_pinned, scope)
        return values

    def _report(self, evicted: Sequence[str]) -> None:
        for key_name in evicted:
            self._on_eviction(key_name)

    # The rest runs in the database's threads.

    def _get(
        self, db: Connection, scope: Scope, names: Sequence[str], renew_seconds: float
    ) -> tuple[list[bytes | None], list[str]]:
        now, digests = self._clock.now(), list(map(digest, names))
        sql = f"SELECT name, value, expires_at FROM key_values WHERE {_NAMED}"
        rows = db.execute(sql, (digest(scope.namespace), _array(digests), now)).fetchall()
        found = {name: value for name, value, _ in rows}
        to_renew = [name for name, _, expires_at in rows if expires_at < now + renew_seconds]
        return list(map(found.get, digests)), to_renew

    def _renew(self, db: Connection, scope: Scope, digests: list[str], seconds: float) -> None:
        now = self._clock.now()
        sql = f"UPDATE key_values SET expires_at = ? WHERE {_NAMED}"
        expires_at = now + seconds * RENEWAL_MARGIN
        db.execute(sql, (expires_at, digest(scope.namespace), _array(digests), now))

    def _list_pinned(self, db: Connection, scope: Scope) -> list[bytes]:
        sql = "SELECT value FROM key_values WHERE namespace = ? AND +pool = ? AND +expires_at > ?"
        rows = db.execute(sql, (digest(scope.namespace), _PINNED, self._clock.now()))
        return [value for (value,) in rows]

    def _put(
        self, db: Connection, scope: Scope, values: Mapping[str, bytes], seconds: float, pin: bool
    ) -> list[str]:
        with transaction(db):
            if pin and not self._may_pin(db, scope, sum(map(stored_size, values.values()))):
                raise no_room_to_pin()
            return self._write(db, scope, values, self._clock.now() + seconds, pin)

    def _replace(
        self, db: Connection, scope: Scope, name: str, expected: bytes, value: bytes, pin: bool
    ) -> list[str] | None:
        with transaction(db):
            sql = "SELECT expires_at FROM key_values WHERE namespace = ? AND name = ? AND value = ?"
            expires_at = scalar(db, sql, digest(scope.namespace), digest(name), expected) or 0
            if expires_at <= self._clock.now():
                return None
            return self._write(db, scope, {name: value}, expires_at, pin)

    def _may_pin(self, db: Connection, scope: Scope, size: int) -> bool:
        delete_expired(db, "key_values", self._clock.now())
        sql = "SELECT bytes FROM bytes_by_user WHERE pool = ? AND key_name = ? AND user = ?"
        own = scalar(db, sql, _PINNED, scope.key_name, digest(scope.user)) or 0
        return may_pin(size, own, pool_size(db, _PINNED), self._max_bytes)

    def _write(
        self, db: Connection, scope: Scope, values: Mapping[str, bytes], until: float, pin: bool
    ) -> list[str]:
        """Write values within a transaction, and return the key of each that is evicted."""
        evicted, pool = [], _PINNED if pin else _EVICTABLE
        for name, value in values.items():
            _delete(db, scope, name)
            if not pin and stored_size(value) > self._room(db):
                evicted.append(scope.key_name)
                continue
            row = digest(scope.namespace), digest(name), until, pool, stored_size(value)
            sql = "INSERT INTO key_values VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
            db.execute(sql, (*row, scope.key_name, digest(scope.user), value))
        return evicted + evict(db, "key_values", _EVICTABLE, self._room(db), self._clock.now())

    def _room(self, db: Connection) -> int:
        return max(0, self._max_bytes - pool_size(db, _PINNED))


def _delete(db: Connection, scope: Scope, name: str) -> None:
    sql = "DELETE FROM key_values WHERE namespace = ? AND name = ?"
    db.execute(sql, (digest(scope.namespace), digest(name)))


def _array(texts: list[str]) -> str:
    return jsonio.dumps(texts).decode()
