"""A response's output, built from a completion's events as items that open one at a time.

The same events always give the same items and events, however they were batched. That lets any
replica number them alike for a client that resumes.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping

from gateway.formats.citations import Span, Spans
from gateway.formats.parts import FirstCall, PartTracker, TextKind, by_phase
from gateway.formats.responses import output_items, reasoning_state
from gateway.formats.responses.output_items import EventWriter, Item
from gateway.formats.responses.tools import Origin
from gateway.model.event_kinds import skip_newer
from gateway.model.events import (
    CompletionEvent,
    Done,
    File,
    ProviderToolUse,
    ToolArgs,
    WholeCall,
)
from gateway.util.jsonio import JsonObject

# Signed blocks are known only at the ending. If a call after reasoning is shorter than this, it
# waits for the ending too, so that the reasoning item is still open to take them.
_WORTH_STREAMING = 256
_PROVIDER_CALLS: dict[str, type[output_items.ProviderCall]] = {
    "web_search": output_items.WebSearch,
    "web_fetch": output_items.WebSearch,
    "code_execution": output_items.CodeRun,
}


class Output(PartTracker):
    """The items of one response."""

    def __init__(
        self,
        events: EventWriter,
        response_id: str,
        origins: Mapping[str, Origin],
        *,
        asks_to_think: bool,
    ) -> None:
        super().__init__()
        self._events = events
        self._response_id = response_id
        self._origins = origins
        self._asks_to_think = asks_to_think
        self._items: list[Item] = []
        self._messages: list[output_items.Message] = []
        self._reasonings: list[output_items.Reasoning] = []
        self._next_phase: str | None = None
        self._provider_calls: dict[str, output_items.ProviderCall] = {}
        self._file_ids: set[str] = set()
        self._spans = Spans()
        self._first_call = FirstCall()
        self._unsent_arguments = ""
        self._live_call: output_items.FunctionCall | None = None
        self._after_live_call: list[CompletionEvent] = []

    @property
    def live_call_id(self) -> str | None:
        return self._live_call.call_id if self._live_call else None

    def as_json(self) -> list[JsonObject]:
        return [item.as_json() for item in self._items]

    def add_text(self, text: str) -> None:
        if self.open_kind == "text":
            self._write_text(text)
        else:
            self.feed({"type": "delta", "content": text})

    def feed(self, event: CompletionEvent) -> None:
        if self._live_call and event["type"] not in ("tool-args", "recovered"):
            self._after_live_call.append(event)  # that call stays open until the ending
            return
        match event["type"]:
            case "delta":
                self.write("text", event["content"])
            case "reasoning":
                self.write("reasoning", event["delta"])
            case "tool-args":
                self._on_arguments(event)
            case "phase":
                self._next_message(event["phase"])
            case "source":
                self._spans.add_source(event)
            case "citation":
                self._cite(self._spans.of(event))
            case "provider-tool":
                self._on_provider_tool(event)
            case "file":
                self._on_file(event)
            case "tool-call" | "usage":
                pass  # both are taken from the ending
            case "recovered":
                self.recover()
            case "reset" | "passthrough":
                pass  # this format does not ask for these
            case _:
                skip_newer(event)

    def recover(self) -> None:
        super().recover()
        self._first_call.withdraw()
        if not self._live_call:
            self._first_call, self._unsent_arguments = FirstCall(), ""

    def finish(self, done: Done, status: str) -> None:
        """Write whatever was not streamed, from the ending. `status` is that of the last text."""
        turn, live_id = done["message"], self.live_call_id
        calls = [call for call in turn.get("toolCalls", ()) if call["id"] != live_id]
        self._close_live_call()
        if self._messages:
            self._cite_the_rest(done)
        self._attach_blocks(done)
        for file in done.get("files", ()):
            self._on_file(file)
        if not self._messages and turn["content"]:
            for phase, text in by_phase(turn):
                self._next_message(phase)
                self.write("text", text)
            self._cite_the_rest(done)
        for call in calls:
            self._write_call(call)
        if self.open_kind:
            self._items[-1].status = status
        self.end_part()

    def break_off(self) -> None:
        """Mark the open item as incomplete. It is not closed, since clients then act on it."""
        if self.open_kind:
            self._items[-1].status = "incomplete"

    def _start_text(self, kind: TextKind) -> None:
        # Thinking that the model hides needs an item too.
        if kind == "reasoning" or (self._asks_to_think and not self._items):
            self._start_reasoning()
        if kind == "text":
            self._messages.append(output_items.Message(self._spans.length, self._next_phase))
            self._start_item(self._messages[-1])

    def _write_text(self, text: str) -> None:
        if self.open_kind == "text":
            self._spans.add_text(text)
            self._messages[-1].end = self._spans.length
            self._messages[-1].add(text)
        else:
            self._reasonings[-1].add(text)

    def _write_end(self) -> None:
        self._items[-1].close()

    def _start_item(self, item: Item) -> None:
        self.start_part(item.kind)
        self._items.append(item)
        item.open(self._events, self._response_id, self.index)

    def _start_reasoning(self) -> None:
        self._reasonings.append(output_items.Reasoning())
        self._start_item(self._reasonings[-1])

    def _next_message(self, phase: str | None) -> None:
        self._next_phase = phase
        if self.open_kind == "text":
            self.end_part()

    def _attach_blocks(self, done: Done) -> None:
        """Give the turn's blocks to a reasoning item, or to a new one if the turn must go on."""
        turn, usage, is_paused = done["message"], done["usage"], done["finishReason"] == "pause"
        has_thought = self._reasonings or (usage and usage.get("reasoningTokens"))
        if "blocks" not in turn or not (has_thought or self._asks_to_think or is_paused):
            return  # clients expect no reasoning item of such a model, so its turn is kept for them
        # Many clients read items only as they close, and never the final response.
        goes_on = is_paused or "toolCalls" in turn
        if self.open_kind != "reasoning" and (goes_on or not (self._reasonings or self._messages)):
            self._start_reasoning()
        if self._reasonings:
            item = self._reasonings[-1 if self.open_kind == "reasoning" else 0]
            item.encrypted_content = reasoning_state.packed(turn)

    def _cite(self, span: Span) -> None:
        """Annotate each message that the span touches. An empty span goes to the last."""
        first = bisect_right(self._messages, span.start, key=lambda message: message.end)
        after = bisect_left(self._messages, span.end, key=lambda message: message.start)
        for message in self._messages[first:after] or self._messages[-1:]:
            message.cite(span)

    def _cite_the_rest(self, done: Done) -> None:
        for span in self._spans.remaining(done):
            self._cite(span)

    def _on_arguments(self, event: ToolArgs) -> None:
        origin = self._origin(event["name"])
        if origin["type"] != "function_call" or not (ready := self._first_call.feed(event)):
            return
        self._unsent_arguments += ready
        if self._live_call is None:
            if self._reasonings and len(self._unsent_arguments) < _WORTH_STREAMING:
                return
            self._live_call = output_items.FunctionCall(event["callId"], origin)
            self._start_item(self._live_call)
        self._live_call.add(self._unsent_arguments)
        self._unsent_arguments = ""

    def _close_live_call(self) -> None:
        if call := self._live_call:
            self._live_call = None
            call.add(self._first_call.rest)
            self.end_part()
            for event in self._after_live_call:
                self.feed(event)

    def _write_call(self, call: WholeCall) -> None:
        origin = self._origin(call["name"])
        if origin["type"] == "tool_search_call":
            self._start_item(output_items.ToolSearchCall(call))
        else:
            is_custom = origin["type"] == "custom_tool_call"
            kind = output_items.CustomCall if is_custom else output_items.FunctionCall
            self._start_item(item := kind(call["id"], origin))
            item.fill(call)
        self.end_part()

    def _on_provider_tool(self, use: ProviderToolUse) -> None:
        if use["name"] not in _PROVIDER_CALLS:
            return
        call = self._provider_calls.setdefault(use["id"], _PROVIDER_CALLS[use["name"]](use))
        call.use = call.use | use
        is_running = use["status"] == "running"
        # Of several that run at once, the later ones are shown when they have ended.
        if not call.id and not (is_running and self.open_kind == call.kind):
            self._start_item(call)
        if not is_running:
            call.status = "completed" if use["status"] == "done" else "failed"
            if isinstance(output := use.get("output"), dict):
                call.found = self._spans.urls_of(output.get("sourceIds", ()))
            if call is self._items[-1]:
                self.end_part()

    def _on_file(self, file: File) -> None:
        if is_image(file) and file["id"] not in self._file_ids:
            self._file_ids.add(file["id"])
            self._start_item(output_items.Image(file))
            self.end_part()

    def _origin(self, name: str) -> Origin:
        return self._origins.get(name) or Origin(type="function_call", name=name)


class CompactionOutput(Output):
    """The output of a request to compact: one item, which holds the whole answer as a summary."""

    def add_text(self, text: str) -> None:
        pass

    def feed(self, event: CompletionEvent) -> None:
        pass

    def finish(self, done: Done, status: str) -> None:
        self._start_item(output_items.Compaction(done["message"]["content"]))
        self.end_part()


def is_image(file: File) -> bool:
    """Whether a file is an inline image, the only kind that this format has an item for."""
    return "data" in file and file["mediaType"].startswith("image/")
