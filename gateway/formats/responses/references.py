"""`previous_response_id` and `item_reference`, replaced by the items that they stand for."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gateway.formats.responses import ids, stored
from gateway.formats.responses.input_items import Located
from gateway.formats.responses.schema import ResponsesRequest
from gateway.model.errors import Code, FieldPath, GatewayError, invalid, refused
from gateway.service.conversation_store import ConversationStore
from gateway.util.jsonio import JsonObject

_PREVIOUS = ("previous_response_id",)


class WholeInput(NamedTuple):
    """A request's input, with nothing in it that is only referred to."""

    items: list[Located]
    to_store: JsonObject
    """The part of it that is not stored yet, and the link to the rest."""


async def whole_input(conversations: ConversationStore, body: ResponsesRequest) -> WholeInput:
    earlier = stored.Conversation([], [])
    if previous_id := body.previous_response_id:
        if not (found := await stored.conversation(conversations, previous_id)):
            raise _gone(_PREVIOUS, "response")
        earlier = found
    sources = (ids.response_of(item.get("id")) for item in body.input if _is_reference(item))
    own = list(_resolved(body.input, await stored.responses(conversations, filter(None, sources))))
    items = [*((_PREVIOUS, item) for item in earlier.items), *own]
    return WholeInput(items, earlier.next_entry([item for _, item in own]))


def _resolved(
    items: Sequence[JsonObject], kept: Mapping[str, stored.StoredResponse]
) -> Iterator[Located]:
    known = {item["id"]: item for each in kept.values() for item in each["response"]["output"]}
    unseen = {response_id: each["unseen"] for response_id, each in kept.items()}
    used: set[str] = set()
    for at, item in enumerate(items):
        field, item_id = ("input", at), item.get("id")
        if not _is_reference(item):
            yield field, item
        elif not isinstance(item_id, str) or item_id not in known:
            raise _gone((*field, "id"), "item")
        elif item_id in used:  # or a small request could stand for a huge one
            raise invalid((*field, "id"), "this item is referred to twice")
        else:
            used.add(item_id)
            found = [known[item_id], *unseen.pop(ids.response_of(item_id) or "", ())]
            yield from ((field, each) for each in found)


def _is_reference(item: JsonObject) -> bool:
    kind = item.get("type")
    return kind == "item_reference" or (kind is None and "id" in item and "role" not in item)


def _gone(field: FieldPath, what: str) -> GatewayError:
    why = f"this {what} is unknown, unfinished or no longer kept"
    advice = "set `store: false`, and send the whole conversation in `input`"
    return refused(Code.NOT_FOUND, field, f"{why}; {advice}")
