"""Adapting a request's messages to one model.

Whatever a client has saved is sent in the nearest form that the model takes, so that one odd
message cannot block its conversation. Blocks go back only to their origin; any other provider gets
the turn rebuilt from its text and calls. The same history always gives the same result, which
signatures and prompt caches rely on.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import ValidationError

from gateway.model.errors import GatewayError, invalid, unsupported
from gateway.model.messages import (
    AssistantMessage,
    Blocks,
    Cache,
    MediaPart,
    Message,
    SystemMessage,
    TextPart,
    ToolCall,
    ToolMessage,
    UserMessage,
    is_text_type,
)
from gateway.model.request import Reasoning, portable_name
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
# and as Chat Completions servers pass it on.
_SIGNATURE = shape("thought_signature")
CALL_EXTRAS = shape(
    "thought_signature", extra_content=shape(google=_SIGNATURE), provider_specific_fields=_SIGNATURE
)
CALL_METADATA = shape("origin thoughtSignature", extras=CALL_EXTRAS)

_USUAL_IMAGE = re.compile(r"image/(png|jpeg|gif|webp)")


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
        """The result as one text, for the wires that have no error flag."""
        return f"Error: {self.result}" if self.failed else self.result


class PastTurn(NamedTuple):
    """An earlier turn of the assistant, with the results of its calls."""

    text: str
    exchanges: list[Exchange]
    blocks: list[JsonObject]
    reasoning: str = ""
    name: str | None = None
    phase: str | None = None


class UserTurn(NamedTuple):
    """What came between two of the assistant's turns, but for results."""

    parts: list[str | MediaPart]
    role: Literal["user", "system"] = "user"
    name: str | None = None

    @property
    def plain_text(self) -> str | None:
        """The content, if all of it is text."""
        if len(self.parts) == 1:
            return self.parts[0] if isinstance(self.parts[0], str) else None
        texts = [part for part in self.parts if isinstance(part, str)]
        return "\n\n".join(texts) if len(texts) == len(self.parts) else None


class Conversation(NamedTuple):
    """A history in the shape that an adapter writes its messages from."""

    system_parts: list[str]
    turns: list[UserTurn | PastTurn]
    """The first is the user's. Two of the user's are neighbours only if role or name differs."""
    markers: caching.Markers

    @property
    def system(self) -> str:
        return "\n\n".join(self.system_parts)


def adapt_history(
    draft: Draft, origin: str, check_media: Callable[[MediaPart], object]
) -> Conversation:
    return _Builder(draft, origin, check_media).build()


def add_prefill(draft: Draft, text: str) -> None:
    """End the history with the start of the answer, for the model to go on from."""
    request, profile = draft.request, draft.profile
    draft.prefill = text.rstrip() if profile.trims_prefill else text
    if not (profile.prefill and draft.prefill.strip()):
        raise unsupported("messages", "this model cannot go on from the start of its answer")
    history, content = request.history, draft.prefill
    last = history[-1]
    if isinstance(last, AssistantMessage) and not last.tool_calls:  # The client's own prefill.
        history = history[:-1]
        content = (last.content.rstrip() if profile.trims_prefill else last.content) + content
    begun = AssistantMessage(role="assistant", content=content)
    # Thinking comes before the text, and Claude rejects a prefill beside it.
    reasoning = Reasoning(effort="none") if request.reasoning or profile.thinks_by_default else None
    draft.change(messages=[*history, begun], prompt=None, reasoning=reasoning)


def open_blocks(blocks: Blocks, position: int) -> list[JsonObject]:
    try:
        items = jsonio.loads(blocks.data)
    except ValueError:
        items = None
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise invalid(("messages", position, "blocks"), "send it back as it came, or leave it out")
    return items


def alternate(turns: Iterable[tuple[str, list[JsonObject]]], key: str) -> list[JsonObject]:
    """Make messages of (role, parts) pairs, merging neighbours of one role."""
    messages: list[JsonObject] = []
    for role, parts in turns:
        if messages and messages[-1]["role"] == role:
            messages[-1][key].extend(parts)
        elif parts:
            messages.append({"role": role, key: list(parts)})
    return messages


def tagged_as_system(text: str) -> str:
    """A later system message, as it is said in a user's turn."""
    return f"<system>\n{text}\n</system>"


def in_place_of_file(media_type: str) -> str:
    """The text that stands for an earlier file which the model does not take."""
    return f"[A file of type {media_type} was here, which you cannot read.]"


class _Builder:
    def __init__(
        self, draft: Draft, origin: str, check_media: Callable[[MediaPart], object]
    ) -> None:
        self._check_media = check_media
        self._draft, self._profile, self._origin = draft, draft.profile, origin
        self._tool_names = {tool.name for tool in draft.request.tools}
        self._system: list[str] = []
        self._turns: list[UserTurn | PastTurn] = []
        self._calls: dict[str, tuple[Exchange, caching.Place]] = {}
        self._cached: dict[caching.Place, Cache] = {}
        self._speaker: str | None = None
        self._is_newest = False
        """Whether the message that is being added is the one that the user has just sent."""

    def build(self) -> Conversation:
        request = self._draft.request
        if request.system and not request.system.isspace():
            self._system.append(request.system)
        history = request.history
        newest = newest_question(history)
        for position, message in enumerate(history):
            self._is_newest, self._speaker = position == newest, self._name_of(message)
            if isinstance(message, UserMessage):
                self._add_user(message)
            elif isinstance(message, AssistantMessage):
                self._add_assistant(message, position)
            elif isinstance(message, ToolMessage):
                self._add_result(message)
            elif message.content.strip():
                self._add_system(message)
        self._speaker = None
        self._adapt_ending()
        if self._draft.request_in_words and isinstance(first := self._turns[0], UserTurn):
            first.parts.append(self._draft.request_in_words)
        for position, tool in enumerate(request.tools):
            self._cache(tool.cache, (caching.TOOLS, position))
        if cache := caching.whole_request_cache(self._draft):
            # One marker ends what all conversations share, and another ends this one.
            if self._system:
                self._cache(cache, (caching.SYSTEM, len(self._system) - 1))
            self._cache(cache)
        markers = caching.place_markers(self._draft, self._cached)
        return Conversation(self._system, self._turns, markers)

    def _name_of(self, message: Message) -> str | None:
        if not (isinstance(message, UserMessage | AssistantMessage) and message.name):
            return None
        if "name" not in self._profile.hints:
            self._warn_left_out("a message's `name`")
            return None
        return portable_name(message.name)

    def _warn_left_out(self, what: str) -> None:
        self._draft.warn("messages", f"{what} was left out, since this model does not take it")

    def _add_system(self, message: SystemMessage) -> None:
        """Add a system message. A later one stays in its place.

        In the system prompt it would change the prefix, which is cached and which Claude's earlier
        thinking is bound to.
        """
        if not self._turns:
            self._system.append(message.content)
            self._cache(message.cache, (caching.SYSTEM, len(self._system) - 1))
            return
        if self._profile.takes_later_system:
            self._turns.append(UserTurn([message.content], "system"))
        else:
            self._say(tagged_as_system(message.content))
        self._cache(message.cache)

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
        if file.media_type not in self._profile.text_files and (text := file.text) is not None:
            self._say(f"<file{name}>\n{text}\n</file>")
            if file.citations:
                self._warn_left_out("a file's `citations`")
            return
        if name:  # Few wires have a field for it, and none has one for an image's.
            self._say(f"<file{name}/>")
        if self._is_sent(file):
            self._say(self._with_known_hints(file))
        else:
            self._say(in_place_of_file(file.media_type))
            self._warn_left_out("an earlier image or file")

    def _is_sent(self, file: MediaPart) -> bool:
        """Whether a file goes to the model. One that the user has just attached always does."""
        if self._is_newest:
            return True
        try:
            self._check_media(file)
        except GatewayError:
            return False
        profile = self._profile
        return profile.takes_earlier_images if file.is_image else profile.takes_earlier_files

    def _with_known_hints(self, file: MediaPart) -> MediaPart:
        for hint in "detail", "citations":
            if getattr(file, hint) and hint not in self._profile.hints:
                self._warn_left_out(f"a file's `{hint}`")
                file = file.model_copy(update={hint: None})
        return file

    def _say(self, part: str | MediaPart) -> None:
        """Add to the user's turn, or begin one."""
        last = self._turns[-1] if self._turns else None
        if isinstance(last, UserTurn) and (last.role, last.name) == ("user", self._speaker):
            last.parts.append(part)
            return
        if isinstance(last, PastTurn) and last.exchanges and self._profile.needs_reply_to_results:
            self._turns.append(PastTurn(STOPPED, [], []))
        self._turns.append(UserTurn([part], name=self._speaker))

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
            self._turns.append(UserTurn([START]))
        if message.phase and "phase" not in self._profile.hints:
            self._warn_left_out("a message's `phase`")
        turn = PastTurn(text, [], blocks, message.reasoning, self._speaker, message.phase)
        for call in message.tool_calls:
            exchange = self._exchange(call)
            fits = self._profile.call_ids.fullmatch(call.id) and call.id not in self._calls
            if not fits and not blocks:
                exchange.id = portable_id(call.id, position)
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
        """Show the model a file that it made. One that not every provider reads is only named."""
        media_type = str(made.get("mediaType")).partition(";")[0]
        is_seen = self._profile.takes_made_images and _USUAL_IMAGE.fullmatch(media_type)
        if is_seen or is_text_type(media_type):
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
        if has_room and all(part.is_image and part.data and self._is_sent(part) for part in media):
            exchange.images = list(map(self._with_known_hints, media))
            return
        self._say(f"This is part of the result of {exchange.name} ({exchange.id}):")
        for part in media:
            self._attach(part)

    def _adapt_ending(self) -> None:
        if not self._turns:
            self._say(START)
        last = self._turns[-1]
        if isinstance(last, UserTurn) or last.exchanges or _was_paused(last):
            return
        if not (self._profile.takes_prefill or self._draft.prefill):
            self._say(CONTINUE)
            reason = "since this model does not continue an assistant's turn"
            self._draft.warn("messages", f"a request to continue was added, {reason}")
        elif self._profile.trims_prefill:
            self._turns[-1] = last._replace(text=last.text.rstrip())
            if last.blocks and isinstance(text := last.blocks[-1].get("text"), str):
                last.blocks[-1]["text"] = text.rstrip()

    def _cache(self, cache: Cache | None, place: caching.Place | None = None) -> None:
        """Ask for a marker at `place`, or else at the end of the turns so far."""
        if cache is None:
            return
        if place is None:
            last = self._turns[-1]
            part = len(last.parts) - 1 if isinstance(last, UserTurn) else len(last.exchanges)
            place = len(self._turns) - 1, part
        self._cached[place] = cache


def newest_question(history: Sequence[Message]) -> int | None:
    """The position of the user's last message, unless the assistant has spoken since."""
    for position in reversed(range(len(history))):
        if not isinstance(history[position], SystemMessage):
            return position if isinstance(history[position], UserMessage) else None
    return None


def _was_paused(turn: PastTurn) -> bool:
    """Whether Claude paused while it ran tools of its own. Every Claude continues such a turn."""
    return any(str(block.get("type")).endswith("_tool_use") for block in turn.blocks)


def portable_id(call_id: str, position: int) -> str:
    """Make an id of nine letters and digits, which Mistral demands and the others accept."""
    return hashlib.sha256(f"{position}:{call_id}".encode()).hexdigest()[:9]
