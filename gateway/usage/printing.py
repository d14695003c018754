"""A report as a table or as CSV. Users choose their names, so a name must stay text in both."""

import csv
import io
from collections.abc import Sequence
from typing import cast

from gateway.core.jsonio import JsonObject
from gateway.usage.report import UsageLine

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
