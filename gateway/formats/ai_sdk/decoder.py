"""Decoding what `useChat` posts to the unified request.

A UI message holds a whole tool loop. Each of its steps becomes a turn, followed by its results.
"""

from collections.abc import Iterator, Mapping

from gateway.auth.callers import Caller
from gateway.formats import decoding
from gateway.formats.ai_sdk import saved_steps, tool_outputs
from gateway.formats.ai_sdk.schema import (
    STEP_BOUNDARIES,
    ChatRequest,
    UIMessage,
    UIPart,
    decided_calls,
)
from gateway.formats.decoding import media, readable_media
from gateway.formats.history import UnreadableFile
from gateway.model.errors import FieldPath, invalid
from gateway.model.messages import MediaPart
from gateway.model.request import Request, parse
from gateway.providers.generated_files import blocks_of_files
from gateway.util.jsonio import JsonObject

_FROM_MESSAGES = {"messages", "prompt", "approvals"}
_OPTIONS = {field.alias for field in Request.model_fields.values()} - _FROM_MESSAGES
# Applications post keys of their own too, and some are common words. With a value of another type,
# or where our field could not apply, such a key is theirs.
_COMMON_WORDS: dict[str, type | tuple[type, ...]] = {
    "context": str,
    "background": bool,
    "restart": bool,
    "recover": bool,
    "cache": (bool, dict),
    "seed": int,
}
_CHOOSERS = ("model", "agent")
_TOOL_KEYS = ("description", "parameters", "strict", "cache")
_BLANK = {"role": "user", "content": []}


class Decoder(decoding.Decoder):
    """Decodes one `useChat` request."""

    def __init__(self, data: JsonObject, query: Mapping[str, str], caller: Caller) -> None:
        super().__init__()
        self.chat = parse(ChatRequest, data)
        self._options = {key: value for key, value in data.items() if _is_option(key, value)}
        if all(data.get(key) is None for key in _CHOOSERS):
            self._options |= {key: query.get(key) for key in _CHOOSERS}
        if caller.grant or self._options.get("agent") is None:
            self._options.pop("context", None)
        self._options["user"] = decoding.end_user(caller, _user_in(data))
        self._options["metadata"] = self.labels(data.get("metadata"))
        self._sources: list[FieldPath] = []  # the UI message that each unified one is from

    def unified(self) -> JsonObject:
        last = self.chat.messages[-1]
        may_decide = last.role == "assistant" and self._options.get("agent") is not None
        decided = decided_calls(last.parts) if may_decide else []
        request = self._options | {
            "messages": self._history(decided),
            "approvals": [_approval(call) for call in decided],
        }
        if isinstance(tools := request.get("tools"), dict):
            request["tools"] = [_tool(name, tool) for name, tool in tools.items()]
        return request

    def client_field(self, field: FieldPath) -> FieldPath:
        match field:
            case ("messages", int(position), "blocks", *_):
                return *self._sources[position], "metadata", saved_steps.KEY
            case ("messages", int(position), *_):
                return *self._sources[position], "parts"
            case ("tools", int(position), *rest) if isinstance(self._options.get("tools"), dict):
                return "tools", list(self._options["tools"])[position], *rest
            case ("content" | "url" | "mediaType",) | ("approvals", *_):
                return ("messages",)
        return field

    def _history(self, decided: list[UIPart]) -> list[JsonObject]:
        history: list[JsonObject] = []
        for position, message in enumerate(self.chat.messages):
            field = ("messages", position)
            is_last = position == len(self.chat.messages) - 1
            is_new = is_last and message.role == "user"
            for unified in _messages(message, field, is_new, decided if is_last else []):
                # The page keeps a message that was refused, and posts it ever after. So one that
                # is blank or has an unreadable file is refused only when it is new.
                follows_result = bool(history) and history[-1]["role"] == "tool"
                if unified != _BLANK or (is_new and not follows_result):
                    history.append(unified)
                    self._sources.append(field)
        if not history:
            raise invalid("messages", "nothing here is for a model to read; add a user message")
        return history


def _user_in(data: JsonObject) -> object:
    """Find the end user. An application may post its whole record of one, with an `id`."""
    user = data.get("user")
    return user.get("id", user) if isinstance(user, dict) else user


def _tool(name: str, tool: object) -> object:
    """Decode one tool of a map by name, as assistant-ui sends it. The SDK says `inputSchema`."""
    if not isinstance(tool, dict):
        return tool
    known = {key: tool[key] for key in _TOOL_KEYS if key in tool}
    return {"name": name, "parameters": tool.get("inputSchema")} | known


def _approval(call: UIPart) -> JsonObject:
    answer = call.approval
    return {"callId": call.tool_call_id, "approved": answer.approved, "reason": answer.reason}


def _messages(
    message: UIMessage, field: FieldPath, is_new: bool, decided: list[UIPart]
) -> Iterator[JsonObject]:
    match message.role:
        case "system":
            yield {"role": "system", "content": _text(message.parts)}
        case "user":
            yield _question(message.parts, field if is_new else None)
        case "assistant":
            yield from _answer(message, field, decided)


def _text(parts: list[UIPart], kind: str = "text") -> str:
    return "".join(part.text for part in parts if part.type == kind)


def _question(parts: list[UIPart], refuse_at: FieldPath | None = None) -> JsonObject:
    content: list[JsonObject | MediaPart] = []
    for position, part in enumerate(parts):
        if part.type == "text" and part.text.strip():
            content.append({"type": "text", "text": part.text})
        elif part.type == "file":
            url_field = (*(refuse_at or ()), "parts", position, "url")
            file = media(url_field, part.url, part.media_type, filename=part.filename or None)
            if isinstance(file, UnreadableFile) and refuse_at:
                raise file.error
            content.append(file)
    return {"role": "user", "content": content}


def _answer(message: UIMessage, field: FieldPath, decided: list[UIPart]) -> Iterator[JsonObject]:
    saved = saved_steps.SavedSteps(message.metadata_object, field)
    step: list[UIPart] = []
    for part in message.parts:
        if part.type in STEP_BOUNDARIES:
            yield from _step(step, saved, [])
            step = []
        if part.type == "steering-message":
            yield _question(part.parts)
        step.append(part)
    yield from _step(step, saved, decided)


def _step(
    parts: list[UIPart], saved: saved_steps.SavedSteps, decided: list[UIPart]
) -> Iterator[JsonObject]:
    """Decode one step. The agent will answer the `decided` calls, so they get no result here."""
    text = _text(parts)
    if not (text or any(part.is_tool or part.type in ("reasoning", "file") for part in parts)):
        return
    # The provider's own tools go back in the step's blocks, or not at all.
    calls = [part for part in parts if part.is_tool and not part.is_providers_own]
    step = saved.take(text, calls)
    sent: dict[str, object]
    if step:
        sent = {call.id: call for call in step.tool_calls}
    else:
        sent = {call.tool_call_id: _as_shown(call) for call in calls if call.is_whole_call}
    # The user decided on what the page showed, so that is what the agent must check.
    waiting = {call.tool_call_id: _as_shown(call) for call in decided}
    yield {
        "role": "assistant",
        "content": text,
        "reasoning": _text(parts, "reasoning"),
        "toolCalls": list((sent | waiting).values()),
        "blocks": (step and step.blocks) or _file_blocks(parts),
    }
    answered = {call.tool_call_id: call for call in calls if call.tool_call_id not in waiting}
    yield from (_result(call) for call_id, call in answered.items() if call_id in sent)
    if step and not waiting:
        yield from ({"role": "user", "content": notice} for notice in step.notices)


def _file_blocks(parts: list[UIPart]) -> JsonObject | None:
    """The files of a step that was edited, or saved without its metadata."""
    files = (readable_media(part.url, part.media_type) for part in parts if part.type == "file")
    return blocks_of_files(filter(None, files))


def _as_shown(call: UIPart) -> JsonObject:
    return {"id": call.tool_call_id, "name": call.name, "input": call.input}


def _result(call: UIPart) -> JsonObject:
    """Make a call's result. Providers want one also for a call that the user moved on from."""
    result = {"role": "tool", "callId": call.tool_call_id}
    if call.failure is not None:
        return result | {"content": call.failure, "isError": True}
    return result | {"content": tool_outputs.content_of(call.output)}


def _is_option(key: str, value: object) -> bool:
    return key in _OPTIONS and isinstance(value, _COMMON_WORDS.get(key, object))
