"""Responses on the shelf, for retrieval, `item_reference` and `previous_response_id`.

An item's id holds its response's, so one value serves all of a response's items. The whole input is
kept beside it, so that a conversation does not depend on its oldest response.
"""

import asyncio
import re
from collections.abc import Sequence
from typing import Any, cast

from gateway.core import jsonio
from gateway.core.errors import Code, FieldPath, GatewayError, invalid, refused
from gateway.core.events import CompletionStreamEvent, Emit, Ending, Event
from gateway.core.job import Job
from gateway.core.jsonio import JsonObject
from gateway.core.offloading import aside_if_large
from gateway.web.formats.memory import Key, Memory
from gateway.web.formats.openai.failures import ErrorReply
from gateway.web.formats.responses.history import Located
from gateway.web.formats.responses.response import Response
from gateway.web.formats.responses.schema import ResponsesRequest
from gateway.web.formats.wrappers import Wrapper

_ITEM_ID = re.compile(r"[a-z]+_([0-9a-f]{32})_[0-9]+")
_PREVIOUS = ("previous_response_id",)
_STOPPED = ErrorReply(409, "cancelled", "the response was stopped, or its client left")


class Stored(Wrapper):
    """A response that broke off is kept too, since its client may refer to what it was sent."""

    def __init__(self, memory: Memory, head: JsonObject, input_items: bytes, job: Job) -> None:
        super().__init__(job)
        self._memory = memory
        self._response = Response(head)
        self._input_items = input_items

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
        await self._keep()
        return ending

    def _take(self, *events: Event) -> None:
        for event in events:
            self._response.take(cast(CompletionStreamEvent, event))

    async def _keep(self) -> None:
        response_id, response = self._response.id, jsonio.dumps(self._response.as_json())
        await self._memory.keep(
            {Key(response_id): response, _input(response_id): self._input_items}
        )


async def response_for(memory: Memory, response_id: str) -> JsonObject | None:
    (response,) = await _recall(memory, [Key(response_id)])
    return cast(JsonObject | None, response)


async def whole_input(memory: Memory, body: ResponsesRequest) -> list[Located]:
    """The request's items, after those of the previous response, with no references among them."""
    items: list[Located] = [(("input", at), item) for at, item in enumerate(body.input)]
    references = {at: item.get("id") for at, item in enumerate(body.input) if _is_reference(item)}
    known = await _items_of(memory, references)
    for at, item_id in references.items():
        field = ("input", at, "id")
        if item_id not in known:
            raise _gone(field, "item")
        if (item := known.pop(item_id)) is None:
            raise invalid(field, "this item is referred to twice")
        items[at], known[item_id] = (field[:2], item), None
    if body.previous_response_id:
        items[:0] = [(_PREVIOUS, i) for i in await _exchange(memory, body.previous_response_id)]
    return items


async def _items_of(memory: Memory, ids: dict[int, object]) -> dict[object, JsonObject | None]:
    """All the items of the responses that these are from."""
    keys = set()
    for at, item_id in ids.items():
        if not (found := isinstance(item_id, str) and _ITEM_ID.fullmatch(item_id)):
            raise _gone(("input", at, "id"), "item")
        keys.add(Key(f"resp_{found[1]}"))
    responses = filter(None, await _recall(memory, list(keys)))
    return {item["id"]: item for response in responses for item in response["output"]}


async def _exchange(memory: Memory, response_id: str) -> list[JsonObject]:
    response, asked = await _recall(memory, [Key(response_id), _input(response_id)])
    if response is None or asked is None:
        raise _gone(_PREVIOUS, "response")
    output = response["output"]
    return [*asked, *(i for i in output if "call_id" not in i or i["status"] == "completed")]


async def _recall(memory: Memory, keys: Sequence[Key]) -> list[Any]:
    values = await memory.recall(keys)
    return await aside_if_large(
        memory.recalled_bytes, lambda: [value and jsonio.loads(value) for value in values]
    )


def _is_reference(item: JsonObject) -> bool:
    kind = item.get("type")
    return kind == "item_reference" or (kind is None and "id" in item and "role" not in item)


def _input(response_id: str) -> Key:
    return Key(f"input/{response_id}", is_bulky=True)


def _gone(field: FieldPath, what: str) -> GatewayError:
    why = f"this {what} is unknown, unfinished or no longer kept"
    advice = "set `store: false`, and send the whole conversation in `input`"
    return refused(Code.NOT_FOUND, field, f"{why}; {advice}")
