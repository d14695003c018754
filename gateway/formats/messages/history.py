"""From the system prompt and messages of a Messages request to a unified history."""

import base64
from collections.abc import Iterator
from itertools import groupby

from gateway.formats.decoding import as_data_url, image, media
from gateway.formats.messages import reasoning_state, schema
from gateway.formats.messages.schema import Block
from gateway.model.errors import FieldPath, invalid
from gateway.model.messages import BLOCKS_VERSION, MediaPart
from gateway.util.jsonio import JsonObject

_HOUR = 3600
# The `blocks` of a turn with Claude's own signatures, which go back in the `Verbatim`. No provider
# has this origin, but a turn that has blocks is not looked up in the store.
_WITH_THE_CLIENT = {"version": BLOCKS_VERSION, "origin": "client", "data": "[]"}

_Placed = tuple[FieldPath, Block]
_Part = JsonObject | MediaPart


class History:
    def __init__(self, body: schema.MessagesRequest) -> None:
        self.messages: list[JsonObject] = []
        self.places: list[FieldPath] = []
        """Where each of `messages` stands in the request."""
        self.essential: FieldPath = ()
        """A block that only Anthropic can read, such as a file that it stores."""
        for at, block in enumerate(body.system):
            self._add_instruction(("system", at), block)
        # Neighbours of one role are one turn.
        for role, run in groupby(enumerate(body.messages), lambda placed: placed[1].role):
            messages = list(run)
            place = ("messages", messages[0][0])
            blocks: list[_Placed] = [
                (("messages", position, "content", at), block)
                for position, message in messages
                for at, block in enumerate(message.content)
            ]
            if role == "assistant":
                self._add(place, _turn(blocks))
            elif role == "user":
                self._add_user(place, blocks)
            else:
                for field, said in blocks:
                    self._add_instruction(field, said)

    def _add(self, place: FieldPath, message: JsonObject) -> None:
        self.messages.append(message)
        self.places.append(place)

    def _add_instruction(self, field: FieldPath, block: Block) -> None:
        if isinstance(block, schema.TextBlock):
            cache = cache_of(block.cache_control)
            self._add(field, {"role": "system", "content": block.text, "cache": cache})
        else:
            self.essential = self.essential or field

    def _add_user(self, place: FieldPath, blocks: list[_Placed]) -> None:
        parts: list[_Part] = []
        for field, block in blocks:
            if isinstance(block, schema.ToolResultBlock):
                self._add(field, self._result(field, block))
            else:
                parts += self._parts(field, block)
        if parts or not blocks:
            self._add(place, {"role": "user", "content": parts})

    def _result(self, field: FieldPath, block: schema.ToolResultBlock) -> JsonObject:
        parts = list(self._all_parts((*field, "content"), block.content))
        texts = [part["text"] for part in parts if isinstance(part, dict)]
        return {
            "role": "tool",
            "callId": block.tool_use_id,
            "content": "\n".join(texts) if len(texts) == len(parts) else parts,
            "isError": block.is_error,
            "cache": cache_of(block.cache_control),
        }

    def _all_parts(self, field: FieldPath, blocks: list[Block]) -> Iterator[_Part]:
        for at, block in enumerate(blocks):
            yield from self._parts((*field, at), block)

    def _parts(self, field: FieldPath, block: Block) -> Iterator[_Part]:
        cache = cache_of(block.cache_control)
        match block:
            case schema.TextBlock():
                yield _text(block.text, cache)
            case schema.MediaBlock(source=schema.BlockSource(type="content")):
                yield from map(_text, filter(None, (block.title, block.context)))
                yield from self._all_parts((*field, "source", "content"), block.source.content)
            case schema.MediaBlock(source=schema.BlockSource(type="base64" | "text" | "url")):
                if block.context:
                    yield _text(block.context)
                yield _media((*field, "source"), block, cache)
            case schema.SearchResultBlock():
                lines = [block.title, block.source, *(text.text for text in block.content)]
                yield _text("\n".join(lines), cache)
            case schema.OtherBlock(type="tool_reference"):
                yield _text(f"The tool {block.tool_name} can now be used.", cache)
            case schema.ToolUseBlock() | schema.ThinkingBlock() | schema.ToolResultBlock():
                raise invalid(field, f"a {block.type} block cannot stand here")
            case _:
                self.essential = self.essential or field
                yield _text(f"({block.type})")  # keeps the message valid, and is never sent


def cache_of(control: schema.CacheControl | None) -> JsonObject | None:
    if control is None:
        return None
    return {"ttlSeconds": _HOUR} if control.ttl == "1h" else {}


def _text(text: str, cache: JsonObject | None = None) -> JsonObject:
    return {"type": "text", "text": text, "cache": cache}


def _media(field: FieldPath, block: schema.MediaBlock, cache: JsonObject | None) -> MediaPart:
    source, more = block.source, {"filename": block.title, "cache": cache}
    if source.type == "text":
        data = base64.b64encode(source.data.encode() or b" ").decode()
        return media(field, as_data_url(data), "text/plain", **more)
    if source.type == "base64":
        return media(field, as_data_url(source.data), source.media_type, **more)
    if block.type == "image":
        return image(field, source.url, **more)
    return media(field, source.url, "application/pdf", **more)


def _turn(blocks: list[_Placed]) -> JsonObject:
    """A server tool's blocks are left out: the text after them has what the model made of them."""
    text, thinking, calls = [], [], []
    carried = cache = None
    for field, block in blocks:
        if block.cache_control:
            cache = cache_of(block.cache_control)
        match block:
            case schema.TextBlock():
                text.append(block.text)
            case schema.ToolUseBlock():
                calls.append({"id": block.id, "name": block.name, "input": block.input})
            case schema.ThinkingBlock():
                thinking.append(block.thinking)
                signature = block.signature or block.data
                carried = reasoning_state.blocks_in(signature, field) or carried
                if signature and not signature.startswith(reasoning_state.MARK):
                    carried = carried or _WITH_THE_CLIENT
            case schema.OtherBlock(type="compaction", content=str(summary)):
                text.append(f"{summary}\n\n")
            case schema.ToolResultBlock():
                raise invalid(field, "a tool_result block belongs in the next user message")
    return {
        "role": "assistant",
        "content": "".join(text),
        "toolCalls": calls,
        "reasoning": "".join(thinking),
        "blocks": carried,
        "cache": cache,
    }
