"""Which of a turn's content blocks Anthropic will take back."""

from collections.abc import Iterable

from gateway.core.jsonio import JsonObject

CONTAINER = "gateway_container"
"""A block of our own, whose `id` goes back as the request's `container`."""


def answered_ids(blocks: Iterable[JsonObject]) -> set[str]:
    return {str(block["tool_use_id"]) for block in blocks if "tool_use_id" in block}


def sendable(blocks: list[JsonObject], answered: set[str] | None) -> list[JsonObject]:
    """`answered` is None while the turn is being continued, when a server tool may still wait."""
    kept = [b for b in blocks if b.get("type") != CONTAINER and not _is_waiting(b, answered)]
    while kept and kept[-1].get("type") in ("thinking", "redacted_thinking"):  # none may come last
        kept.pop()
    return kept


def _is_waiting(block: JsonObject, answered: set[str] | None) -> bool:
    is_server_tool = str(block.get("type")).endswith("_tool_use")
    return is_server_tool and answered is not None and str(block.get("id")) not in answered
