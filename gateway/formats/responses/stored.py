"""Responses on the shelf.

One value serves a response and all of its items. Its whole input is kept beside it, so that a
conversation does not depend on its oldest response.
"""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any, cast

from typing_extensions import TypedDict

from gateway.formats.errors import ErrorReply
from gateway.formats.responses import ids, reasoning_state
from gateway.formats.responses.response import Response
from gateway.model.errors import GatewayError
from gateway.model.events import CompletionStreamEvent, Emit, Ending, Event, Turn
from gateway.model.job import Job
from gateway.service.conversation_store import ConversationStore, Key
from gateway.service.job_spec import JobSpec
from gateway.service.middleware import JobMiddleware
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject
from gateway.util.offload import offload_if_large

MIDDLEWARE = "store_response"
_STOPPED = ErrorReply(409, "cancelled", "the response was stopped, or its client left")


class StoredResponse(TypedDict):
    response: JsonObject
    unseen: list[JsonObject]
    """A reasoning item with the turn's blocks, if the client was given none that has them."""


class Stored(JobMiddleware):
    """A response that broke off is kept too, since its client may refer to what it was sent."""

    def __init__(self, job: Job, spec: JobSpec, conversations: ConversationStore) -> None:
        super().__init__(job)
        assert spec.options.format_record, "every response has its head"
        self._conversations = conversations
        self._response = Response(spec.options.format_record.value)
        self._input_items = jsonio.dumps(spec.options.middleware[MIDDLEWARE]["input"])

    async def run(self, emit: Emit) -> Ending:
        def relay(events: Sequence[Event]) -> None:
            emit(events)
            self._take(*events)

        try:
            self._take(ending := await self._job.run(relay))
        except GatewayError as error:
            self._take(self._job.failed(error))
            await self._keep()
            raise
        except asyncio.CancelledError:
            self._response.fail(_STOPPED)
            await self._keep()
            raise
        await self._keep(ending["message"] if ending["type"] == "done" else None)
        return ending

    def _take(self, *events: Event) -> None:
        for event in events:
            self._response.take(cast(CompletionStreamEvent, event))

    async def _keep(self, turn: Turn | None = None) -> None:
        response_id, response = self._response.id, self._response.as_json()
        unseen = reasoning_state.items_to_add(turn, response["output"]) if turn else []
        value = jsonio.dumps(StoredResponse(response=response, unseen=unseen))
        await self._conversations.keep(
            {Key(response_id): value, _input(response_id): self._input_items}
        )


async def responses(
    conversations: ConversationStore, response_ids: Iterable[str]
) -> dict[str, StoredResponse]:
    """Those that are still kept. Other values share the shelf, so an id's form is checked."""
    keys = [Key(each) for each in set(response_ids) if ids.is_response_id(each)]
    values = await _recall(conversations, keys)
    return {key.name: value for key, value in zip(keys, values, strict=True) if value}


async def input_of(conversations: ConversationStore, response_id: str) -> list[JsonObject] | None:
    (items,) = await _recall(conversations, [_input(response_id)])
    return cast(list[JsonObject] | None, items)


async def _recall(conversations: ConversationStore, keys: Sequence[Key]) -> list[Any]:
    values = await conversations.recall(keys)
    return await offload_if_large(
        conversations.bytes_read, lambda: [value and jsonio.loads(value) for value in values]
    )


def _input(response_id: str) -> Key:
    return Key(f"input/{response_id}", is_bulky=True)
