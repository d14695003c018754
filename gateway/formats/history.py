"""A decoded history, and the repairs that make a saved one valid.

Compaction and trimming leave a call without its result, or a result without its call. A client
sends its history again with every turn, so refusing it would end the conversation for good. A
repair depends only on the messages, so that every turn has the same prefix.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from gateway.model.errors import FieldPath, GatewayError
from gateway.util.jsonio import JsonObject

_NO_RESULT = "The result of this call is not available."


class UnreadableFile(JsonObject):
    """The text part that stands for an image or a file which cannot be decoded."""

    def __init__(self, error: GatewayError) -> None:
        super().__init__(type="text", text="[A file was attached here, but could not be sent.]")
        self.error = error
        """The refusal, for a file that the user has just attached."""


@dataclass
class Entry:
    """One message of the unified request, as JSON, and where the client had it."""

    place: FieldPath
    message: JsonObject
    tool_name: str = ""
    """For a result, the name of its tool, if the client gave it."""
    written: JsonObject | None = None
    """The message in Anthropic's form, if that is how it came and it has not been repaired."""
    is_essential: bool = False
    """Whether `written` has a block that the unified message cannot stand for."""


@dataclass
class _Slot:
    """A call's place for its result."""

    call_id: str
    result: Entry | None = None


@dataclass
class _Group:
    """A message, and the results that must follow it directly."""

    entry: Entry
    slots: list[_Slot] = field(default_factory=list)
    results: list[Entry] = field(default_factory=list)


def repaired(entries: list[Entry], warn: Callable[[str], None]) -> list[Entry]:
    """Give every call one result, directly after its turn, and make other results plain text."""
    _check_files(entries, warn)
    groups: list[_Group] = []
    waiting: defaultdict[str, deque[tuple[_Group, _Slot]]] = defaultdict(deque)
    for entry in entries:
        message = entry.message
        if message["role"] != "tool":
            groups.append(group := _Group(entry))
            for call in message.get("toolCalls", ()):
                waiting.pop(call["id"], None)  # Some models use the same ids in every turn.
            for written_id, slot in _slots(entry, warn):
                group.slots.append(slot)
                waiting[written_id].append((group, slot))
        elif calls := waiting.get(message["callId"]):
            group, slot = calls.popleft()
            if slot.call_id != message["callId"]:
                entry = Entry(entry.place, message | {"callId": slot.call_id})
            slot.result = entry
            group.results.append(entry)
        else:
            warn("a result without its call was sent as the user's text")
            groups.append(_Group(_as_text(entry)))
    history = [entry for group in groups for entry in _with_results(group, warn)]
    end = len(history)
    while end and _is_blank(history[end - 1].message):
        end -= 1
    if 0 < end < len(history) and history[end - 1].message["role"] == "tool":
        warn("a blank message after a tool's result was left out")
        return history[:end]
    return history


def has_results(entries: list[Entry]) -> bool:
    return any(entry.message["role"] == "tool" for entry in entries)


def _check_files(entries: list[Entry], warn: Callable[[str], None]) -> None:
    """Refuse an unreadable file in the user's newest message, and let its text stand elsewhere."""
    newest = next((e for e in reversed(entries) if e.message["role"] != "system"), None)
    for entry in entries:
        message = entry.message
        parts = message["content"] if isinstance(message.get("content"), list) else []
        for file in (part for part in parts if isinstance(part, UnreadableFile)):
            if entry is newest and message["role"] == "user":
                raise file.error
            warn("an image or a file that cannot be read was left out")
            entry.written = None
        if message["role"] == "tool" and parts and all(isinstance(part, dict) for part in parts):
            message["content"] = "\n".join(part["text"] for part in parts)


def _slots(turn: Entry, warn: Callable[[str], None]) -> Iterator[tuple[str, _Slot]]:
    """Make a slot for each call, by its written id. A call without an id of its own gets one."""
    seen: set[str] = set()
    for position, call in enumerate(turn.message.get("toolCalls", ())):
        written_id = call["id"]
        if not written_id or written_id in seen:
            warn("a call without an id of its own was given one")
            call["id"] = f"{written_id or 'call'}_repaired_{position}"
            turn.message["blocks"] = turn.written = None
        seen.add(call["id"])
        yield written_id, _Slot(call["id"])


def _with_results(group: _Group, warn: Callable[[str], None]) -> Iterator[Entry]:
    yield group.entry
    yield from group.results
    for slot in group.slots:
        if slot.result is None:
            warn("a call without its result was given one that says so")
            result = {
                "role": "tool",
                "callId": slot.call_id,
                "content": _NO_RESULT,
                "isError": True,
            }
            yield Entry(group.entry.place, result)


def _as_text(result: Entry) -> Entry:
    content = result.message["content"]
    tool = f"the tool {result.tool_name}" if result.tool_name else "a tool"
    heading = f"{'Error' if result.message.get('isError') else 'Output'} of {tool}:"
    if isinstance(content, str):
        parts = [
            {"type": "text", "text": f"{heading}\n{content}", "cache": result.message.get("cache")}
        ]
    else:
        parts = [{"type": "text", "text": heading}, *content]
    return Entry(result.place, {"role": "user", "content": parts})


def _is_blank(message: JsonObject) -> bool:
    if message["role"] != "user":
        return False
    if isinstance(content := message["content"], str):
        return not content.strip()
    return all(isinstance(part, dict) and not part["text"].strip() for part in content)
