"""Decoding the input items of a Responses request to a unified history.

A run of the assistant's items from one response is one turn. An item that no other provider has a
form for is told as text, or left out with a warning. None is refused for its type alone, since the
client would send it again with every turn.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from gateway.formats import decoding
from gateway.formats.history import Entry, UnreadableFile
from gateway.formats.responses import compaction, ids, reasoning_state, schema
from gateway.formats.responses.schema import parse_at
from gateway.formats.responses.tools import TOOL_SEARCH, Toolset, function_name
from gateway.model.errors import FieldPath, invalid
from gateway.model.events import Turn, WholeCall
from gateway.model.messages import MediaPart
from gateway.util import jsonio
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
# The calls of OpenAI's other built-in tools, which each have an item with `_output` for a result.
_BUILT_IN_CALLS = (
    *("computer_call", "local_shell_call", "shell_call", "apply_patch_call", "multi_agent_call"),
    *("clock_call", "video_metadata_call", "video_read_call", "program"),
)
# These only keep the state of OpenAI's server, and tell a model nothing.
_BOOKKEEPING = (
    "mcp_list_tools",
    "mcp_approval_request",
    "mcp_approval_response",
    "reasoning_deadline",
)
_NOT_CONTENT = {"type", "id", "call_id", "status", "agent", "caller", "execution", "fingerprint"}


@dataclass
class _OpenTurn:
    """An assistant's turn whose items are still being read."""

    place: FieldPath
    response_id: str | None
    messages: list[tuple[str, str | None]] = field(default_factory=list)
    """The text and the phase of each."""
    thoughts: list[str] = field(default_factory=list)
    calls: list[WholeCall] = field(default_factory=list)
    encrypted: list[str] = field(default_factory=list)

    def entries(self) -> list[Entry]:
        """Make one message of a turn that has its blocks, and otherwise one for each phase."""
        texts = [text for text, _ in self.messages]
        turn = Turn(role="assistant", content="".join(texts), toolCalls=self.calls)
        blocks = reasoning_state.blocks_for(turn, self.encrypted)
        by_phase = groupby(self.messages, lambda message: None if blocks else message[1])
        messages: list[JsonObject] = [
            {"role": "assistant", "content": _joined(text for text, _ in run), "phase": phase}
            for phase, run in by_phase
        ] or [{"role": "assistant"}]
        messages[-1] |= {
            "toolCalls": self.calls,
            "reasoning": "".join(self.thoughts),
            "blocks": blocks,
        }
        return [Entry(self.place, message) for message in messages]


class History:
    """The items of one request, in the unified form."""

    def __init__(self, items: Iterable[Located], tools: Toolset, *, compacts: bool) -> None:
        """Read the items, and change `tools` as they say. With `compacts`, ask for a summary."""
        self.left_out: list[str] = []
        self.updates: list[schema.ConfigurationUpdate] = []
        self.has_breakpoints = False
        self._follows_trigger = False
        self._entries: list[Entry | _OpenTurn] = []
        self._tools = tools
        for path, item in items:
            self._response_id = ids.response_of(item.get("id"))
            self._read(path, item)
            self._follows_trigger = item.get("type") == "compaction_trigger"
        if compacts:
            self._add(path, {"role": "user", "content": compaction.REQUEST_FOR_SUMMARY})

    def entries(self) -> list[Entry]:
        groups = (e.entries() if isinstance(e, _OpenTurn) else [e] for e in self._entries)
        return [entry for group in groups for entry in group]

    def _read(self, path: FieldPath, item: JsonObject) -> None:
        is_the_clients = item.get("execution") != "server" and item.get("call_id")
        match kind := item.get("type") or "message":
            case "message":
                self._read_message(path, parse_at(path, schema.Message, item))
            case "agent_message":
                self._read_agent_message(path, parse_at(path, schema.AgentMessage, item))
            case "reasoning":
                reasoning, turn = parse_at(path, schema.Reasoning, item), self._turn(path)
                turn.thoughts.append(_text(reasoning.content or reasoning.summary))
                turn.encrypted.append(reasoning.encrypted_content)
            case "function_call" | "custom_tool_call":
                self._read_call(path, kind, parse_at(path, schema.Call, item))
            case "function_call_output" | "custom_tool_call_output":
                self._read_result(path, parse_at(path, schema.Result, item))
            case "tool_search_call":
                if is_the_clients:
                    call = parse_at(path, schema.Call, item | {"name": TOOL_SEARCH})
                    self._read_call(path, kind, call)
            case "tool_search_output" | "additional_tools":
                more = parse_at(path, schema.MoreTools, item)
                names = ", ".join(self._tools.add(more.tools, (*path, "tools"))) or "none"
                if is_the_clients:
                    self._add_result(path, more.call_id, f"Tools that you can now call: {names}")
            case "configuration_update":
                self.updates.append(update := parse_at(path, schema.ConfigurationUpdate, item))
                if update.tools:
                    self._tools.update(update.tools, (*path, "tools"))
            case "current_time_reminder":
                self._add(
                    path, {"role": "system", "content": f"The time is {item.get('current_time')}."}
                )
            case "compaction_trigger" if not self._entries:
                raise invalid((*path, "type"), "there is nothing before this item to compact")
            case "compaction_trigger":
                pass  # It counts only as the last item.
            case "compaction" if summary := compaction.summary_in(item):
                self._read_summary(path, summary)
            case str():
                self._read_built_in(path, kind, item)
            case _:
                raise invalid((*path, "type"), 'should name a type of item, such as "message"')

    def _read_summary(self, path: FieldPath, summary: str) -> None:
        """Add a summary. In a stored conversation, it replaces what came before its trigger."""
        if self._follows_trigger:
            kept = (entry for entry in self._entries if isinstance(entry, Entry))
            self._entries = [entry for entry in kept if entry.message["role"] == "system"]
        self._add(path, {"role": "user", "content": summary})

    def _read_built_in(self, path: FieldPath, kind: str, item: JsonObject) -> None:
        """Tell the use of one of OpenAI's own tools as a function's, which any model can read."""
        call_id = str(item.get("call_id") or item.get("id") or "")
        content = {key: value for key, value in item.items() if key not in _NOT_CONTENT}
        if kind in _BUILT_IN_CALLS:
            call = WholeCall(id=call_id, name=kind.removesuffix("_call"), input=content)
            self._turn(path).calls.append(call)
        elif kind.removesuffix("_output") in _BUILT_IN_CALLS:
            self._add_result(path, call_id, self._built_in_output(path, content))
        elif kind == "mcp_call":
            self._add(
                path, {"role": "system", "content": f"You used an MCP tool: {_as_text(content)}"}
            )
        elif kind not in (*_RUN_BY_PROVIDER, *_BOOKKEEPING):
            self.left_out.append(f"an item of the type {kind[:80]!r}")

    def _built_in_output(
        self, path: FieldPath, content: JsonObject
    ) -> str | list[decoding.DecodedFile]:
        match output := content.get("output", content):
            case {"type": "computer_screenshot", "image_url": str(url)}:
                return [decoding.image((*path, "output", "image_url"), url)]
            case {"type": "computer_screenshot"}:
                return [_stored_file((*path, "output"))]
            case {"frames": _} | {"audio": _}:
                self.left_out.append("the frames and sound of a video")
                return "The video is not available."
        return _as_text(output)

    def _read_message(self, path: FieldPath, message: schema.Message) -> None:
        parts = message.content
        if message.role == "user":
            content = self._content(parts, (*path, "content"))
            self._add(path, {"role": "user", "content": content, "name": message.name})
            return
        if message.name:
            self.left_out.append("the `name` of a message that is not the user's")
        if any(part.is_media for part in parts):
            self.left_out.append("an image or a file in a message that is not the user's")
        if message.role == "assistant":
            self._turn(path).messages.append((_text(parts, ""), message.phase or None))
        else:
            self._add(
                path, {"role": "system", "content": _text(parts), "cache": self._cache(parts)}
            )

    def _read_agent_message(self, path: FieldPath, message: schema.AgentMessage) -> None:
        heading = schema.Part(
            type="text", text=f"Message from {message.author} to {message.recipient}:"
        )
        content = self._content([heading, *message.content], (*path, "content"))
        self._add(path, {"role": "user", "content": content})

    def _read_call(self, path: FieldPath, kind: str, call: schema.Call) -> None:
        given = {"input": call.input} if kind == "custom_tool_call" else call.arguments
        name = function_name(call.namespace, call.name) or "unnamed"
        whole = WholeCall(id=call.call_id, name=name, input=decoding.call_input(given))
        self._turn(path).calls.append(whole)

    def _read_result(self, path: FieldPath, result: schema.Result) -> None:
        parts = result.output
        has_media = any(part.is_media for part in parts)
        content = self._content(parts, (*path, "output")) if has_media else _text(parts)
        message = {
            "role": "tool",
            "callId": result.call_id,
            "content": content,
            "cache": self._cache(parts),
        }
        self._entries.append(Entry(path, message, result.name))

    def _add_result(self, path: FieldPath, call_id: str, content: object) -> None:
        self._add(path, {"role": "tool", "callId": call_id, "content": content})

    def _content(
        self, parts: Sequence[schema.Part], path: FieldPath
    ) -> str | list[JsonObject | MediaPart]:
        if not any(part.is_media or part.prompt_cache_breakpoint for part in parts):
            return _text(parts)
        return [_part(part, (*path, at), self._cache([part])) for at, part in enumerate(parts)]

    def _cache(self, parts: Sequence[schema.Part]) -> JsonObject | None:
        for part in parts:
            if part.prompt_cache_breakpoint:
                self.has_breakpoints = True
                return part.prompt_cache_breakpoint.unified
        return None

    def _turn(self, path: FieldPath) -> _OpenTurn:
        """Find the turn of an item. After a pause two responses follow each other, as two turns."""
        if self._entries and isinstance(turn := self._entries[-1], _OpenTurn):
            turn.response_id = turn.response_id or self._response_id
            if turn.calls or self._response_id in (None, turn.response_id):
                return turn
        self._entries.append(turn := _OpenTurn(path, self._response_id))
        return turn

    def _add(self, path: FieldPath, message: JsonObject) -> None:
        self._entries.append(Entry(path, message))


def _joined(texts: Iterable[str]) -> str:
    """Join messages as paragraphs, unless white space already parts them."""
    pieces: list[str] = []
    for text in filter(None, texts):
        if pieces and not (pieces[-1][-1].isspace() or text[0].isspace()):
            pieces.append("\n\n")
        pieces.append(text)
    return "".join(pieces)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else jsonio.dumps(value).decode()


def _text(parts: Sequence[schema.Part], separator: str = "\n") -> str:
    # Codex labels an agent's words as encrypted, though its tools no longer ask for that here.
    return separator.join(part.text or part.refusal or part.encrypted_content for part in parts)


def _stored_file(path: FieldPath) -> UnreadableFile:
    why = "the gateway stores no files; send the bytes or a web address"
    return UnreadableFile(invalid((*path, "file_id"), why))


def _part(part: schema.Part, path: FieldPath, cache: JsonObject | None) -> JsonObject | MediaPart:
    more = {"cache": cache, "detail": None if part.detail == "auto" else part.detail}
    if part.file_id is not None:
        return _stored_file(path)
    if part.type == "input_image":
        return decoding.image((*path, "image_url"), part.image_url, **more)
    if part.type == "input_audio":
        return decoding.media((*path, "audio_url"), part.audio_url, "audio/wav", **more)
    if part.type == "input_file" and part.file_url:
        return decoding.file((*path, "file_url"), part.file_url, part.filename, **more)
    if part.type == "input_file":
        url = decoding.as_data_url(part.file_data)
        return decoding.file((*path, "file_data"), url, part.filename, **more)
    return {"type": "text", "text": _text([part]), "cache": cache}
