"""The usage report: totals for a range of days, grouped as asked, as JSON, a table or CSV.

A report costs in proportion to what is read of it. One that is not grouped by subject needs only
the store's summary. For the others, each day of each key has its rows in the order of subjects,
and those lists are merged as lines are asked for.
"""

import csv
import heapq
import io
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import date
from typing import NamedTuple, NotRequired, cast

from typing_extensions import TypedDict

from gateway.billing.totals import NANOS, Counts, Row, Totals
from gateway.model.errors import invalid
from gateway.model.validation import unknown
from gateway.util.jsonio import JsonObject

GROUPS = ("key", "subject", "model", "day")

_ROWS_IN_MEMORY = 10_000  # shared between the lists that are being merged
_ROWS_PER_READ = range(20, 501)

_Names = tuple[str, ...]
_Rows = list[tuple[Row, Counts]]


class UsageLine(TypedDict):
    """The usage of one combination of the groups that were asked for."""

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
    """What a report covers."""

    first: date
    last: date
    groups: Sequence[str]
    key_name: str | None = None
    """The only key that it may show, if it is not for an admin."""
    after: _Names = ()
    """For a later page: the names in the last line of the page before."""


def query_of(first: str | None, last: str | None, group_by: str | None, today: date) -> Query:
    """Read a report's options. By default it is by key, from the first of its last day's month."""
    last_day = _day("to", last) if last else today
    first_day = _day("from", first) if first else last_day.replace(day=1)
    if first_day > last_day:
        raise invalid("from", f"should not be after the last day, {last_day}")
    groups = [group.strip() for group in (group_by or "key").split(",")]
    for group in groups:
        if group not in GROUPS:
            raise invalid("groupBy", unknown("group", group, GROUPS))
    return Query(first_day, last_day, list(dict.fromkeys(groups)))


async def report(totals: Totals, query: Query) -> AsyncIterator[UsageLine]:
    """Yield a report's lines, sorted by its groups."""
    await totals.migrate()
    summary = await totals.summary_rows(query.first, query.last)
    summary = [(row, counts) for row, counts in summary if query.key_name in (None, row.key)]
    async for rows in _sorted_batches(totals, summary, query):
        by_line: defaultdict[_Names, list[Counts]] = defaultdict(list)
        for row, counts in rows:
            by_line[_names(row, query.groups)].append(counts)
        for names in sorted(by_line):
            total = Counts._make(map(sum, zip(*by_line[names], strict=True)))
            if names > query.after and total.requests:
                yield _line(query.groups, names, total)


async def _sorted_batches(totals: Totals, summary: _Rows, query: Query) -> AsyncIterator[_Rows]:
    """Yield rows in batches, such that all of a batch's lines come before the next one's."""
    if "subject" not in query.groups:
        yield summary
        return
    depth = query.groups.index("subject")
    outer_groups = query.groups[:depth]
    sections: defaultdict[_Names, _Rows] = defaultdict(list)
    for row, counts in summary:
        sections[_names(row, outer_groups)].append((row, counts))
    for section in sorted(names for names in sections if names >= query.after[:depth]):
        is_begun = query.after and section == query.after[:depth]
        first_subject = query.after[depth] if is_begun else ""
        async for rows in _by_subject(totals, sections[section], first_subject):
            if "model" in outer_groups:  # a day's list has the rows of all its models
                yield [pair for pair in rows if _names(pair[0], outer_groups) == section]
            else:
                yield rows


async def _by_subject(totals: Totals, summary: _Rows, first_subject: str) -> AsyncIterator[_Rows]:
    """Yield each subject's rows in turn, for the days and keys of `summary`."""
    starts = {Row(row.day, row.key, first_subject, "") for row, _ in summary}
    limit = max(_ROWS_PER_READ[0], min(_ROWS_IN_MEMORY // len(starts), _ROWS_PER_READ[-1]))
    by_subject: defaultdict[str, _Rows] = defaultdict(list)
    subjects: list[str] = []  # a heap of its keys
    ends: list[tuple[str, Row]] = []  # a heap of the last row read of each list that may have more

    def add(rows: _Rows) -> None:
        for pair in rows:
            if (subject := pair[0].subject) not in by_subject:
                heapq.heappush(subjects, subject)
            by_subject[subject].append(pair)

    async def read(after: Row) -> bool:
        add(rows := await totals.subject_rows(after, limit))
        if len(rows) >= limit:
            heapq.heappush(ends, (rows[-1][0].subject, rows[-1][0]))
        return bool(rows)

    empty = {start[:2] for start in starts if not await read(start)}
    if not first_subject:  # a day whose subjects have expired still counts, under no subject
        add([(row, counts) for row, counts in summary if row[:2] in empty])
    while ends:  # every list has been read beyond the subjects that come before the first end
        first_end, after = heapq.heappop(ends)
        while subjects and subjects[0] < first_end:
            yield by_subject.pop(heapq.heappop(subjects))
        await read(after)
    for subject in sorted(subjects):
        yield by_subject[subject]


def names_in(line: UsageLine, groups: Sequence[str]) -> _Names:
    """Return the names that a line is sorted by, for `Query.after`."""
    return tuple(cast(JsonObject, line)[group] or "" for group in groups)


def _names(row: Row, groups: Sequence[str]) -> _Names:
    return tuple([getattr(row, group) for group in groups])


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


_COUNTS = ("requests", "input", "output", "costUsd", "unpricedRequests")
_CSV_LINES_PER_PIECE = 500
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # and full-width


def as_table(lines: Sequence[UsageLine], groups: Sequence[str]) -> str:
    """Lay a whole report out for a terminal."""
    has_unpriced = any("unpricedRequests" in line for line in lines)
    columns = [*groups, *(_COUNTS if has_unpriced else _COUNTS[:-1])]
    rows = [columns, *(_cells(line, columns, cost_digits=6) for line in lines)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = "<" * len(groups) + ">" * (len(widths) - len(groups))
    form = "  ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    return "".join(form.format(*(cell or "-" for cell in row)) + "\n" for row in rows)


async def as_csv(lines: AsyncIterator[UsageLine], groups: Sequence[str]) -> AsyncIterator[str]:
    """Yield a report as CSV, many lines at a time. The first piece needs the store's answer."""
    columns = [*groups, *_COUNTS]
    rows = [columns]
    async for line in lines:
        rows.append(_cells(line, columns, cost_digits=9))
        if len(rows) == _CSV_LINES_PER_PIECE:
            yield _csv(rows)
            rows = []
    yield _csv(rows)


def _csv(rows: Iterable[Sequence[str]]) -> str:
    # Every cell is quoted, because some spreadsheets also split at a semicolon.
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL, lineterminator="\n")
    for row in rows:
        writer.writerow(f"'{c}" if c.lstrip().startswith(_FORMULA_STARTS) else c for c in row)
    return text.getvalue()


def _cells(line: UsageLine, columns: Sequence[str], cost_digits: int) -> list[str]:
    return [_cell(cast(JsonObject, line).get(column), cost_digits) for column in columns]


def _cell(value: object, cost_digits: int) -> str:
    if isinstance(value, float):
        return f"{value:.{cost_digits}f}"
    text = "" if value is None else str(value)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)  # a terminal obeys some
