"""Placing a request's cache markers, for the models that cache what is marked."""

from typing import Literal

from gateway.model.messages import Cache
from gateway.providers.adapt.draft import Draft
from gateway.util.jsonio import JsonObject

TOOLS, SYSTEM = -2, -1
"""The places of the tools and the system prompt, which come before the first turn."""

Place = tuple[int, int]
"""A turn and one of its parts. An assistant's turn is part 0, and its results follow."""
Lifetime = Literal["5m", "1h", "30m", "12h"]
"""Claude has the first two, and OpenAI the others."""
Markers = dict[int, dict[int, Lifetime]]
"""By turn, then by part."""

_MAX_MARKERS = 4
_SHORT_SECONDS, _LONG_SECONDS = 300, 3600
_MARKERS: dict[Lifetime, JsonObject] = {
    "5m": {"cache_control": {"type": "ephemeral"}},
    "1h": {"cache_control": {"type": "ephemeral", "ttl": "1h"}},
    "30m": {"prompt_cache_breakpoint": {"mode": "explicit"}},
    "12h": {"prompt_cache_breakpoint": {"mode": "explicit", "ttl": "12h"}},
}


def whole_request_cache(draft: Draft) -> Cache | None:
    """The marker for the request as a whole: its `cache`, or the one that `autoCache` implies."""
    request, profile = draft.request, draft.profile
    if not request.auto_cache or "cache" in request.model_fields_set:
        return request.cache
    needs_markers = profile.cache == "markers" and not profile.also_caches_unasked
    return Cache() if needs_markers and not request.has_cache_markers else None


def place_markers(draft: Draft, asked: dict[Place, Cache]) -> Markers:
    """Choose the markers that the model takes, of those that were asked for."""
    profile = draft.profile
    if not asked:
        return {}
    if draft.request.prompt_cache_options:  # OpenAI's breakpoints have no limit to their number.
        breakpoints: Markers = {}
        for (turn, part), cache in asked.items():
            is_long = (cache.ttl_seconds or 0) > _LONG_SECONDS
            breakpoints.setdefault(turn, {})[part] = "12h" if is_long else "30m"
        return breakpoints
    if profile.cache is None:
        draft.warn("cache", "left out, since this model has no cache to ask for")
        return {}
    longest = max(cache.ttl_seconds or 0 for cache in asked.values())
    if longest > (_LONG_SECONDS if profile.caches_for_an_hour else _SHORT_SECONDS):
        draft.warn("cache", "this model's cache cannot be asked to last that long")
    if profile.cache == "automatic":
        return {}
    if len(asked) > _MAX_MARKERS:
        draft.warn("cache", f"only the last {_MAX_MARKERS} markers were sent")
    markers: Markers = {}
    lifetime: Lifetime = "5m"
    # From the end, because Claude refuses a short-lived marker before a long-lived one.
    for turn, part in sorted(asked, reverse=True)[:_MAX_MARKERS]:
        if profile.caches_for_an_hour and (asked[turn, part].ttl_seconds or 0) > _SHORT_SECONDS:
            lifetime = "1h"
        markers.setdefault(turn, {})[part] = lifetime
    return markers


def with_markers(
    blocks: list[JsonObject], markers: dict[int, Lifetime] | None, first_part: int = 0
) -> list[JsonObject]:
    """Mark a turn's blocks in place. `blocks` are its parts from `first_part` on."""
    for part, lifetime in markers.items() if markers else ():
        if 0 <= part - first_part < len(blocks):
            blocks[part - first_part] |= _MARKERS[lifetime]
    return blocks


def cache_control(cache: Cache) -> JsonObject:
    """Claude's field for one marker."""
    return _MARKERS["1h" if (cache.ttl_seconds or 0) > _SHORT_SECONDS else "5m"]
