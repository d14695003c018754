"""From what `useChat` posts to the unified request.

A UI message holds a whole tool loop. Each of its steps becomes a turn, followed by its results.
"""

from collections.abc import Iterator, Mapping

from gateway.core import jsonio
from gateway.core.errors import FieldPath, invalid
from gateway.core.jsonio import JsonObject
from gateway.core.messages import MediaPart
from gateway.core.request import Request, parse
from gateway.web.formats.ai_sdk import steps
from gateway.web.formats.ai_sdk.schema import ChatRequest, UIMessage, UIPart
from gateway.web.formats.decoding import media

_OPTIONS = {field.alias for field in Request.model_fields.values()} - {"messages", "prompt"}
_CHOOSERS = ("model", "agent")
_BLANK = {"role": "user", "content": []}


class Decoder:
    def __init__(self, data: JsonObject, query: Mapping[str, str]) -> None:
        self.chat = parse(ChatRequest, data)
        self._options = {key: value for key, value in data.items() if key in _OPTIONS}
        if all(data.get(key) is None for key in _CHOOSERS):
            self._options |= {key: query.get(key) for key in _CHOOSERS}
        self._sources: list[FieldPath] = []  # the UI message that each unified one is from

    def decode(self) -> JsonObject:
        history = []
        for position, message in enumerate(self.chat.messages):
            field = ("messages", position)
            is_last = position == len(self.chat.messages) - 1
            for unified in _messages(message, field):
                # The page keeps a blank message that was refused, and posts it ever after.
                if unified != _BLANK or (is_last and message.role == "user"):
                    history.append(unified)
                    self._sources.append(field)
        if not history:
            raise invalid("messages", "nothing here is for a model to read; add a user message")
        return self._options | {"messages": history}

    def spell(self, field: FieldPath) -> FieldPath:
        match field:
            case ("messages", int(position), "blocks", *_):
                return *self._sources[position], "metadata", steps.KEY
            case ("messages", int(position), *_):
                return *self._sources[position], "parts"
            case ("content" | "url" | "mediaType",):
                return ("messages",)
        return field


def _messages(message: UIMessage, field: FieldPath) -> Iterator[JsonObject]:
    match message.role:
        case "system":
            yield {"role": "system", "content": _text(message.parts)}
        case "user":
            yield _question(message.parts, field)
        case "assistant":
            yield from _answer(message, field)


def _text(parts: list[UIPart]) -> str:
    return "".join(part.text for part in parts if part.type == "text")


def _question(parts: list[UIPart], field: FieldPath) -> JsonObject:
    content: list[JsonObject | MediaPart] = []
    for position, part in enumerate(parts):
        if part.type == "text" and part.text.strip():
            content.append({"type": "text", "text": part.text})
        elif part.type == "file":
            content.append(media((*field, "parts", position, "url"), part.url, part.media_type))
    return {"role": "user", "content": content}


def _answer(message: UIMessage, field: FieldPath) -> Iterator[JsonObject]:
    kept = steps.Kept(message.metadata_object, field)
    step: list[UIPart] = []
    for position, part in enumerate(message.parts):
        if part.type == "file":
            raise invalid((*field, "parts", position), "only a user's message can have a file")
        if part.type in ("step-start", "steering-message"):
            yield from _step(step, kept)
            step = []
        if part.type == "steering-message":
            yield _question(part.parts, (*field, "parts", position))
        step.append(part)
    yield from _step(step, kept)


def _step(parts: list[UIPart], kept: steps.Kept) -> Iterator[JsonObject]:
    text, calls = _text(parts), [part for part in parts if part.is_tool]
    if not (text or calls or any(part.type == "reasoning" for part in parts)):
        return
    step = kept.take(text, calls)
    if step is None:
        whole = [call for call in calls if call.is_whole_call]
        as_shown = [{"id": c.tool_call_id, "name": c.name, "input": c.input} for c in whole]
        yield {"role": "assistant", "content": text, "toolCalls": as_shown}
        yield from map(_result, whole)
        return
    yield {
        "role": "assistant",
        "content": text,
        "toolCalls": step.tool_calls,
        "blocks": step.blocks,
    }
    call_ids = {call.id for call in step.tool_calls}
    yield from (_result(call) for call in calls if call.tool_call_id in call_ids)
    yield from ({"role": "user", "content": notice} for notice in step.notices)


def _result(call: UIPart) -> JsonObject:
    """Providers want a result for every call, also one that the user moved on from."""
    result = {"role": "tool", "callId": call.tool_call_id}
    if call.failure is not None:
        return result | {"content": call.failure, "isError": True}
    is_text = isinstance(call.output, str)
    return result | {"content": call.output if is_text else jsonio.dumps(call.output).decode()}
