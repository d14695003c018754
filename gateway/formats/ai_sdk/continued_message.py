"""The message that a stream continues, as it was before the stream began.

On resume the SDK empties the message and rebuilds it from the replay. But after a tool has run in
the page, a new stream adds to the same message, so its replay must begin with the earlier steps.
They are kept as the stream's format record, where any replica finds them.

That record is `[message id, metadata, parts]`, and stored streams hold it in this form. An empty
one makes the replay a message of its own, so a page keeps the steps that were too large for it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from gateway.formats.ai_sdk.schema import (
    PROVIDERS_OWN,
    STEP_BOUNDARIES,
    ChatRequest,
    UIPart,
    decided_calls,
)
from gateway.model.limits import MIB
from gateway.streams.records import FormatRecord
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

LABEL = "ai-sdk"
MAX_RECORD_BYTES = MIB

_REPLAYED_KEYS = frozenset(
    {"id", "providerExecuted", *(field.alias for field in UIPart.model_fields.values())}
)
_SAME_AS_CHUNKS = (
    "custom",
    "data-",
    "reasoning-file",
    "source-document",
    "source-url",
    "steering-message",
)


class ContinuedMessage(NamedTuple):
    """The message that a stream adds to, as the page posted it."""

    message_id: str | None = None
    metadata: JsonObject = {}
    parts: list[JsonObject] = []

    @classmethod
    def of(cls, chat: ChatRequest, posted: JsonObject) -> "ContinuedMessage":
        if (position := chat.continued_position) is None:
            return cls()
        message = chat.messages[position]
        return cls(message.id, message.metadata_object, posted["messages"][position]["parts"])

    def as_record(self) -> FormatRecord:
        """Make the log's record: only what `chunks` reads, or nothing if that is too large."""
        parts = [_replayed(fields) for fields in self.parts]
        value = [self.message_id, self.metadata, parts]
        return FormatRecord(
            LABEL,
            value if len(jsonio.dumps(value)) <= MAX_RECORD_BYTES else list(ContinuedMessage()),
        )

    def decisions(self) -> dict[str, bool]:
        """Whether the user approved each call that this stream is to answer, by its id."""
        parts = [UIPart.model_validate(fields) for fields in self.parts if _may_decide(fields)]
        return {call.tool_call_id: not call.is_denied for call in decided_calls(parts)}

    def chunks(self) -> Iterator[JsonObject]:
        """Give the chunks from which the SDK builds `parts` again."""
        for position, fields in enumerate(self.parts):
            part = UIPart.model_validate(fields)
            if part.type == "step-start":
                yield {"type": "start-step"}
            elif part.type in ("text", "reasoning"):
                part_id = fields.get("id") or f"earlier-{position}"
                yield {"type": f"{part.type}-start", "id": part_id}
                yield {"type": f"{part.type}-delta", "id": part_id, "delta": part.text}
                yield {"type": f"{part.type}-end", "id": part_id}
            elif part.is_tool:
                yield from _call_chunks(part, fields)
            elif part.type == "file":
                yield {"type": "file", "url": part.url, "mediaType": part.media_type}
            elif part.type.startswith(_SAME_AS_CHUNKS):
                yield fields


def _replayed(fields: JsonObject) -> JsonObject:
    if fields["type"].startswith(_SAME_AS_CHUNKS):
        return fields
    return {key: value for key, value in fields.items() if key in _REPLAYED_KEYS}


def _may_decide(fields: JsonObject) -> bool:
    return "approval" in fields or fields["type"] in STEP_BOUNDARIES


def _call_chunks(part: UIPart, fields: JsonObject) -> Iterator[JsonObject]:
    call = {"toolCallId": part.tool_call_id}
    named = {"toolName": part.name, "dynamic": part.type == "dynamic-tool", "input": part.input}
    if part.is_providers_own:
        named["providerMetadata"] = PROVIDERS_OWN
    # `providerExecuted` keeps the page from running the tool again. The result restores it.
    yield {"type": "tool-input-available", **call, **named, "providerExecuted": True}
    result = {**call, "providerExecuted": fields.get("providerExecuted") is True}
    if (approval := part.approval).approved is not None:
        reason = {"reason": approval.reason} if approval.reason else {}
        answer = {"approvalId": approval.id, "approved": approval.approved, **reason}
        yield {"type": "tool-approval-request", **call, "approvalId": approval.id}
        yield {"type": "tool-approval-response", **answer}
        if part.state == "output-denied":
            yield {"type": "tool-output-denied", **call}
        if part.is_decided or part.is_denied:
            return
    if part.is_providers_own and part.state == "input-available":
        return  # it was paused, and this stream will end it
    if part.failure is None:
        yield {"type": "tool-output-available", **result, "output": part.output}
    else:
        yield {"type": "tool-output-error", **result, "errorText": part.failure}
