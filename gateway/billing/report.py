"""The usage report: totals for a range of days, grouped as asked, as JSON, a table or CSV."""

import csv
import io
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple, NotRequired, cast

from typing_extensions import TypedDict

from gateway.billing.totals import NANOS, Counts, Totals, today
from gateway.model.errors import invalid
from gateway.model.validation import unknown
from gateway.util.jsonio import JsonObject

GROUPS = ("key", "subject", "model", "day")


class UsageLine(TypedDict):
    key: NotRequired[str]
    subject: NotRequired[str | None]
    model: NotRequired[str]
    day: NotRequired[str]
    requests: int
    input: int
    output: int
    costUsd: float | None
    unpricedRequests: NotRequired[int]


class Query(NamedTuple):
    first: date
    last: date
    groups: Sequence[str]


def query_of(first: str | None, last: str | None, group_by: str | None) -> Query:
    """By key unless told otherwise, and from the first of the month in which it ends."""
    last_day = _day("to", last) if last else today()
    first_day = _day("from", first) if first else last_day.replace(day=1)
    if first_day > last_day:
        raise invalid("from", f"should not be after the last day, {last_day}")
    groups = [group.strip() for group in (group_by or "key").split(",")]
    for group in groups:
        if group not in GROUPS:
            raise invalid("groupBy", unknown("group", group, GROUPS))
    return Query(first_day, last_day, list(dict.fromkeys(groups)))


async def report(totals: Totals, query: Query, key_name: str | None = None) -> list[UsageLine]:
    sums: dict[tuple[str, ...], Counts] = {}
    async for row, counts in totals.rows(query.first, query.last, key_name):
        names = tuple(getattr(row, group) for group in query.groups)
        sums[names] = sums[names].plus(counts) if names in sums else counts
    return [_line(query.groups, names, sums[names]) for names in sorted(sums)]


def _line(groups: Sequence[str], names: Sequence[str], counts: Counts) -> UsageLine:
    line = {
        **{group: name or None for group, name in zip(groups, names, strict=True)},
        "requests": counts.requests,
        "input": counts.input,
        "output": counts.output,
        "costUsd": counts.nanos / NANOS if counts.unpriced < counts.requests else None,
    }
    if counts.unpriced:
        line["unpricedRequests"] = counts.unpriced
    return cast(UsageLine, line)


def _day(field: str, text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise invalid(field, "should be a day such as 2026-12-31, in UTC") from None


_COUNTS = ("requests", "input", "output", "costUsd")
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # and full-width


def as_table(lines: Sequence[UsageLine], groups: Sequence[str]) -> str:
    rows = _cells(lines, groups, cost_digits=6)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = "<" * len(groups) + ">" * (len(widths) - len(groups))
    form = "  ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    return "".join(form.format(*(cell or "-" for cell in row)) + "\n" for row in rows)


def as_csv(lines: Sequence[UsageLine], groups: Sequence[str]) -> str:
    # Every cell is quoted, because some spreadsheets also split at a semicolon.
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL, lineterminator="\n")
    for row in _cells(lines, groups, cost_digits=9):
        writer.writerow(f"'{c}" if c.lstrip().startswith(_FORMULA_STARTS) else c for c in row)
    return text.getvalue()


def _cells(lines: Sequence[UsageLine], groups: Sequence[str], cost_digits: int) -> list[list[str]]:
    columns = [*groups, *_COUNTS]
    if any("unpricedRequests" in line for line in lines):
        columns.append("unpricedRequests")
    values = ([cast(JsonObject, line).get(column) for column in columns] for line in lines)
    return [columns, *([_cell(value, cost_digits) for value in row] for row in values)]


def _cell(value: object, cost_digits: int) -> str:
    if isinstance(value, float):
        return f"{value:.{cost_digits}f}"
    text = "" if value is None else str(value)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)  # a terminal obeys some
