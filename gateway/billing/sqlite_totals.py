"""The totals in a SQLite file, which the processes of one machine share.

Each process works on the file in one thread, and each update is one transaction.
"""

import asyncio
import os
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from gateway.billing.totals import Balance, BudgetKey, Counts, Reply, Row, Update, periods_of
from gateway.model.errors import Code, ConfigError, GatewayError
from gateway.telemetry.logs import ThrottledLogger

_VERSION = 1  # tables that are only added leave it alone
_LOCK_SECONDS = 1
_COUNTS = "requests", "unpriced", "input", "output", "nanodollars"
_COUNT_COLUMNS = ", ".join(f"{name} INTEGER" for name in _COUNTS)
_ADD_COUNTS = ", ".join(f"{name} = {name} + excluded.{name}" for name in _COUNTS)


def _summary_trigger(event: str, difference: str) -> str:
    amounts = ", ".join(difference.format(name) for name in _COUNTS)
    return f"""
    CREATE TRIGGER summary_{event} AFTER {event} ON usage BEGIN
        INSERT INTO summary VALUES (new.day, new.key, new.model, {amounts})
        ON CONFLICT (day, key, model) DO UPDATE SET {_ADD_COUNTS};
    END"""


_FIRST_TABLES = (
    f"""CREATE TABLE IF NOT EXISTS usage (
        day TEXT, key TEXT, subject TEXT, model TEXT, {_COUNT_COLUMNS},
        PRIMARY KEY (day, key, subject, model)
    ) WITHOUT ROWID""",
    """CREATE TABLE IF NOT EXISTS spent (
        period TEXT, key TEXT, subject TEXT, nanodollars INTEGER,
        PRIMARY KEY (period, key, subject)
    ) WITHOUT ROWID""",
    f"PRAGMA user_version = {_VERSION}",
)
_ADDED_TABLES = (
    # `usage` summed over subjects, so that most reports need not read a row for each.
    f"""CREATE TABLE summary (
        day TEXT, key TEXT, model TEXT, {_COUNT_COLUMNS}, PRIMARY KEY (day, key, model)
    ) WITHOUT ROWID""",
    f"""INSERT INTO summary SELECT day, key, model, {", ".join(f"sum({n})" for n in _COUNTS)}
        FROM usage GROUP BY day, key, model""",
    _summary_trigger("INSERT", "new.{0}"),
    _summary_trigger("UPDATE", "new.{0} - old.{0}"),
    # The state is 'idle', 'spender' or 'given up'.
    "CREATE TABLE processes (process TEXT PRIMARY KEY, number INTEGER, state TEXT) WITHOUT ROWID",
    "CREATE INDEX spenders ON processes (state)",
    """CREATE TABLE reserved (
        period TEXT, key TEXT, subject TEXT, process TEXT, nanodollars INTEGER, overdrafts INTEGER,
        PRIMARY KEY (period, key, subject, process)
    ) WITHOUT ROWID""",
    f"""CREATE TABLE unsettled (
        process TEXT, day TEXT, key TEXT, subject TEXT, model TEXT, {_COUNT_COLUMNS},
        PRIMARY KEY (process, day, key, subject, model)
    ) WITHOUT ROWID""",
    # The first release kept no weeks. A day's name has ten characters, and a month's seven.
    """INSERT INTO spent SELECT week_of(period), key, subject, sum(nanodollars) FROM spent
        WHERE length(period) = 10 AND period >= (SELECT date(max(day), '-7 days') FROM summary)
        GROUP BY 1, 2, 3""",
)

_ADD_USAGE = f"""
INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (day, key, subject, model) DO UPDATE SET {_ADD_COUNTS}
"""
_UPSERT_SPENT = "INSERT INTO spent VALUES (?, ?, ?, ?) ON CONFLICT (period, key, subject) DO UPDATE"
_ADD_SPENT = f"{_UPSERT_SPENT} SET nanodollars = nanodollars + excluded.nanodollars"
_RAISE_SPENT = f"{_UPSERT_SPENT} SET nanodollars = max(nanodollars, excluded.nanodollars)"
_OF_BUDGET = "period = ? AND key = ? AND subject = ?"
_RESERVED_ELSEWHERE = f"""
SELECT coalesce(sum(nanodollars), 0), coalesce(sum(overdrafts), 0)
FROM reserved CROSS JOIN processes USING (process)
WHERE {_OF_BUDGET} AND process != ? AND state = 'spender'
"""
_GIVE_UP = """
UPDATE processes SET state = 'given up' WHERE process = ? AND number = ? AND state = 'spender'
"""
_SUMMARY_ROWS = f"""
SELECT day, key, '', model, {", ".join(_COUNTS)} FROM summary WHERE day BETWEEN ? AND ?
"""
_SUBJECT_ROWS = """
SELECT * FROM usage WHERE day = ? AND key = ? AND (subject, model) > (?, ?)
ORDER BY subject, model LIMIT ?
"""

_T = TypeVar("_T")


class SqliteTotals:
    """The `Totals` in one file, which is made when it is first needed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, "usage")
        self._connection: sqlite3.Connection | None = None
        self._throttled = ThrottledLogger()

    async def exchange(self, update: Update) -> Reply:
        return await self._run(partial(_exchange, update))

    async def spent(self, budget_keys: Sequence[BudgetKey]) -> Sequence[int]:
        return await self._run(lambda db: [_spent(db, key) for key in budget_keys])

    async def migrate(self) -> None:
        await self._run(lambda _: None)  # connecting does it

    async def summary_rows(self, first: date, last: date) -> list[tuple[Row, Counts]]:
        days = first.isoformat(), last.isoformat()
        return await self._run(lambda db: _rows(db.execute(_SUMMARY_ROWS, days)))

    async def subject_rows(self, after: Row, limit: int) -> list[tuple[Row, Counts]]:
        return await self._run(lambda db: _rows(db.execute(_SUBJECT_ROWS, (*after, limit))))

    async def aclose(self) -> None:
        if self._connection:
            await self._run(sqlite3.Connection.close)
        self._thread.shutdown(wait=False)

    async def _run(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        loop = asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(self._thread, lambda: work(self._connected()))
        except (sqlite3.Error, OSError) as error:
            self._throttled.log("usage file unusable", {}, path=str(self._path), reason=str(error))
            reason = "the usage file cannot be used; see the log"
            raise GatewayError(Code.UNAVAILABLE, reason) from None

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            if not self._path.exists():  # it names end users, so only its owner may read it
                self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
                self._path.touch(0o600)
            db = sqlite3.connect(self._path, _LOCK_SECONDS, isolation_level=None)
            try:
                _prepare(db)
            except sqlite3.Error:
                db.close()
                raise
            self._connection = db
        return self._connection


def check_file(path: Path, *, makes_folder: bool) -> None:
    """Raise ConfigError if the totals cannot be kept at `path`."""
    folder = path.absolute().parent
    while makes_folder and not folder.exists():
        folder = folder.parent
    can_write = os.access(folder, os.W_OK) and (not path.exists() or os.access(path, os.W_OK))
    if not (folder.is_dir() and can_write):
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


def _prepare(db: sqlite3.Connection) -> None:
    """Create the tables, or add those that a file of the first release lacks."""

    def is_current() -> bool:
        return bool(db.execute("SELECT 1 FROM sqlite_master WHERE name = 'summary'").fetchall())

    db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA synchronous = NORMAL")
    if is_current():
        return
    db.create_function("week_of", 1, lambda day: periods_of(day)["week"])
    with db:
        db.execute("BEGIN IMMEDIATE")
        if not is_current():  # another process may have held the lock to do the same
            for statement in *_FIRST_TABLES, *_ADDED_TABLES:
                db.execute(statement)


def _exchange(update: Update, db: sqlite3.Connection) -> Reply:
    process = update.process
    with db:
        db.execute("BEGIN IMMEDIATE")
        found = db.execute("SELECT number, state FROM processes WHERE process = ?", [process])
        last_number, state = found.fetchone() or (0, "idle")
        if state == "given up":
            _charge(db, [(row, counts.negated()) for row, counts in _unsettled(db, process)])
        if last_number < update.confirmed:
            for table in "processes", "reserved", "unsettled":
                db.execute(f"DELETE FROM {table} WHERE process = ?", [process])
            return Reply(has_lost_writes=True)

        state = "spender" if update.is_spender else "idle"
        db.execute("REPLACE INTO processes VALUES (?, ?, ?)", (process, update.number, state))
        db.executemany(_RAISE_SPENT, ((*key, nanos) for key, nanos in update.floors.items()))
        if last_number < update.number:
            _charge(db, update.charges.items())
        _replace_running(db, update)
        for other, number in update.silent.items():
            if db.execute(_GIVE_UP, (other, number)).rowcount:
                _charge(db, _unsettled(db, other))

        balances = [
            Balance(_spent(db, key), *db.execute(_RESERVED_ELSEWHERE, (*key, process)).fetchone())
            for key in update.reserved
        ]
        others = "SELECT process, number FROM processes WHERE state = 'spender' AND process != ?"
        return Reply(balances, dict(db.execute(others, [process])))


def _replace_running(db: sqlite3.Connection, update: Update) -> None:
    """Write what the process has reserved and not settled, keeping no rows of zeros."""
    process = update.process
    for key, reserved in update.reserved.items():
        if any(reserved):
            db.execute(
                "REPLACE INTO reserved VALUES (?, ?, ?, ?, ?, ?)", (*key, process, *reserved)
            )
        else:
            db.execute(f"DELETE FROM reserved WHERE {_OF_BUDGET} AND process = ?", (*key, process))
    for row, counts in update.unsettled.items():
        if any(counts):
            db.execute(f"REPLACE INTO unsettled VALUES (?{', ?' * 9})", (process, *row, *counts))
        else:
            where = "(process, day, key, subject, model) = (?, ?, ?, ?, ?)"
            db.execute(f"DELETE FROM unsettled WHERE {where}", (process, *row))


def _charge(db: sqlite3.Connection, rows: Iterable[tuple[Row, Counts]]) -> None:
    for row, counts in rows:
        db.execute(_ADD_USAGE, (*row, *counts))
        db.executemany(_ADD_SPENT, ((*key, counts.nanos) for key in row.budget_keys))


def _unsettled(db: sqlite3.Connection, process: str) -> list[tuple[Row, Counts]]:
    found = db.execute("SELECT * FROM unsettled WHERE process = ?", [process])
    return _rows(columns[1:] for columns in found)


def _spent(db: sqlite3.Connection, budget_key: BudgetKey) -> int:
    found = db.execute(f"SELECT nanodollars FROM spent WHERE {_OF_BUDGET}", budget_key).fetchone()
    return int(found[0]) if found else 0


def _rows(found: Iterable[Sequence[Any]]) -> list[tuple[Row, Counts]]:
    return [(Row._make(columns[:4]), Counts._make(columns[4:])) for columns in found]
