"""Stored responses, and the conversations that `previous_response_id` makes of them.

A response is stored as two values. One is the response itself, which also serves each of its items.
The other is its entry in its conversation: the items that it added, and the ids of the entries just
before it. So each turn is stored once. Reading a conversation renews all of its entries, and it
lasts for as long as it is used.
"""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

from typing_extensions import TypedDict

from gateway.formats.errors import ErrorReply
from gateway.formats.responses import ids, reasoning_state
from gateway.formats.responses.response import Response
from gateway.model.errors import GatewayError
from gateway.model.events import CompletionStreamEvent, Emit, Ending, Event, Turn
from gateway.model.job import Job
from gateway.service.conversation_store import ConversationStore
from gateway.service.middleware import JobMiddleware, MiddlewareContext
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject
from gateway.util.offload import offload_if_large

MIDDLEWARE = "store_response"
_RESPONSE, _ENTRY = "response/", "entry/"
_MAX_DEPTH = 2 * jsonio.MAX_DEPTH  # we nest what a client has sent
_STOPPED = ErrorReply(409, "cancelled", "the response was stopped, or its client left")


class StoredResponse(TypedDict):
    response: JsonObject
    unseen: list[JsonObject]
    """A reasoning item with the turn's blocks, if the client was given none that has them."""


class Conversation(NamedTuple):
    """A conversation's items, and the ids of the responses whose entries hold them."""

    items: list[JsonObject]
    response_ids: list[str]

    def next_entry(self, input_items: list[JsonObject]) -> JsonObject:
        """Begin the entry of a response that continues this conversation.

        After n entries it lists as many ids as the largest power of two that divides n. Entries
        stay small on average, and a conversation of n entries is still found in log n steps.
        """
        if not (count := len(self.response_ids)):  # a legacy conversation has items but no entry
            return {"earlier": [], "items": self.items + input_items}
        return {"earlier": self.response_ids[-(count & -count) :], "items": input_items}


class ResponseKeeper(JobMiddleware):
    """Stores a job's response, even one that broke off: its client may refer to what it got."""

    def __init__(self, job: Job, context: MiddlewareContext) -> None:
        super().__init__(job)
        options = context.options
        assert options.format_record, "every response has its head"
        self._context = context
        self._response = Response(options.format_record.value)
        self._entry = jsonio.dumps(options.middleware[MIDDLEWARE])  # bytes take far less room
        self._take(*context.logged_events)

    async def run(self, emit: Emit) -> Ending:
        def emit_and_take(events: Sequence[Event]) -> None:
            emit(events)
            self._take(*events)

        try:
            self._take(ending := await self._job.run(emit_and_take))
        except GatewayError as error:
            self._take(self._job.failed(error))
            await self._store()
            raise
        except asyncio.CancelledError:
            if not self._context.host.has_moved:
                self._response.fail(_STOPPED)
                await self._store()
            raise
        await self._store(ending["message"] if ending["type"] == "done" else None)
        return ending

    def _take(self, *events: Event) -> None:
        for event in events:
            self._response.take(cast(CompletionStreamEvent, event))

    async def _store(self, turn: Turn | None = None) -> None:
        response_id, response = self._response.id, self._response.as_json()
        unseen = reasoning_state.items_to_add(turn, response["output"]) if turn else []
        stored = StoredResponse(response=response, unseen=unseen)
        entry = b'{"input":%b,"output":%b}' % (self._entry, jsonio.dumps(_output_of(stored)))
        await self._context.conversations.write_by_id(
            {_RESPONSE + response_id: jsonio.dumps(stored)}, bulky={_ENTRY + response_id: entry}
        )


async def responses(
    conversations: ConversationStore, response_ids: Iterable[str]
) -> dict[str, StoredResponse]:
    """Return those of the responses that are still stored, by their ids."""
    wanted = list(filter(ids.is_response_id, set(response_ids)))  # no id can name another value
    values = await conversations.read_by_id([_RESPONSE + each for each in wanted])
    found = {each: value for each, value in zip(wanted, values, strict=True) if value}
    missing = [each for each in wanted if each not in found]
    legacy = zip(missing, await conversations.read_legacy(missing), strict=True)
    found.update((each, value) for each, value in legacy if value)
    return dict(zip(found, await _decoded(found.values()), strict=True))


async def conversation(conversations: ConversationStore, response_id: str) -> Conversation | None:
    """Return the conversation up to and including a response, or None if any of it is gone."""
    if not ids.is_response_id(response_id):
        return None
    found, wanted = Conversation([], []), [response_id]
    while wanted:
        values = await conversations.read_by_id([_ENTRY + each for each in wanted], renew=True)
        if None in values:
            return await _legacy_conversation(conversations, response_id)
        entries = await _decoded(filter(None, values))
        found.items[:0] = (
            i for entry in entries for i in entry["input"]["items"] + entry["output"]
        )
        found.response_ids[:0] = wanted
        wanted = entries[0]["input"]["earlier"]
    return found


async def _legacy_conversation(
    conversations: ConversationStore, response_id: str
) -> Conversation | None:
    """Read a conversation that release dff10b0 stored, with its whole input in one value."""
    (value,) = await conversations.read_legacy([f"input/{response_id}"], is_bulky=True)
    if value and (stored := (await responses(conversations, [response_id])).get(response_id)):
        (input_items,) = await _decoded([value])
        return Conversation(input_items + _output_of(stored), [])
    return None


def _output_of(stored: StoredResponse) -> list[JsonObject]:
    """List what a response adds to its conversation, which leaves out a call that broke off."""
    output = stored["response"]["output"]
    whole = (item for item in output if "call_id" not in item or item["status"] == "completed")
    return [*whole, *stored["unseen"]]


async def _decoded(values: Iterable[bytes]) -> list[Any]:
    text = b"[%b]" % b",".join(values)
    decoded: list[Any] = await offload_if_large(len(text), lambda: jsonio.loads(text, _MAX_DEPTH))
    return decoded
