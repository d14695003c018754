"""What can be said of a turn's blocks from their origin alone, with no provider configured."""

from gateway.providers.registry import ADAPTERS
from gateway.util.json_shapes import narrowed
from gateway.util.jsonio import JsonObject

_BY_TYPE = {str(kind): adapter for kind, adapter in ADAPTERS.items()}


def is_known(origin: str) -> bool:
    """Whether a provider type has this origin. Other blocks never reach a provider as they are."""
    return origin.partition("/")[0] in _BY_TYPE


def unsealed_form(origin: str, blocks: list[JsonObject]) -> list[JsonObject] | None:
    """The blocks as a token may send them, or None if one may point at stored or remote data."""
    adapter = _BY_TYPE[origin.partition("/")[0]]
    if not all(map(adapter.is_inline, blocks)):
        return None
    return [narrowed(block, adapter.block_fields) for block in blocks]


def blocks_hold_calls(origin: str) -> bool:
    return _BY_TYPE[origin.partition("/")[0]].blocks_hold_calls
