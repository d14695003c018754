"""Turns that are kept for a client which sends back only a call's id, name and arguments.

Providers want a turn's signed thinking back with the results of its calls. So each turn with calls
is kept under a digest of those calls, and takes the place of a bare turn that has the same ones.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import cast

from pydantic import TypeAdapter, ValidationError

from gateway.model.errors import GatewayError
from gateway.model.events import Emit, Ending, NewMessage, Turn, WholeCall
from gateway.model.job import Job
from gateway.model.messages import AssistantMessage, Message, UserMessage
from gateway.model.request import Request
from gateway.service import agent_as_model
from gateway.service.conversation_store import ConversationStore, Key
from gateway.service.middleware import JobMiddleware, RequestContext
from gateway.util import jsonio
from gateway.util.offload import offload_if_large

_MESSAGES = TypeAdapter(list[Message], config={"defer_build": True})
_RANDOM = re.compile(r"[A-Za-z0-9_-]{20}")
_GONE = "a turn with calls is no longer kept or was edited, so it went without any thinking it had"


def digest_of(calls: Iterable[WholeCall]) -> str:
    """The same in any order, and after JavaScript has made 1 of 1.0 and rounded long numbers."""
    named = {call["id"]: [call["name"], call["input"]] for call in calls}
    rounded = json.loads(jsonio.dumps(named), parse_int=float)
    return hashlib.sha256(json.dumps(rounded, sort_keys=True).encode()).hexdigest()


def digest_of_text(text: str) -> str:
    """Without its white space, which clients trim, and add between parts."""
    return hashlib.sha256("".join(text.split()).encode()).hexdigest()


async def restore(
    context: RequestContext, conversations: ConversationStore, size: int, *, serves_agent: bool
) -> None:
    """Puts back what the client has dropped, and has the coming answer kept."""
    messages = context.request.messages
    bare, questions = await offload_if_large(size, lambda: _bare_turns(context.request))
    values: Sequence[bytes | None] = [None] * len(bare)
    with suppress(GatewayError):  # an answer without earlier thinking is better than none
        values = await conversations.recall(list(bare.values()))
    found = dict(zip(bare, values, strict=True))
    restored = await offload_if_large(conversations.bytes_read, lambda: _restored(messages, found))
    # Providers need only the thinking of the tool loop that is still going on.
    asked_at = max((at for at, m in enumerate(messages) if isinstance(m, UserMessage)), default=-1)
    is_missed = any(position > asked_at and position not in restored for position in bare)
    if is_missed and (conversations.is_on or context.request.reasoning):
        context.warn("messages", _GONE)
    context.replace_messages(restored)
    if conversations.is_on:
        context.middleware.append(lambda job: _Kept(conversations, job, questions, serves_agent))


class _Kept(JobMiddleware):
    def __init__(
        self, conversations: ConversationStore, job: Job, questions: str, serves_agent: bool
    ) -> None:
        super().__init__(job)
        self._conversations = conversations
        self._questions = questions
        self._serves_agent = serves_agent

    async def run(self, emit: Emit) -> Ending:
        ending = await self._job.run(emit)
        if values := {
            _key(turn["toolCalls"], self._questions): _value(turn, messages)
            for turn, messages in self._turns(ending)
            if turn.get("toolCalls")
        }:
            await self._conversations.keep(values)
        return ending

    def _turns(self, ending: Ending) -> Iterator[tuple[Turn, list[NewMessage]]]:
        """Each turn that the client sees, with the messages that it stands for."""
        if ending["type"] == "done":
            yield ending["message"], [ending["message"]]
        elif ending["type"] == "agent.completed" and self._serves_agent:
            yield agent_as_model.as_one_turn(ending), ending["messages"]
        elif ending["type"] == "agent.completed":
            for message in ending["messages"]:
                if message["role"] == "assistant":
                    yield message, [message]


def _value(turn: Turn, messages: list[NewMessage]) -> bytes:
    """Of a turn with nothing to lose only that fact is kept, so that it causes no warning."""
    is_signed = "blocks" in turn or any("providerMetadata" in call for call in turn["toolCalls"])
    if messages == [turn] and not is_signed:
        return b"{}"
    return jsonio.dumps({"text": digest_of_text(turn["content"]), "messages": messages})


def _key(calls: Sequence[WholeCall], questions: str) -> Key:
    """Some models count their calls, as in `call_0` or Kimi's `functions.weather:0`.

    Two conversations of one caller can then have equal calls, so they are told apart by their
    end user and their questions.
    """
    is_unique = any(_RANDOM.search(c["id"]) and c["name"] not in c["id"] for c in calls)
    return Key(f"turn/{digest_of(calls)}/{'' if is_unique else questions}")


def _bare_turns(request: Request) -> tuple[dict[int, Key], str]:
    """The keys of turns with calls and no blocks, by position; and a digest of all questions."""
    keys, questions = {}, hashlib.sha256(jsonio.dumps(request.user))
    for position, message in enumerate(request.messages):
        if isinstance(message, UserMessage):
            for part in message.parts:
                questions.update((part if isinstance(part, str) else part.as_url).encode())
        elif isinstance(message, AssistantMessage) and message.tool_calls and not message.blocks:
            calls = [WholeCall(id=c.id, name=c.name, input=c.input) for c in message.tool_calls]
            keys[position] = _key(calls, questions.hexdigest())
    return keys, questions.hexdigest()


def _restored(
    messages: Sequence[Message], values: Mapping[int, bytes | None]
) -> dict[int, list[Message]]:
    restored: dict[int, list[Message]] = {}
    for position, value in values.items():
        if value and (kept := _in_place_of(cast(AssistantMessage, messages[position]), value)):
            restored[position] = kept
    return restored


def _in_place_of(bare: AssistantMessage, value: bytes) -> list[Message] | None:
    """Many loops drop a turn's text too. Text that has been edited must not be undone."""
    kept = jsonio.loads(value)
    if not kept:
        return [bare]
    # Pydantic AI sends thinking back as text in tags, for a model name that it does not know.
    text = bare.content
    if text.startswith("<think>"):
        text = text.rpartition("</think>")[2]
    if text.strip() and kept["text"] not in map(digest_of_text, (text, bare.content)):
        return None
    try:
        *earlier, last = _MESSAGES.validate_python(kept["messages"])
    except ValidationError:  # a newer replica wrote it
        return None
    return [*earlier, last.model_copy(update={"cache": bare.cache}) if bare.cache else last]
