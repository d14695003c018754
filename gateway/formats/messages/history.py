"""Decoding the system prompt and messages of a Messages request to a unified history.

Each unified message keeps the blocks that it was made from, which are what Claude is sent.
"""

import base64
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from gateway.formats.decoding import DecodedFile, as_data_url, image, media
from gateway.formats.history import Entry, UnreadableFile
from gateway.formats.messages import reasoning_state, schema
from gateway.formats.messages.schema import Block
from gateway.model.errors import FieldPath, invalid
from gateway.model.messages import BLOCKS_VERSION, MediaPart
from gateway.util.jsonio import JsonObject

_HOUR = 3600
# The `blocks` of a turn with Claude's own signatures, which go back in the passthrough. No
# provider has this origin, but a turn that has blocks is not looked up in the store.
_WITH_THE_CLIENT = {"version": BLOCKS_VERSION, "origin": "client", "data": "[]"}

_ATTRIBUTION = "x-anthropic-billing-header:"

_Part = JsonObject | MediaPart


class _Placed(NamedTuple):
    """A block, with its place in the request and its JSON as it was written."""

    field: FieldPath
    block: Block
    written: JsonObject


class History:
    """The messages of one request, in the unified form."""

    def __init__(self, body: schema.MessagesRequest, posted: JsonObject) -> None:
        self.entries: list[Entry] = []
        self.attribution = ""
        """The line with which Claude Code opens its system prompt, which is no instruction."""
        self.essential: FieldPath = ()
        """The first block that only Anthropic can read, such as a file that it stores."""
        self.cites_text_blocks = False
        """Whether citations are asked for of a search result or of a document made of blocks."""
        self._has_essential = False  # This is about the message that is being read.
        for placed in _placed(("system",), body.system, posted.get("system")):
            self._add_instruction(placed)
        # Neighbours of one role are one turn.
        for role, run in groupby(enumerate(body.messages), lambda each: each[1].role):
            messages = [
                (
                    at,
                    _placed(
                        ("messages", at, "content"),
                        m.content,
                        posted["messages"][at].get("content"),
                    ),
                )
                for at, m in run
            ]
            place = ("messages", messages[0][0])
            blocks = [placed for _, content in messages for placed in content]
            if role == "assistant":
                written = reasoning_state.without_marked([placed.written for placed in blocks])
                self._add(place, _turn(blocks), {"role": role, "content": written})
            elif role == "user":
                self._add_user(place, blocks)
            else:
                for at, content in messages:
                    self._add_system(("messages", at), content, posted["messages"][at])

    def _add(self, place: FieldPath, message: JsonObject, written: JsonObject) -> None:
        self.entries.append(
            Entry(place, message, written=written, is_essential=self._has_essential)
        )
        self._has_essential = False

    def _found_essential(self, field: FieldPath) -> None:
        self.essential, self._has_essential = self.essential or field, True

    def _add_instruction(self, placed: _Placed) -> None:
        field, block, written = placed
        assert isinstance(block, schema.TextBlock)
        text = block.text
        if field == ("system", 0) and text.startswith(_ATTRIBUTION):
            self.attribution, _, text = text.partition("\n")
            if not text.strip():
                return
        message = {"role": "system", "content": text, "cache": cache_of(block.cache_control)}
        self._add(field, message, {"role": "system", "content": [written | {"text": text}]})

    def _add_system(self, place: FieldPath, blocks: list[_Placed], written: JsonObject) -> None:
        """Add a system message. One with more than text is kept in one piece for Claude."""
        texts = [
            placed.block.text for placed in blocks if isinstance(placed.block, schema.TextBlock)
        ]
        if len(texts) == len(blocks) and written.keys() <= {"role", "content"}:
            for placed in blocks:
                self._add_instruction(placed)
            return
        for field, block, _ in blocks:
            if not isinstance(block, schema.TextBlock):
                self._found_essential(field)
        written = written | {"content": [placed.written for placed in blocks]}
        marker = next(
            (each.block.cache_control for each in blocks if each.block.cache_control), None
        )
        message = {"role": "system", "content": "\n\n".join(texts), "cache": cache_of(marker)}
        self._add(place, message, written)

    def _add_user(self, place: FieldPath, blocks: list[_Placed]) -> None:
        others = []
        for placed in blocks:
            field, block, written = placed
            if isinstance(block, schema.ToolResultBlock):
                self._add(field, self._result(field, block), {"role": "user", "content": [written]})
            else:
                others.append(placed)
        if others or not blocks:
            parts = [part for field, block, _ in others for part in self._parts(field, block)]
            written = {"role": "user", "content": [placed.written for placed in others]}
            self._add(place, {"role": "user", "content": parts}, written)

    def _result(self, field: FieldPath, block: schema.ToolResultBlock) -> JsonObject:
        parts = list(self._all_parts((*field, "content"), block.content))
        has_files = any(isinstance(part, MediaPart | UnreadableFile) for part in parts)
        texts = (part["text"] for part in parts if isinstance(part, dict))
        return {
            "role": "tool",
            "callId": block.tool_use_id,
            "content": parts if has_files else "\n".join(texts),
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
                self.cites_text_blocks |= block.citations.enabled
                yield from map(_text, filter(None, (block.title, block.context)))
                yield from self._all_parts((*field, "source", "content"), block.source.content)
            case schema.MediaBlock(source=schema.BlockSource(type="base64" | "text" | "url")):
                if block.context:
                    yield _text(block.context)
                yield _media((*field, "source"), block, cache)
            case schema.SearchResultBlock():
                self.cites_text_blocks |= block.citations.enabled
                lines = [block.title, block.source, *(text.text for text in block.content)]
                yield _text("\n".join(lines), cache)
            case schema.OtherBlock(type="tool_reference"):
                yield _text(f"The tool {block.tool_name} can now be used.", cache)
            case schema.ToolUseBlock() | schema.ThinkingBlock() | schema.ToolResultBlock():
                raise invalid(field, f"a {block.type} block cannot stand here")
            case _:
                self._found_essential(field)
                yield _text(f"({block.type})")  # This keeps the unified message valid.


def _placed(field: FieldPath, blocks: Sequence[Block], written: Any) -> list[_Placed]:
    as_list = [{"type": "text", "text": written}] if isinstance(written, str) else written or []
    pairs = enumerate(zip(blocks, as_list, strict=True))
    return [_Placed((*field, at), block, its_json) for at, (block, its_json) in pairs]


def cache_of(control: schema.CacheControl | None) -> JsonObject | None:
    if control is None:
        return None
    return {"ttlSeconds": _HOUR} if control.ttl == "1h" else {}


def _text(text: str, cache: JsonObject | None = None) -> JsonObject:
    return {"type": "text", "text": text, "cache": cache}


def _media(field: FieldPath, block: schema.MediaBlock, cache: JsonObject | None) -> DecodedFile:
    source = block.source
    more = {"filename": block.title, "cache": cache, "citations": block.citations.enabled}
    if source.type == "text":
        data = base64.b64encode(source.data.encode() or b" ").decode()
        return media(field, as_data_url(data), "text/plain", **more)
    if source.type == "base64":
        return media(field, as_data_url(source.data), source.media_type, **more)
    if block.type == "image":
        return image(field, source.url, **more)
    return media(field, source.url, "application/pdf", **more)


def _turn(blocks: list[_Placed]) -> JsonObject:
    """Decode a turn. A server tool's blocks are left out, since its text tells enough."""
    text: list[str] = []
    thinking, calls = [], []
    signed = cache = last_text_in = None
    for field, block, _ in blocks:
        if block.cache_control:
            cache = cache_of(block.cache_control)
        match block:
            case schema.TextBlock():
                # Citations split a sentence into blocks, but another message is another paragraph.
                if last_text_in not in (None, field[1]) and block.text:
                    text.append("\n\n")
                text.append(block.text)
                last_text_in = field[1] if block.text else last_text_in
            case schema.ToolUseBlock():
                calls.append(
                    {"id": block.id, "name": block.name or "unnamed", "input": block.input}
                )
            case schema.ThinkingBlock():
                thinking.append(block.thinking)
                signature = block.signature or block.data
                signed = reasoning_state.blocks_in(signature, field) or signed
                if signature and not signature.startswith(reasoning_state.MARK):
                    signed = signed or _WITH_THE_CLIENT
            case schema.OtherBlock(type="compaction", content=str(summary)):
                text.append(f"{summary}\n\n")
            case schema.ToolResultBlock():
                raise invalid(field, "a tool_result block belongs in the next user message")
    return {
        "role": "assistant",
        "content": "".join(text),
        "toolCalls": calls,
        "reasoning": "".join(thinking),
        "blocks": signed,
        "cache": cache,
    }
