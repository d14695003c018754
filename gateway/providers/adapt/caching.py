"""Where a request's cache markers go, for the models that cache only what is marked."""

from typing import Literal

from gateway.model.messages import Cache
from gateway.providers.adapt.draft import Draft
from gateway.util.jsonio import JsonObject

TOOLS, SYSTEM = -2, -1
"""They come before the first turn, in this order."""

Place = tuple[int, int]
"""A turn and one of its parts. An assistant's turn is part 0, and its results follow."""
Lifetime = Literal["5m", "1h"]
Markers = dict[int, dict[int, Lifetime]]
"""By turn, then by part."""

_MAX_MARKERS = 4
_SHORT_SECONDS, _LONG_SECONDS = 300, 3600


def place_markers(draft: Draft, asked: dict[Place, Cache]) -> Markers:
    profile = draft.profile
    if not asked:
        return {}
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


def with_cache_control(
    blocks: list[JsonObject], markers: dict[int, Lifetime] | None, first_part: int = 0
) -> list[JsonObject]:
    """Anthropic's form, which OpenRouter takes too. `blocks` are a turn's from `first_part` on."""
    for part, lifetime in markers.items() if markers else ():
        if 0 <= part - first_part < len(blocks):
            control = {"type": "ephemeral"} | ({"ttl": lifetime} if lifetime == "1h" else {})
            blocks[part - first_part]["cache_control"] = control
    return blocks
