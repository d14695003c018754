"""A request's history, made ready for one model.

Whatever a client has saved is sent in the nearest form that the model takes, so that one odd
message cannot block its conversation. Blocks go back only to their origin; any other provider gets
the turn rebuilt from its text and calls. The same history always gives the same result, which
signatures and prompt caches rely on.
"""

import base64
import hashlib
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from pydantic import ValidationError

from gateway.model.errors import invalid
from gateway.model.messages import (
    AssistantMessage,
    Blocks,
    Cache,
    MediaPart,
    SystemMessage,
    TextPart,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from gateway.providers import generated_files
from gateway.providers.adapt import caching
from gateway.providers.adapt.draft import Draft
from gateway.providers.adapt.request import sendable_name
from gateway.util import jsonio
from gateway.util.json_shapes import shape
from gateway.util.jsonio import JsonObject

# These stand in for what a model insists on and a history lacks.
START, CONTINUE, STOPPED, EMPTY = "(start)", "(continue)", "(stopped)", "(empty)"
MADE_A_FILE = "(made a file)"

# What parsers are known to put in a call's `providerMetadata`: Gemini's signature, in its own wire
# and as Chat Completions servers relay it.
_SIGNATURE = shape("thought_signature")
CALL_EXTRAS = shape(
    "thought_signature", extra_content=shape(google=_SIGNATURE), provider_specific_fields=_SIGNATURE
)
CALL_METADATA = shape("origin thoughtSignature", extras=CALL_EXTRAS)

_USUAL_IMAGE = re.compile(r"image/(png|jpeg|gif|webp)")
_TEXT_TYPE = re.compile(
    r"text/.*|application/(.*\+)?(x-)?(json|ndjson|xml|yaml|toml|javascript|typescript|sql|sh)"
)


@dataclass(slots=True)
class Exchange:
    """A tool call and its result."""

    id: str
    name: str
    input: JsonObject
    metadata: JsonObject
    result: str = ""
    failed: bool = False
    images: Sequence[MediaPart] = ()

    @property
    def result_parts(self) -> list[str | MediaPart]:
        return [self.result, *self.images] if self.result.strip() else [*self.images]

    @property
    def result_text(self) -> str:
        """For wires that have no error flag."""
        return f"Error: {self.result}" if self.failed else self.result


class PastTurn(NamedTuple):
    text: str
    exchanges: list[Exchange]
    blocks: list[JsonObject]
    reasoning: str = ""


class UserTurn(NamedTuple):
    """All that came between two of the assistant's turns, but for results."""

    parts: list[str | MediaPart]

    @property
    def plain_text(self) -> str | None:
        """The content, if all of it is text."""
        if len(self.parts) == 1:
            return self.parts[0] if isinstance(self.parts[0], str) else None
        texts = [part for part in self.parts if isinstance(part, str)]
        return "\n\n".join(texts) if len(texts) == len(self.parts) else None


class Conversation(NamedTuple):
    system_parts: list[str]
    turns: list[UserTurn | PastTurn]
    """The first is the user's, and no two of the user's are neighbours."""
    markers: caching.Markers

    @property
    def system(self) -> str:
        return "\n\n".join(self.system_parts)


def prepare(draft: Draft, origin: str) -> Conversation:
    return _Builder(draft, origin).build()


def open_blocks(blocks: Blocks, position: int) -> list[JsonObject]:
    try:
        items = jsonio.loads(blocks.data)
    except ValueError:
        items = None
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise invalid(("messages", position, "blocks"), "send it back as it came, or leave it out")
    return items


def alternate(turns: Iterable[tuple[str, list[JsonObject]]], key: str) -> list[JsonObject]:
    """Messages from (role, parts) pairs, with neighbours of one role merged."""
    messages: list[JsonObject] = []
    for role, parts in turns:
        if messages and messages[-1]["role"] == role:
            messages[-1][key].extend(parts)
        elif parts:
            messages.append({"role": role, key: list(parts)})
    return messages


def text_of(file: MediaPart) -> str:
    return base64.b64decode(file.data or "").decode("utf-8-sig", errors="replace")


class _Builder:
    def __init__(self, draft: Draft, origin: str) -> None:
        self._draft, self._profile, self._origin = draft, draft.profile, origin
        self._tool_names = {tool.name for tool in draft.request.tools}
        self._system: list[str] = []
        self._turns: list[UserTurn | PastTurn] = []
        self._calls: dict[str, tuple[Exchange, caching.Place]] = {}
        self._cached: dict[caching.Place, Cache] = {}

    def build(self) -> Conversation:
        request = self._draft.request
        if request.system and not request.system.isspace():
            self._system.append(request.system)
        for position, message in enumerate(request.history):
            if isinstance(message, UserMessage):
                self._add_user(message)
            elif isinstance(message, AssistantMessage):
                self._add_assistant(message, position)
            elif isinstance(message, ToolMessage):
                self._add_result(message)
            elif message.content.strip():
                self._add_system(message)
        self._mend_ending()
        if self._draft.request_in_words and isinstance(first := self._turns[0], UserTurn):
            first.parts.append(self._draft.request_in_words)
        for position, tool in enumerate(request.tools):
            self._cache(tool.cache, (caching.TOOLS, position))
        if request.cache:  # what all conversations share, and all of this one
            if self._system:
                self._cache(request.cache, (caching.SYSTEM, len(self._system) - 1))
            self._cache(request.cache)
        markers = caching.place_markers(self._draft, self._cached)
        return Conversation(self._system, self._turns, markers)

    def _add_system(self, message: SystemMessage) -> None:
        if self._turns and self._profile.binds_thinking_to_prefix:
            # In the system prompt, it would change what the earlier turns' thinking is bound to.
            self._say(f"<system>\n{message.content}\n</system>")
            self._cache(message.cache)
        else:
            self._system.append(message.content)
            self._cache(message.cache, (caching.SYSTEM, len(self._system) - 1))

    def _add_user(self, message: UserMessage) -> None:
        if isinstance(message.content, str):
            if message.content:
                self._say(message.content)
            return
        for part in message.content:
            if isinstance(part, TextPart):
                self._say(part.text)
            else:
                self._attach(part)
            self._cache(part.cache)

    def _attach(self, file: MediaPart) -> None:
        name = f" name={jsonio.dumps(file.filename).decode()}" if file.filename else ""
        is_text = file.data and _TEXT_TYPE.fullmatch(file.media_type)
        if is_text and file.media_type not in self._profile.text_files:
            self._say(f"<file{name}>\n{text_of(file)}\n</file>")
            return
        if name:  # few wires have a field for it, and none for an image's
            self._say(f"<file{name}/>")
        self._say(file)

    def _say(self, part: str | MediaPart) -> None:
        """Add to the user's turn, or begin one."""
        last = self._turns[-1] if self._turns else None
        if isinstance(last, UserTurn):
            last.parts.append(part)
            return
        if last and last.exchanges and self._profile.needs_reply_to_results:
            self._turns.append(PastTurn(STOPPED, [], []))
        self._turns.append(UserTurn([part]))

    def _add_assistant(self, message: AssistantMessage, position: int) -> None:
        blocks = self._own_blocks(message.blocks, position) if message.blocks else []
        files = self._files(message.blocks, blocks, position) if message.blocks else []
        blocks = [block for block in blocks if block.get("type") != generated_files.FILE]
        text = "" if message.content.isspace() else message.content
        if not (text or message.tool_calls or blocks):
            if not files:
                return
            text = MADE_A_FILE
        if not self._turns:
            self._say(START)
        turn = PastTurn(text, [], blocks, message.reasoning)
        for call in message.tool_calls:
            exchange = self._exchange(call)
            fits = self._profile.call_ids.fullmatch(call.id) and call.id not in self._calls
            if not fits and not blocks:
                exchange.id = _portable_id(call.id, position)
            turn.exchanges.append(exchange)
            self._calls[call.id] = exchange, (len(self._turns), len(turn.exchanges))
        if message.cache:
            self._cache(message.cache, (len(self._turns), 0))
        self._turns.append(turn)
        for file in files:
            self._show_made(file)

    def _files(self, blocks: Blocks, own: list[JsonObject], position: int) -> list[JsonObject]:
        if not own and not generated_files.may_hold_files(blocks.data):
            return []
        return list(
            generated_files.files_in(own or open_blocks(blocks, position), are_own=bool(own))
        )

    def _show_made(self, made: JsonObject) -> None:
        """A file that not every provider reads is only named, so that it blocks no conversation."""
        media_type = str(made.get("mediaType")).partition(";")[0]
        is_seen = self._profile.takes_made_images and _USUAL_IMAGE.fullmatch(media_type)
        if is_seen or _TEXT_TYPE.fullmatch(media_type):
            fields = {"type": "file", "mediaType": media_type, "data": made.get("data")}
            with suppress(ValidationError):
                file = MediaPart.model_validate(fields)
                self._say("You made this file in your last turn:")
                self._attach(file)
                return
        place = f", at {made['url']}" if made.get("url") else ""
        self._say(f"You made a file of type {media_type} in your last turn{place}.")
        self._draft.warn("messages", "a file that the model made earlier was named, but not sent")

    def _own_blocks(self, blocks: Blocks, position: int) -> list[JsonObject]:
        if blocks.origin != self._origin:
            return []
        if not self._profile.takes_blocks:
            self._draft.warn("messages", "earlier thinking was left out, since it was refused")
            return []
        return open_blocks(blocks, position)

    def _exchange(self, call: ToolCall) -> Exchange:
        metadata = call.provider_metadata or {}
        is_own = metadata.get("origin") == self._origin and self._profile.takes_blocks
        name = self._draft.sent_names.get(call.name) or sendable_name(
            call.name, self._profile.tool_names, self._tool_names
        )
        return Exchange(call.id, name, call.input, metadata if is_own else {})

    def _add_result(self, message: ToolMessage) -> None:
        exchange, place = self._calls[message.call_id]
        exchange.result, exchange.failed = message.text, message.is_error
        self._cache(message.cache, place)
        if isinstance(message.content, str):
            return
        for part in message.content:
            self._cache(part.cache, place)
        media = message.media
        has_room = self._profile.takes_images_in_results and not message.is_error
        if has_room and all(part.is_image and part.data for part in media):
            exchange.images = media
            return
        self._say(f"This is part of the result of {exchange.name} ({exchange.id}):")
        for part in media:
            self._attach(part)

    def _mend_ending(self) -> None:
        if not self._turns:
            self._say(START)
        last = self._turns[-1]
        if isinstance(last, UserTurn) or last.exchanges or _was_paused(last):
            return
        if not self._profile.takes_prefill:
            self._say(CONTINUE)
            reason = "since this model does not continue an assistant's turn"
            self._draft.warn("messages", f"a request to continue was added, {reason}")
        elif self._profile.trims_prefill:
            self._turns[-1] = last._replace(text=last.text.rstrip())
            if last.blocks and isinstance(text := last.blocks[-1].get("text"), str):
                last.blocks[-1]["text"] = text.rstrip()

    def _cache(self, cache: Cache | None, place: caching.Place | None = None) -> None:
        """Without a `place`, at the end of the turns so far."""
        if cache is None:
            return
        if place is None:
            last = self._turns[-1]
            part = len(last.parts) - 1 if isinstance(last, UserTurn) else len(last.exchanges)
            place = len(self._turns) - 1, part
        self._cached[place] = cache


def _was_paused(turn: PastTurn) -> bool:
    """Every Claude continues a turn in which it runs tools of its own."""
    return any(str(block.get("type")).endswith("_tool_use") for block in turn.blocks)


def _portable_id(call_id: str, position: int) -> str:
    """Nine letters and digits, which Mistral demands and every other provider accepts."""
    return hashlib.sha256(f"{position}:{call_id}".encode()).hexdigest()[:9]
