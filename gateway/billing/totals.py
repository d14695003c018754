"""What is kept of usage, and the interface that SQLite and Redis share.

Money is counted in whole nanodollars, so that totals are exact in whatever order they are added.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import UTC, date, datetime
from typing import NamedTuple, Protocol

from gateway.model.ledger import COST_DIGITS

NANOS: int = 10**COST_DIGITS
"""In a dollar."""


class Row(NamedTuple):
    day: str  # 2026-12-31, in UTC
    key: str
    subject: str  # empty for none
    model: str  # provider/model-id

    @property
    def budget_keys(self) -> list["BudgetKey"]:
        """All that it counts towards, so that a budget set today knows what went before."""
        periods, subjects = (self.day, month_of(self.day)), {"", self.subject}
        return [BudgetKey(period, self.key, subject) for period in periods for subject in subjects]


class Counts(NamedTuple):
    requests: int = 0
    unpriced: int = 0  # of those requests
    input: int = 0
    output: int = 0
    nanos: int = 0

    def plus(self, other: "Counts") -> "Counts":
        return Counts(*map(sum, zip(self, other, strict=True)))


class BudgetKey(NamedTuple):
    """The money that one budget watches."""

    period: str  # a day, or a month such as 2026-12
    key: str
    subject: str = ""  # empty for the whole key


class Batch(NamedTuple):
    number: int  # rises by one, so that a store can tell a batch that it has already taken
    rows: Mapping[Row, Counts]


class Position(NamedTuple):
    """What this process knows of a pot."""

    stored: int  # the store's last word on what is spent
    reserved: int


class Balance(NamedTuple):
    spent: int
    reserved_elsewhere: int = 0


class Totals(Protocol):
    is_shared: bool
    """Whether other processes spend from the same pots."""

    async def exchange(
        self, batch: Batch, positions: Mapping[BudgetKey, Position]
    ) -> Sequence[Balance] | None:
        """In one step: add `batch`, note our reservations, and give each pot's balance.

        None if the store cannot be reached, in which case `batch` is sent again.
        """

    def rows(
        self, first: date, last: date, key_name: str | None
    ) -> AsyncIterator[tuple[Row, Counts]]:
        """Of those days and all between, for one key or for all. Raises `unavailable`."""

    async def aclose(self) -> None: ...


def today() -> date:
    return datetime.now(UTC).date()


def month_of(day: str) -> str:
    return day[:7]
