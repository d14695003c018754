"""What a step needs to be replayed exactly, kept in its message's metadata.

Parts have no place for signed blocks, which an agent reports only after their steps have closed,
and JavaScript rounds long numbers in tool input. So both are kept as JSON in a string, under a
digest of the step's text and whole calls: a step that the application has edited finds nothing,
and goes to the model as edited.
"""

import hashlib
from collections.abc import Iterable, Set

from pydantic import Field

from gateway import jsonio
from gateway.events import NewMessage
from gateway.jsonio import JsonObject
from gateway.messages import ToolCall
from gateway.web.formats.decoding import Tolerant, invalid

KEY = "gatewaySteps"

_DAMAGED = "send it back as it came, or leave it out"


class Step(Tolerant):
    tool_calls: list[ToolCall] = Field([], alias="toolCalls")
    blocks: JsonObject | None = None
    notices: list[str] = []


def keep(messages: Iterable[NewMessage], rejected_ids: Set[str]) -> dict[str, str]:
    """An agent's turn may hold calls that the page knows only as rejected."""
    kept: dict[str, JsonObject] = {}
    step: JsonObject = {}
    for message in messages:
        if message["role"] == "assistant":
            whole_ids = {call["id"] for call in message.get("toolCalls", ())} - rejected_ids
            step = {key: value for key, value in message.items() if key in ("toolCalls", "blocks")}
            kept[_digest(message["content"], whole_ids)] = step
        elif message["role"] == "user":
            step.setdefault("notices", []).append(message["content"])
    return {digest: jsonio.dumps(step).decode() for digest, step in kept.items() if step}


class Kept:
    """One message's steps. Each is given out once, or repeating a step would multiply it."""

    def __init__(self, metadata: JsonObject, field: str) -> None:
        self._field = f"{field}.metadata.{KEY}"
        by_digest = metadata.get(KEY) or {}
        if not isinstance(by_digest, dict):
            raise invalid(self._field, _DAMAGED)
        self._by_digest = dict(by_digest)

    def take(self, text: str, whole_ids: Iterable[str]) -> Step | None:
        kept = self._by_digest.pop(_digest(text, whole_ids), None)
        try:
            return Step.model_validate(jsonio.loads(kept)) if kept else None
        except (ValueError, TypeError):
            raise invalid(self._field, _DAMAGED) from None


def _digest(text: str, call_ids: Iterable[str]) -> str:
    return hashlib.sha256(jsonio.dumps([text, *sorted(call_ids)])).hexdigest()[:16]
