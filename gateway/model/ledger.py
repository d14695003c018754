"""What each attempt used. A stream's ending, its log line and the metrics all read these entries.

A provider charges for an attempt that broke off as it does for one that finished, so the cost of a
stream is the sum of its entries, and each entry belongs to the provider that was asked.
"""

from collections.abc import Iterable
from typing import NamedTuple, cast

from gateway.model.errors import Code
from gateway.model.events import FailedAttempt, Usage
from gateway.util.jsonio import JsonObject

COST_DIGITS = 9


class LedgerEntry(NamedTuple):
    """One attempt: who was asked, what it used, and how it failed if it did."""

    provider: str
    model: str
    usage: Usage | None = None
    code: Code | None = None  # None for an attempt that finished or was cancelled
    status: int | None = None  # the provider's HTTP status, if it refused
    invalid_calls: int = 0


Ledger = list[LedgerEntry]


def sum_usage(usages: Iterable[Usage | None]) -> Usage | None:
    """Add up counts, or return None if there are none. The sum is `estimated` if any of them is."""
    summed: JsonObject = {}
    for usage in filter(None, usages):
        _add(summed, cast(JsonObject, usage))
    return cast(Usage, summed) if summed else None


def _add(summed: JsonObject, counts: JsonObject) -> None:
    for key, value in counts.items():
        if isinstance(value, dict):
            _add(summed.setdefault(key, {}), value)
        elif isinstance(value, bool):
            summed[key] = summed.get(key, False) or value
        else:
            summed[key] = round(summed.get(key, 0) + value, COST_DIGITS)


def failed_attempts(ledger: Ledger) -> list[FailedAttempt]:
    """List the failures in a ledger, for an ending's `attempts`."""
    return [_failed_attempt(entry) for entry in ledger if entry.code]


def _failed_attempt(entry: LedgerEntry) -> FailedAttempt:
    attempt = FailedAttempt(provider=entry.provider, model=entry.model, code=str(entry.code))
    if entry.status is not None:
        attempt["status"] = entry.status
    if entry.usage:
        attempt["usage"] = entry.usage
    return attempt
