"""What a step needs to be replayed exactly, kept in its message's metadata.

Parts have no place for signed blocks, which an agent reports only after their steps have closed,
and JavaScript rounds long numbers in tool input. So both are kept as JSON in a string, under a
digest of the step's text and the id of its first call: a step that the application has edited
finds nothing, and goes to the model as edited.
"""

import hashlib
from collections import deque
from collections.abc import Iterable, Sequence

from pydantic import Field

from gateway.formats.ai_sdk.schema import UIPart
from gateway.formats.decoding import Tolerant
from gateway.model.errors import FieldPath, invalid
from gateway.model.events import NewMessage
from gateway.model.limits import MAX_PARTS
from gateway.model.messages import ToolCall
from gateway.model.validation import ListOf
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

KEY = "gatewaySteps"


class Step(Tolerant):
    tool_calls: ListOf[ToolCall] = Field([], max_length=MAX_PARTS, alias="toolCalls")
    blocks: JsonObject | None = None
    notices: ListOf[str] = Field([], max_length=MAX_PARTS)


def keep(messages: Iterable[NewMessage]) -> dict[str, list[str]]:
    """Make the metadata for a message's steps.

    Steps without calls may have the same text, so each key holds a list.
    """
    kept: dict[str, list[JsonObject]] = {}
    step: JsonObject = {}
    for message in messages:
        if message["role"] == "assistant":
            first_id = next((call["id"] for call in message.get("toolCalls", ())), "")
            step = {key: value for key, value in message.items() if key in ("toolCalls", "blocks")}
            kept.setdefault(_digest(message["content"]) + first_id, []).append(step)
        elif message["role"] == "user":
            if not kept:  # the first turn was only an invalid call, and so is not in `messages`
                kept[_digest("")] = [step]
            step.setdefault("notices", []).append(message["content"])
    return {
        key: [jsonio.dumps(step).decode() for step in alike]
        for key, alike in kept.items()
        if any(alike)
    }


class SavedSteps:
    """One message's steps. Each is given out once, or repeating a step would multiply it."""

    def __init__(self, metadata: JsonObject, field: FieldPath) -> None:
        try:
            self._by_key = {
                key: deque(Step.model_validate(jsonio.loads(step)) for step in alike)
                for key, alike in (metadata.get(KEY) or {}).items()
            }
        except (ValueError, TypeError, AttributeError):
            why = "send it back as it came, or leave it out"
            raise invalid((*field, "metadata", KEY), why) from None

    def take(self, text: str, calls: Sequence[UIPart]) -> Step | None:
        """Find a step. It has all of the whole calls, and an agent's may have invalid ones too."""
        digest, ids = _digest(text), [call.tool_call_id for call in calls]
        alike = next(filter(None, (self._by_key.get(digest + first) for first in [*ids, ""])), None)
        if alike is None:
            return None
        step = alike.popleft()
        whole_ids = {call.tool_call_id for call in calls if call.is_whole_call}
        return step if whole_ids <= {call.id for call in step.tool_calls} <= set(ids) else None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
