"""Tables that can be pasted into the manual."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Check(NamedTuple):
    wording: str
    seen: str
    met: bool


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 10 else 1 if value >= 0.1 else 2}f}"


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows] if rows else []
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def checklist(title: str, checks: Iterable[Check]) -> str:
    rows = [[wording, seen, "met" if met else "**missed**"] for wording, seen, met in checks]
    return table([title, "Seen", "Result"], rows)
