"""A turn's parts as output items, and which of those can go back in a request.

A part's `fields` are the item as it was announced, and once the part is closed, the whole item.
"""

from collections.abc import Iterable

from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.parts import Part, TextPart
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject


def carries_its_reasoning(item: JsonObject) -> bool:
    """Whether an item holds its reasoning. Others are looked up, which fails if none is stored."""
    return bool(item.get("encrypted_content") or item.get("content"))


def replayable(parts: Iterable[Part]) -> list[JsonObject] | None:
    whole = [item for part in parts if (item := _item_of(part))]
    kept = [item for item in whole if item["type"] != "reasoning" or carries_its_reasoning(item)]
    if len(kept) < len(whole):
        kept = [_without_id(item) for item in kept]
    kept = without_images(kept)
    while kept and kept[-1]["type"] == "reasoning":  # a turn that ends in reasoning is refused
        kept.pop()
    plain = all(item["type"] == "message" and not item.get("phase") for item in kept)
    return None if plain else kept


def without_images(items: list[JsonObject]) -> list[JsonObject]:
    """Leave out each generated image, with the reasoning that led to it.

    When nothing is stored, OpenAI refuses an image's call, and reasoning that leads to nothing.

    The image goes back as the user's: see `generated_files.py`.
    """
    kept: list[JsonObject] = []
    for item in items:
        if item.get("type") != "image_generation_call":
            kept.append(item)
            continue
        while kept and kept[-1].get("type") == "reasoning":
            kept.pop()
    return items if len(kept) == len(items) else [_without_id(item) for item in kept]


def _item_of(part: Part) -> JsonObject | None:
    whole = part.fields if part.closed else {}
    if isinstance(part, Call):
        if part.input is None:
            return None
        arguments = jsonio.dumps(part.input).decode()
        call = {"call_id": part.call_id, "name": part.name, "arguments": arguments}
        return {"type": "function_call"} | whole | call
    if not isinstance(part, TextPart):
        return whole
    content = [{"type": "output_text", "text": part.final_text, "annotations": []}]
    if whole.get("content"):
        return whole if part.edited_text is None else whole | {"content": content}
    message = {"type": "message", "role": "assistant", "content": content}
    return message if part.final_text and not part.closed else None


def _without_id(item: JsonObject) -> JsonObject:
    """Drop a message's or call's id, for which the server would demand its reasoning item."""
    if item.get("type") not in ("message", "function_call"):
        return item
    return {field: value for field, value in item.items() if field != "id"}
