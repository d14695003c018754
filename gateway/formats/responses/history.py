"""From input items to messages. A run of the assistant's items from one response is one turn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from gateway.formats import decoding
from gateway.formats.responses import ids, reasoning_state, schema
from gateway.formats.responses.schema import parse_at
from gateway.formats.responses.tools import TOOL_SEARCH, Toolset, function_name
from gateway.model.errors import FieldPath, invalid, unsupported
from gateway.model.events import Turn, WholeCall
from gateway.model.messages import MediaPart
from gateway.util.jsonio import JsonObject

Located = tuple[FieldPath, JsonObject]
"""An item, and the field that brought it into the request."""

# What came of these is in the turn's text, and in its blocks for the provider that ran them.
_RUN_BY_PROVIDER = (
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
)


@dataclass
class _OpenTurn:
    response_id: str | None
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[WholeCall] = field(default_factory=list)
    carried: list[str] = field(default_factory=list)

    def as_message(self) -> JsonObject:
        turn = Turn(role="assistant", content="".join(self.texts), toolCalls=self.calls)
        blocks = reasoning_state.blocks_for(turn, self.carried)
        return {**turn, "reasoning": "".join(self.thoughts), "blocks": blocks}


class History:
    def __init__(self, items: Iterable[Located], tools: Toolset) -> None:
        """Adds to `tools` those that the items bring."""
        self.fields: list[FieldPath] = []
        """Where each message began."""
        self._messages: list[JsonObject | _OpenTurn] = []
        self._tools = tools
        for path, item in items:
            self._response_id = ids.response_of(item.get("id"))
            self._read(path, item)

    def messages(self) -> list[JsonObject]:
        return [m.as_message() if isinstance(m, _OpenTurn) else m for m in self._messages]

    def _read(self, path: FieldPath, item: JsonObject) -> None:
        is_the_clients = item.get("execution") != "server" and item.get("call_id")
        match kind := item.get("type") or "message":
            case "message":
                self._read_message(path, parse_at(path, schema.Message, item))
            case "reasoning":
                reasoning, turn = parse_at(path, schema.Reasoning, item), self._turn(path)
                turn.thoughts.append(_text(reasoning.content or reasoning.summary))
                turn.carried.append(reasoning.encrypted_content)
            case "function_call" | "custom_tool_call":
                self._read_call(path, kind, parse_at(path, schema.Call, item))
            case "function_call_output" | "custom_tool_call_output":
                result = parse_at(path, schema.Result, item)
                self._add_result(path, result.call_id, _content(result.output, (*path, "output")))
            case "tool_search_call":
                if is_the_clients:
                    call = parse_at(path, schema.Call, item | {"name": TOOL_SEARCH})
                    self._read_call(path, kind, call)
            case "tool_search_output" | "additional_tools":
                more = parse_at(path, schema.MoreTools, item)
                names = ", ".join(self._tools.add(more.tools, (*path, "tools"))) or "none"
                if is_the_clients:
                    self._add_result(path, more.call_id, f"Tools that you can now call: {names}")
            case _ if kind not in _RUN_BY_PROVIDER:
                why = f"an item of the type {str(kind)[:80]!r} cannot be sent to a model"
                raise unsupported((*path, "type"), why)

    def _read_message(self, path: FieldPath, message: schema.Message) -> None:
        if message.role == "user":
            content = _content(message.content, (*path, "content"))
            self._add(path, {"role": "user", "content": content})
        elif any(part.is_media for part in message.content):
            raise invalid((*path, "content"), "only a user's message can have images and files")
        elif message.role == "assistant":
            self._turn(path).texts.append(_text(message.content, ""))
        else:
            self._add(path, {"role": "system", "content": _text(message.content)})

    def _read_call(self, path: FieldPath, kind: str, call: schema.Call) -> None:
        given = {"input": call.input} if kind == "custom_tool_call" else call.arguments
        name = function_name(call.namespace, call.name) or "unnamed"
        whole = WholeCall(id=call.call_id, name=name, input=decoding.call_input(given))
        self._turn(path).calls.append(whole)

    def _add_result(self, path: FieldPath, call_id: str, content: object) -> None:
        self._add(path, {"role": "tool", "callId": call_id, "content": content})

    def _turn(self, path: FieldPath) -> _OpenTurn:
        """After a pause, two responses follow each other, and each has blocks of its own."""
        if self._messages and isinstance(turn := self._messages[-1], _OpenTurn):
            turn.response_id = turn.response_id or self._response_id
            if turn.calls or self._response_id in (None, turn.response_id):
                return turn
        self._add(path, turn := _OpenTurn(self._response_id))
        return turn

    def _add(self, path: FieldPath, message: JsonObject | _OpenTurn) -> None:
        self._messages.append(message)
        self.fields.append(path)


def _text(parts: Sequence[schema.Part], separator: str = "\n") -> str:
    return separator.join(part.text or part.refusal for part in parts)


def _content(parts: Sequence[schema.Part], path: FieldPath) -> str | list[JsonObject | MediaPart]:
    if not any(part.is_media for part in parts):
        return _text(parts)
    return [_part(part, (*path, at)) for at, part in enumerate(parts)]


def _part(part: schema.Part, path: FieldPath) -> JsonObject | MediaPart:
    if part.type == "input_image":
        return decoding.image((*path, "image_url"), part.image_url)
    if part.type == "input_file" and part.file_url:
        return decoding.file((*path, "file_url"), part.file_url, part.filename)
    if part.type == "input_file":
        url = decoding.as_data_url(part.file_data)
        return decoding.file((*path, "file_data"), url, part.filename)
    return {"type": "text", "text": part.text or part.refusal}
