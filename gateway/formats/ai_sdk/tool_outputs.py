"""A tool's output as a model's tool result: its images as images, and anything else as text."""

from gateway.formats.decoding import as_data_url, readable_media
from gateway.model.limits import MAX_PARTS
from gateway.model.messages import MediaPart
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_MEDIA_TYPES = ("image", "file", "media", "image-data", "file-data", "image-url", "file-url")


def content_of(output: object) -> str | list[JsonObject | MediaPart]:
    if isinstance(output, str):
        return output
    parts: list[JsonObject | MediaPart] = []
    for item in _items(output):
        if (part := _part(item)) is None:  # so the list is the tool's own data
            return jsonio.dumps(output).decode()
        parts.append(part)
    has_media = any(isinstance(part, MediaPart) for part in parts)
    return parts if has_media else jsonio.dumps(output).decode()


def _items(output: object) -> list[object]:
    """A bare list, the SDK's form for a model's output, or an MCP result."""
    match output:
        case list(items) | {"type": "content", "value": list(items)} | {"content": list(items)}:
            return items if len(items) <= MAX_PARTS else []
    return []


def _part(item: object) -> JsonObject | MediaPart | None:
    if not isinstance(item, dict):
        return None
    match item.get("type"), item.get("mediaType") or item.get("mimeType"), item:
        case "text", _, {"text": str(text)}:
            return {"type": "text", "text": text}
        case kind, str(media_type), {"data": str(data)} if kind in _MEDIA_TYPES:
            return readable_media(as_data_url(data), media_type)
        case kind, str(media_type), {"url": str(url)} if kind in _MEDIA_TYPES:
            return readable_media(url, media_type)
    return None
