"""What is kept of usage, and the interface that SQLite and Redis share.

Money is counted in whole nanodollars, so that totals are exact in whatever order they are added.
"""

import operator
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple, Protocol

from gateway.config.keys import Period
from gateway.model.ledger import COST_DIGITS
from gateway.util.clock import Clock

NANOS: int = 10**COST_DIGITS
"""The nanodollars in a dollar."""


def today(clock: Clock) -> date:
    return datetime.fromtimestamp(clock.now(), UTC).date()


@lru_cache(maxsize=16)
def periods_of(day: str) -> Mapping[Period, str]:
    """Name the periods that a day is in, such as 2026-12-31, 2026-W53 and 2026-12."""
    year, week, _ = date.fromisoformat(day).isocalendar()
    return {"day": day, "week": f"{year}-W{week:02}", "month": day[:7]}


def next_start(period: Period, day: date) -> date:
    """Return the first day of the period after the one that `day` is in."""
    if period == "month":
        return (day.replace(day=1) + timedelta(31)).replace(day=1)
    return day + timedelta(7 - day.weekday() if period == "week" else 1)


class BudgetKey(NamedTuple):
    """Whose spending a budget limits, and in which period."""

    period: str
    key: str
    subject: str = ""  # empty for the whole key


class Row(NamedTuple):
    """The finest grain of the totals."""

    day: str  # 2026-12-31, in UTC
    key: str
    subject: str  # empty for none
    model: str  # provider/model-id

    @property
    def budget_keys(self) -> list[BudgetKey]:
        """All that this row counts towards, so that a budget set today knows what went before."""
        subjects = ("", self.subject) if self.subject else ("",)
        periods = periods_of(self.day).values()
        return [BudgetKey(period, self.key, subject) for period in periods for subject in subjects]


class Counts(NamedTuple):
    """What a row's attempts have used."""

    requests: int = 0
    unpriced: int = 0  # of those requests
    input: int = 0
    output: int = 0
    nanos: int = 0

    def plus(self, other: "Counts") -> "Counts":
        return Counts._make(map(operator.add, self, other))

    def negated(self) -> "Counts":
        return Counts(*(-count for count in self))


class Reserved(NamedTuple):
    """What running attempts hold of one budget."""

    nanos: int = 0
    overdrafts: int = 0
    """How many of them may cost more than they hold."""


class Balance(NamedTuple):
    """The state of one budget, in nanodollars."""

    spent: int = 0
    reserved: int = 0
    overdrafts: int = 0


class Update(NamedTuple):
    """All that one process tells the store in one atomic step."""

    process: str
    number: int
    """Rises once an update is confirmed. The store adds the charges of each number only once."""
    confirmed: int
    """The number that the store must have reached, unless it has lost writes."""
    is_spender: bool
    """Whether the process runs attempts, and so must be heard from regularly."""
    floors: Mapping[BudgetKey, int]
    """After lost writes: totals that are known to have been reached."""
    charges: Mapping[Row, Counts]
    reserved: Mapping[BudgetKey, Reserved]
    """The whole of what the process holds of these budgets, whose balances it is then told."""
    unsettled: Mapping[Row, Counts]
    """The whole of what is to be charged to these rows if the process is never heard again."""
    silent: Mapping[str, int]
    """Spenders to give up on, each unless it has gone beyond this number."""


class Reply(NamedTuple):
    """The store's answer to an update."""

    balances: Sequence[Balance] = ()
    """For each budget in `Update.reserved`, counting only other spenders' reservations."""
    spenders: Mapping[str, int] = {}
    """The other spenders, each with the number of its last update."""
    has_lost_writes: bool = False
    """If so, the update was not applied, and the store has dropped what the process held."""


class Totals(Protocol):
    """A store of totals that several processes share.

    Giving up on a spender charges its unsettled rows and stops counting its reservations. If it
    is heard from again, both are undone before its update is applied.

    Every method raises `unavailable` if the store cannot be used.
    """

    async def exchange(self, update: Update) -> Reply: ...

    async def spent(self, budget_keys: Sequence[BudgetKey]) -> Sequence[int]:
        """Read what is spent, which may work while the store takes no writes."""

    async def migrate(self) -> None:
        """Bring totals from an earlier release into the present layout."""

    async def summary_rows(self, first: date, last: date) -> list[tuple[Row, Counts]]:
        """Read a range of days, with all subjects summed in rows that name none."""

    async def subject_rows(self, after: Row, limit: int) -> list[tuple[Row, Counts]]:
        """Read the next rows of `after`'s day and key, in the order of subject and model.

        There are at least `limit` of them, unless they are the last.
        """

    async def aclose(self) -> None: ...
