"""The totals of one process, in a SQLite file. All work on it is done in one thread."""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date
from functools import partial
from pathlib import Path
from typing import TypeVar

from gateway.billing.totals import Balance, Batch, BudgetKey, Counts, Position, Row
from gateway.model.errors import Code, ConfigError, GatewayError
from gateway.telemetry.logs import ThrottledLogger

_VERSION = 1
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS usage (
    day TEXT, key TEXT, subject TEXT, model TEXT,
    requests INTEGER, unpriced INTEGER, input INTEGER, output INTEGER, nanodollars INTEGER,
    PRIMARY KEY (day, key, subject, model)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS spent (
    period TEXT, key TEXT, subject TEXT, nanodollars INTEGER,
    PRIMARY KEY (period, key, subject)
) WITHOUT ROWID;
PRAGMA user_version = {_VERSION};
"""
_ADD_USAGE = """
INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (day, key, subject, model)
DO UPDATE SET
    requests = requests + excluded.requests, unpriced = unpriced + excluded.unpriced,
    input = input + excluded.input, output = output + excluded.output,
    nanodollars = nanodollars + excluded.nanodollars
"""
_ADD_SPENT = """
INSERT INTO spent VALUES (?, ?, ?, ?) ON CONFLICT (period, key, subject)
DO UPDATE SET nanodollars = nanodollars + excluded.nanodollars
"""
_SPENT = "SELECT nanodollars FROM spent WHERE period = ? AND key = ? AND subject = ?"
_PAGE_ROWS = 1000
_PAGE = f"""
SELECT * FROM usage
WHERE (day, key, subject, model) > (?, ?, ?, ?) AND day <= ? AND key = coalesce(?, key)
ORDER BY day, key, subject, model LIMIT {_PAGE_ROWS}
"""

_T = TypeVar("_T")


class SqliteTotals:
    is_shared = False

    def __init__(self, path: Path) -> None:
        """Raises ConfigError if the file will not do. It is made when it is first needed."""
        _check(path)
        self._path = path
        self._thread = ThreadPoolExecutor(1, "usage")
        self._connection: sqlite3.Connection | None = None
        self._throttled = ThrottledLogger()

    async def exchange(
        self, batch: Batch, positions: Mapping[BudgetKey, Position]
    ) -> Sequence[Balance] | None:
        return await self._ask(partial(_exchange, batch, positions))

    async def rows(
        self, first: date, last: date, key_name: str | None
    ) -> AsyncIterator[tuple[Row, Counts]]:
        after = Row(first.isoformat(), "", "", "")
        while page := await self._ask(partial(_page, after, last, key_name)):
            for row in page:
                yield row
            after = page[-1][0]
        if page is None:
            raise GatewayError(Code.UNAVAILABLE, "the usage file cannot be read; see the log")

    async def aclose(self) -> None:
        if self._connection:
            await self._ask(sqlite3.Connection.close)
        self._thread.shutdown(wait=False)

    async def _ask(self, work: Callable[[sqlite3.Connection], _T]) -> _T | None:
        loop = asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(self._thread, lambda: work(self._connected()))
        except sqlite3.Error as error:
            self._throttled.log("usage file unusable", {}, path=str(self._path), reason=str(error))
            return None

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            connection = sqlite3.connect(self._path)
            try:
                connection.executescript(_SCHEMA)
            except sqlite3.Error:
                connection.close()
                raise
            self._connection = connection
        return self._connection


def _exchange(
    batch: Batch, positions: Mapping[BudgetKey, Position], db: sqlite3.Connection
) -> list[Balance]:
    rows = batch.rows.items()
    with db:  # one transaction, so a batch that failed has left nothing behind
        db.executemany(_ADD_USAGE, ((*row, *counts) for row, counts in rows))
        db.executemany(
            _ADD_SPENT,
            ((*budget_key, c.nanos) for row, c in rows for budget_key in row.budget_keys),
        )
        return [
            Balance(*db.execute(_SPENT, budget_key).fetchone() or [0]) for budget_key in positions
        ]


def _page(
    after: Row, last: date, key: str | None, db: sqlite3.Connection
) -> list[tuple[Row, Counts]]:
    found = db.execute(_PAGE, (*after, last.isoformat(), key))
    return [(Row(*columns[:4]), Counts(*columns[4:])) for columns in found]


def _check(path: Path) -> None:
    can_write = os.access(path.parent, os.W_OK) and (not path.exists() or os.access(path, os.W_OK))
    if not (path.parent.is_dir() and can_write):
        raise ConfigError(f"usage.path: cannot write {path}; its folder must exist and be writable")
    if not path.exists():
        return
    try:
        with closing(sqlite3.connect(path)) as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
    except sqlite3.Error as error:
        raise ConfigError(f"usage.path: {path}: {error}") from None
    if version > _VERSION:
        raise ConfigError(f"usage.path: {path} was written by a newer gateway; upgrade this one")
