"""Text, files, calls and results as the content blocks of an Anthropic request."""

from gateway.model.errors import unsupported
from gateway.model.messages import MediaPart
from gateway.providers.adapt.history import EMPTY, Exchange
from gateway.providers.anthropic.blocks import CONTAINER
from gateway.providers.base import drop_empty
from gateway.util.jsonio import JsonObject

_BINARY_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp", "application/pdf")


def part_block(part: str | MediaPart) -> JsonObject:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.data is None:
        source = {"type": "url", "url": part.as_url}
    elif part.media_type in _BINARY_TYPES:
        source = {"type": "base64", "media_type": part.media_type, "data": part.data}
    elif part.media_type.startswith("text/"):
        source = {"type": "text", "media_type": "text/plain", "data": part.text or ""}
    else:
        raise unsupported(
            "mediaType",
            f"Anthropic reads JPEG, PNG, GIF, WebP, PDF and text, not {part.media_type}",
        )
    if part.is_image:
        return {"type": "image", "source": source}
    cited = drop_empty(title=part.filename, citations={"enabled": True}) if part.citations else {}
    return {"type": "document", "source": source, **cited}


def turn_blocks(text: str, calls: list[Exchange]) -> list[JsonObject]:
    """Build an assistant's turn that has no blocks of this provider's own."""
    uses = ({"type": "tool_use", "id": c.id, "name": c.name, "input": c.input} for c in calls)
    return [part_block(text), *uses] if text else list(uses)


def result_block(exchange: Exchange) -> JsonObject:
    text = exchange.result if exchange.result.strip() else ""
    content: object = text or (EMPTY if exchange.failed else None)  # An error must say something.
    if exchange.images:
        content = list(map(part_block, exchange.result_parts))
    return drop_empty(
        type="tool_result",
        tool_use_id=exchange.id,
        content=content,
        is_error=exchange.failed or None,
    )


def container_in(blocks: list[JsonObject]) -> object:
    """The id of the container that a turn's code runs in, which the next request must name."""
    return next((block.get("id") for block in blocks if block.get("type") == CONTAINER), None)
