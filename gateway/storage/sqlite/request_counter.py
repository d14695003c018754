"""Counts of requests in SQLite: a numbered row for each, until it has left the window."""

from sqlite3 import Connection

from gateway.model.request_counter import WINDOW_SECONDS
from gateway.storage.sqlite.database import Database, scalar, transaction
from gateway.util.clock import Clock
from gateway.util.digests import digest


class SqliteRequestCounter:
    """The `RequestCounter` that the workers on one machine share."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    async def count(self, name: str, per_minute: int) -> float | None:
        return await self._database.write(self._count, digest(name), per_minute)

    def _count(self, db: Connection, name: str, per_minute: int) -> float | None:
        with transaction(db):
            now = self._clock.now()
            number = (scalar(db, "SELECT max(number) FROM requests WHERE name = ?", name) or 0) + 1
            sql = "SELECT expires_at FROM requests WHERE name = ? AND number = ?"
            if (wait := (scalar(db, sql, name, number - per_minute) or 0) - now) > 0:
                return wait
            db.execute(
                "INSERT INTO requests VALUES (?, ?, ?)", (name, number, now + WINDOW_SECONDS)
            )
            return None
