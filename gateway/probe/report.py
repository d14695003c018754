"""The results, as a table that grows a row at a time, or as JSON."""

import json
from collections import Counter

from pydantic.alias_generators import to_camel

from gateway.probe.run import Result

_COLUMNS = "{:<14}{:<9}{:>11}{:>7}{:>7}"
_HEADING = _COLUMNS.format("check", "result", "first token", "in", "out")


def row(result: Result, *, with_heading: bool) -> str:
    seconds = result.first_token_seconds
    wait = "-" if seconds is None else f"{seconds * 1000:.0f} ms"
    tokens = result.input_tokens or "-", result.output_tokens or "-"
    status = result.status.upper() if result.status == "failed" else result.status
    notes = [*result.notes, *(f"{w['field']}: {w['message']}" for w in result.warnings)]
    if result.code:
        notes[0] = f"{result.code}: {notes[0]}"
    lines = [_COLUMNS.format(result.check, status, wait, *tokens)]
    lines += [f"  {_printable(note)}" for note in notes]
    return "\n".join([_HEADING, *lines] if with_heading else lines)


def summary(results: list[Result]) -> str:
    counts = Counter(result.status for result in results)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    spent_in = sum(result.input_tokens for result in results)
    spent_out = sum(result.output_tokens for result in results)
    return f"\n{tally}. Tokens: {spent_in} in, {spent_out} out."


def as_json(model: str, results: list[Result]) -> str:
    checks = [{to_camel(key): value for key, value in r._asdict().items()} for r in results]
    return json.dumps({"model": model, "checks": checks}, indent=2)


def _printable(text: str) -> str:
    """Blank out control codes, which a provider's words must not send to a terminal."""
    return "".join(char if char.isprintable() else " " for char in text)
