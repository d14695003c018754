"""What a stream's message was before the stream began.

On resume the SDK empties the message and rebuilds it from the replay. But after a tool has run in
the page, a new stream adds to the same message, so its replay must begin with the earlier steps.
They are kept as the stream's note, where any replica finds them.
"""

from collections.abc import Iterator
from typing import NamedTuple

from gateway.core.jsonio import JsonObject
from gateway.streams.records import Note
from gateway.web.formats.ai_sdk.schema import ChatRequest, UIPart

LABEL = "ai-sdk"

_SAME_AS_CHUNKS = (
    "custom",
    "data-",
    "reasoning-file",
    "source-document",
    "source-url",
    "steering-message",
)


class Prologue(NamedTuple):
    message_id: str | None = None
    metadata: JsonObject = {}
    parts: list[JsonObject] = []

    @classmethod
    def of(cls, chat: ChatRequest, posted: JsonObject) -> "Prologue":
        if (position := chat.continued_position) is None:
            return cls()
        message = chat.messages[position]
        return cls(message.id, message.metadata_object, posted["messages"][position]["parts"])

    def as_note(self) -> Note:
        return Note(LABEL, list(self))

    def chunks(self) -> Iterator[JsonObject]:
        """Those from which the SDK builds `parts` again."""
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
            elif part.type.startswith(_SAME_AS_CHUNKS):
                yield fields


def _call_chunks(part: UIPart, fields: JsonObject) -> Iterator[JsonObject]:
    call = {"toolCallId": part.tool_call_id}
    named = {"toolName": part.name, "dynamic": part.type == "dynamic-tool", "input": part.input}
    # `providerExecuted` keeps the page from running the tool again. The result restores it.
    yield {"type": "tool-input-available", **call, **named, "providerExecuted": True}
    result = {**call, "providerExecuted": fields.get("providerExecuted") is True}
    if part.failure is None:
        yield {"type": "tool-output-available", **result, "output": part.output}
    else:
        yield {"type": "tool-output-error", **result, "errorText": part.failure}
