"""The turns that a run adds to a conversation, in a form that every provider accepts.

The model has to be told of an invalid call, but its turn holds only valid ones, and providers
refuse a result that answers no call. So the invalid call is put back into the turn, with an empty
input. A signed turn cannot be changed, so there the model is told in a user's message instead.
"""

from collections.abc import Iterable

from pydantic import TypeAdapter

from gateway.agents.tools.base import Content
from gateway.model.events import (
    Artifacts,
    Citation,
    Done,
    File,
    InvalidCall,
    NewMessage,
    Notice,
    Source,
    ToolResult,
    Turn,
    WholeCall,
)
from gateway.model.messages import Message
from gateway.model.request import portable_name
from gateway.providers.block_origins import blocks_hold_calls


def artifacts_of(turns: Iterable[Done]) -> Artifacts:
    """Citations come to index the text of all the turns, joined."""
    sources: dict[str, Source] = {}  # a source has the same id in every turn
    citations: list[Citation] = []
    files: list[File] = []
    shift = 0
    for turn in turns:
        for source in turn.get("sources", ()):
            sources.setdefault(source["id"], source)
        for cited in turn.get("citations", ()):
            citations.append(
                {**cited, "start": shift + cited["start"], "end": shift + cited["end"]}
            )
        files += turn.get("files", ())
        shift += len(turn["message"]["content"].encode("utf-16-le")) // 2
    artifacts = Artifacts()
    if sources:
        artifacts["sources"] = list(sources.values())
    if citations:
        artifacts["citations"] = citations
    if files:
        artifacts["files"] = files
    return artifacts


_QUOTE_LENGTH = 500

_MESSAGES = TypeAdapter(list[Message], config={"defer_build": True})


class Transcript:
    def __init__(self, decided: list[WholeCall]) -> None:
        """`decided` are calls that the request's history ends on. Their results come first."""
        self._decided = decided
        self._earlier: list[NewMessage] = []
        self._turn = Turn(role="assistant", content="")
        self._results: dict[str, ToolResult] = {}
        self._notices: list[str] = []

    @property
    def unanswered(self) -> list[WholeCall]:
        return [call for call in self._calls if call["id"] not in self._results]

    @property
    def answer(self) -> str:
        """What the model has written since it was last given anything."""
        pieces = []
        for message in reversed(self.messages()):
            if message["role"] != "assistant":
                break
            pieces.append(message["content"])
        return "".join(reversed(pieces))

    def add_turn(self, turn: Turn) -> None:
        self._earlier = self.messages()
        self._turn, self._decided, self._results, self._notices = turn, [], {}, []

    def add_result(self, call_id: str, content: Content, *, failed: bool = False) -> None:
        self._results[call_id] = ToolResult(role="tool", callId=call_id, content=content)
        if failed:
            self._results[call_id]["isError"] = True

    def add_invalid_call(self, call: InvalidCall, *, reasoned: bool) -> None:
        """A turn that `reasoned` may have lost its signature together with its only call."""
        error = f"{call['reason']}. The arguments were: {call['arguments'][:_QUOTE_LENGTH]}"
        name = portable_name(call["name"]) or "unnamed"
        blocks = self._turn.get("blocks")
        is_signed = blocks_hold_calls(blocks["origin"]) if blocks else reasoned
        if not is_signed:
            self._turn["toolCalls"] = [*self._calls, WholeCall(id=call["id"], name=name, input={})]
            self.add_result(call["id"], error, failed=True)
        else:
            self._notices.append(f"Error: your call of the tool {name} was not run: {error}")

    def messages(self) -> list[NewMessage]:
        turn, messages = self._turn, list(self._earlier)
        if turn["content"] or "toolCalls" in turn or "blocks" in turn:
            messages.append(turn)
        messages += [self._results[c["id"]] for c in self._calls if c["id"] in self._results]
        if self._notices and not self.unanswered:  # the client's results must come next
            messages.append(Notice(role="user", content="\n".join(self._notices)))
        return messages

    def as_history(self) -> list[Message]:
        return _MESSAGES.validate_python(self.messages())

    @property
    def _calls(self) -> list[WholeCall]:
        return self._turn.get("toolCalls", self._decided)
