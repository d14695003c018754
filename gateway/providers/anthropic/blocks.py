"""A turn's parts as content blocks, and which of those Anthropic will take back."""

from collections.abc import Iterable

from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.parts import Part, ReasoningPart, TextPart
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

CONTAINER = "gateway_container"
"""A block of our own, whose `id` goes back as the request's `container`."""


def block_of(part: Part) -> JsonObject | None:
    """Render a part as a request's block. None if it cannot go back."""
    if isinstance(part, Call):
        call = {"id": part.call_id, "input": part.input}
        return None if part.input is None else part.fields | call
    block = dict(part.fields)
    if isinstance(part, ReasoningPart) and part.text:
        block["thinking"] = str(part.text)
    for field, pieces in part.pieces.items():
        begun = "" if field == "signature" else block.get(field) or ""
        block[field] = begun + "".join(pieces)
    if isinstance(part, TextPart):
        text = part.final_text
        return block | {"type": "text", "text": text} if text.strip() else None
    if arguments := block.pop("partial_json", ""):
        try:
            block["input"] = jsonio.loads(arguments)
        except ValueError:
            return None
    # The token limit can close a thinking block before it has been signed.
    return block if part.closed and block.get("signature") != "" else None


def answered_ids(blocks: Iterable[JsonObject]) -> set[str]:
    return {str(block["tool_use_id"]) for block in blocks if "tool_use_id" in block}


def sendable(blocks: list[JsonObject], answered: set[str] | None) -> list[JsonObject]:
    """Keep the blocks that Anthropic will take back.

    `answered` is None while the turn is being continued, when a server tool may still wait.
    """
    kept = [b for b in blocks if b.get("type") != CONTAINER and not _is_waiting(b, answered)]
    # Anthropic refuses a turn that ends in thinking.
    while kept and kept[-1].get("type") in ("thinking", "redacted_thinking"):
        kept.pop()
    return kept


def _is_waiting(block: JsonObject, answered: set[str] | None) -> bool:
    is_server_tool = str(block.get("type")).endswith("_tool_use")
    return is_server_tool and answered is not None and str(block.get("id")) not in answered
