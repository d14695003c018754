"""What can be said of a turn's blocks from their origin alone, with no provider configured."""

from gateway.core.messages import Blocks
from gateway.providers.history import open_blocks
from gateway.providers.registry import ADAPTERS

_BY_TYPE = {str(kind): adapter for kind, adapter in ADAPTERS.items()}


def are_inline(blocks: Blocks, position: int) -> bool:
    """Whether no block can point at stored or remote content. `position` is their message's."""
    adapter = _BY_TYPE.get(blocks.origin.partition("/")[0])
    return adapter is None or all(map(adapter.is_inline, open_blocks(blocks, position)))


def blocks_hold_calls(origin: str) -> bool:
    return _BY_TYPE[origin.partition("/")[0]].blocks_hold_calls
