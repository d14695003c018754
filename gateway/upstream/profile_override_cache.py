"""The cache of profile overrides that a provider's rejections have led to.

It saves later requests from being rejected in the same way. One caller must not change what others
get, so an override is stored only after the request that it changed was accepted, and applies only
to requests that are like that one in all that may have mattered.
"""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from gateway.model.request import Request
from gateway.providers.adapt.request import PLAIN_HINTS
from gateway.providers.profiles.overrides import Change, ProfileOverride
from gateway.providers.profiles.profile import Profile

_TTL_SECONDS = 3600
_MAX_ENTRIES = 1024
_MAX_CHANGES_IN_AN_ENTRY = 8


class _Entry(NamedTuple):
    changes: tuple[Change, ...]
    expires_at: float


class OverrideCache:
    """One provider's overrides, each for an hour."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()

    def applied_to(self, profile: Profile, request: Request, model: str) -> Profile:
        if not self._entries:
            return profile
        situation = _situation(request, model)
        for field in None, "reasoning", *PLAIN_HINTS:
            for change in self._changes((situation, field, _value(request, field))):
                profile = change(profile)
        return profile

    def store(self, overrides: Iterable[ProfileOverride], request: Request, model: str) -> None:
        for override in overrides:
            if override.lasts:
                field = override.only_for
                key = _situation(request, model), field, _value(request, field)
                changes = (*self._changes(key), override.change)[-_MAX_CHANGES_IN_AN_ENTRY:]
                self._entries.pop(key, None)
                self._entries[key] = _Entry(changes, self._clock() + _TTL_SECONDS)
        while len(self._entries) > _MAX_ENTRIES:
            self._entries.popitem(last=False)

    def _changes(self, key: Hashable) -> tuple[Change, ...]:
        entry = self._entries.get(key)
        return entry.changes if entry and self._clock() < entry.expires_at else ()


def _situation(request: Request, model: str) -> Hashable:
    """The traits of a request that an override is bound to.

    A model may reject a hint only beside another, as Claude does a temperature beside thinking.
    """
    return (
        model,
        request.reasoning and request.reasoning.effort != "none",
        bool(request.tools),
        request.forces_a_tool,
        request.response_schema is None,
        request.temperature is None or request.top_p is None,
        # A Messages client writes `thinking` itself, and may give a `display` that no model takes.
        request.passthrough and hash(repr(request.passthrough.thinking)),
    )


def _value(request: Request, field: str | None) -> Hashable:
    if field == "reasoning" and (reasoning := request.reasoning):
        # Whether a budget is taken can depend on the limit that it is part of.
        budget = reasoning.budget_tokens
        return reasoning.effort, budget, budget and request.max_tokens
    return field and getattr(request, field)
