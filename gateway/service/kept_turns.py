"""Turns that are kept for a client which sends back only a call's id, name and arguments.

Providers want a turn's signed thinking back with the results of its calls. So each turn with calls
is stored under a digest of those calls, and takes the place of a bare turn that has the same ones.

Some models count their calls, as in `call_0` or Kimi's `functions.weather:0`, so two conversations
can have equal calls. Such a turn's name also has a digest of the whole conversation before it. A
turn with a random id needs none, and so is still found after its client has trimmed the history.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import cast

from pydantic import TypeAdapter

from gateway.model.errors import GatewayError
from gateway.model.events import Emit, Ending, NewMessage, Turn, WholeCall
from gateway.model.job import Job
from gateway.model.messages import AssistantMessage, MediaPart, Message, UserMessage
from gateway.model.request import Request
from gateway.service import agent_as_model
from gateway.service.conversation_store import ConversationStore
from gateway.service.middleware import JobMiddleware, RequestContext
from gateway.util import jsonio
from gateway.util.offload import offload_if_large

_MESSAGES = TypeAdapter(list[Message], config={"defer_build": True})
_WORDS_AT_START = re.compile(r"^([a-z]+[_-])+")
_LONG_RUN = re.compile(r"[A-Za-z0-9_-]{20}")
_GONE = "a turn with calls is no longer kept or was edited, so it went without any thinking it had"


def digest_of(calls: Iterable[WholeCall]) -> str:
    """Hash calls alike in any order, and after JavaScript has rounded their numbers."""
    named = {call["id"]: [call["name"], call["input"]] for call in calls}
    rounded = json.loads(jsonio.dumps(named), parse_int=float)
    return hashlib.sha256(json.dumps(rounded, sort_keys=True).encode()).hexdigest()


def digest_of_text(text: str) -> str:
    """Hash a text without its white space, which clients trim, and add between parts."""
    return hashlib.sha256("".join(text.split()).encode()).hexdigest()


async def restore(
    context: RequestContext, conversations: ConversationStore, size: int, *, serves_agent: bool
) -> None:
    """Put back the turns that the client has stripped, and have the coming answer kept."""
    messages, names = context.request.messages, _Names(context.request)
    bare = await offload_if_large(size, names.of_bare_turns)
    found: dict[int, bytes | None] = {}
    with suppress(GatewayError):  # an answer without earlier thinking is better than none
        found = dict(zip(bare, await conversations.read(list(bare.values())), strict=True))
        missing = [position for position, value in found.items() if value is None]
        if missing and conversations.may_have_legacy:
            legacy = await offload_if_large(size, lambda: list(map(names.legacy, missing)))
            found.update(zip(missing, await conversations.read_legacy(legacy), strict=True))
    restored = await offload_if_large(conversations.bytes_read, lambda: _restored(messages, found))
    # Providers need only the thinking of the tool loop that is still going on.
    asked_at = max((at for at, m in enumerate(messages) if isinstance(m, UserMessage)), default=-1)
    is_missed = any(position > asked_at and position not in restored for position in bare)
    if is_missed and (conversations.is_on or context.request.reasoning):
        context.warn("messages", _GONE)
    context.replace_messages(restored)
    if conversations.is_on:
        context.middleware.append(lambda job: _TurnKeeper(conversations, job, names, serves_agent))


class _Names:
    """The names under which the turns of one conversation are stored."""

    def __init__(self, request: Request) -> None:
        self._request = request

    def followed_by(self, added: Sequence[NewMessage]) -> "_Names":
        messages = [*self._request.messages, *_MESSAGES.validate_python(added)]
        return _Names(self._request.model_copy(update={"messages": messages}))

    def of_bare_turns(self) -> dict[int, str]:
        """Name each turn that has calls and no blocks, by its position."""
        return {
            position: self.of(_calls_in(message), position)
            for position, message in enumerate(self._request.messages)
            if isinstance(message, AssistantMessage) and message.tool_calls and not message.blocks
        }

    def of(self, calls: Sequence[WholeCall], position: int) -> str:
        """Name the turn at a position. At -1 is the turn that follows the last message."""
        conversation = "" if any(map(_has_random_id, calls)) else self._conversations[position]
        return f"turn/{digest_of(calls)}/{conversation}"

    def legacy(self, position: int) -> str:
        """Name a turn as release dff10b0 did, which hashed only the user's own messages."""
        calls = _calls_in(cast(AssistantMessage, self._request.messages[position]))
        is_unique = any(_LONG_RUN.search(c["id"]) and c["name"] not in c["id"] for c in calls)
        return f"turn/{digest_of(calls)}/{'' if is_unique else self._questions[position]}"

    @cached_property
    def _conversations(self) -> list[str]:
        """A digest of all that comes before each message, and lastly of the whole request."""
        running = hashlib.sha256(jsonio.dumps([self._request.system, self._request.context]))
        digests = [running.hexdigest()]
        for message in self._request.messages:
            running.update(jsonio.dumps([message.role, *_content_of(message)]))
            digests.append(running.hexdigest())
        return digests

    @cached_property
    def _questions(self) -> list[str]:
        running, digests = hashlib.sha256(jsonio.dumps(self._request.user)), []
        for message in self._request.messages:
            for part in message.parts if isinstance(message, UserMessage) else ():
                running.update((part if isinstance(part, str) else part.as_url).encode())
            digests.append(running.hexdigest())
        return digests


def _calls_in(turn: AssistantMessage) -> list[WholeCall]:
    return [WholeCall(id=call.id, name=call.name, input=call.input) for call in turn.tool_calls]


def _has_random_id(call: WholeCall) -> bool:
    """Whether an id is long and varied after its prefix, as `call_000000000000000001` is not."""
    rest = _WORDS_AT_START.sub("", call["id"])
    return len(rest) >= 16 and len(set(rest)) >= 8 and call["name"] not in call["id"]


def _content_of(message: Message) -> list[str]:
    """List what a message says, without what clients change from one request to the next."""
    if isinstance(message, AssistantMessage):
        return [digest_of_text(message.content), digest_of(_calls_in(message))]
    if isinstance(message.content, str):
        return [message.content]
    return [part.as_url if isinstance(part, MediaPart) else part.text for part in message.content]


class _TurnKeeper(JobMiddleware):
    """Stores each turn with calls that its job ends in."""

    def __init__(
        self, conversations: ConversationStore, job: Job, names: _Names, serves_agent: bool
    ) -> None:
        super().__init__(job)
        self._conversations = conversations
        self._names = names
        self._serves_agent = serves_agent

    async def run(self, emit: Emit) -> Ending:
        ending = await self._job.run(emit)
        if values := {
            names.of(turn["toolCalls"], position): _value(turn, messages)
            for names, position, turn, messages in self._turns(ending)
            if turn.get("toolCalls")
        }:
            await self._conversations.write(values)
        return ending

    def _turns(self, ending: Ending) -> Iterator[tuple[_Names, int, Turn, list[NewMessage]]]:
        """Yield each turn that the client sees, with its place and the messages it stands for."""
        if ending["type"] == "done":
            yield self._names, -1, ending["message"], [ending["message"]]
        elif ending["type"] == "agent.completed" and self._serves_agent:
            yield self._names, -1, agent_as_model.as_one_turn(ending), ending["messages"]
        elif ending["type"] == "agent.completed":
            added = ending["messages"]
            names = self._names.followed_by(added)
            for position, message in enumerate(added, -1 - len(added)):
                if message["role"] == "assistant":
                    yield names, position, message, [message]


def _value(turn: Turn, messages: list[NewMessage]) -> bytes:
    """Encode a turn. One with nothing to lose is stored empty, so that it causes no warning."""
    is_signed = "blocks" in turn or any("providerMetadata" in call for call in turn["toolCalls"])
    if messages == [turn] and not is_signed:
        return b"{}"
    return jsonio.dumps({"text": digest_of_text(turn["content"]), "messages": messages})


def _restored(
    messages: Sequence[Message], values: Mapping[int, bytes | None]
) -> dict[int, list[Message]]:
    restored: dict[int, list[Message]] = {}
    for position, value in values.items():
        if value and (kept := _in_place_of(cast(AssistantMessage, messages[position]), value)):
            restored[position] = kept
    return restored


def _in_place_of(bare: AssistantMessage, value: bytes) -> list[Message] | None:
    """Return the stored messages for a bare turn, unless its text was edited. It may have none."""
    kept = jsonio.loads(value)
    if not kept:
        return [bare]
    # Pydantic AI sends thinking back as text in tags, for a model name that it does not know.
    text = bare.content
    if text.startswith("<think>"):
        text = text.rpartition("</think>")[2]
    if text.strip() and kept["text"] not in map(digest_of_text, (text, bare.content)):
        return None
    *earlier, last = _MESSAGES.validate_python(kept["messages"])
    return [*earlier, last.model_copy(update={"cache": bare.cache}) if bare.cache else last]
