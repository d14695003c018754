"""From a completion's events to a response's output items, of which one at a time is open.

The same events always give the same items and events, however they were batched. That lets any
replica number them alike for a client that resumes.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping

from gateway.formats.citations import Span, Spans
from gateway.formats.encoding import FirstCall
from gateway.formats.responses import output_items, reasoning_state
from gateway.formats.responses.output_items import Events, Item
from gateway.formats.responses.tools import Origin
from gateway.model.event_kinds import skip_newer
from gateway.model.events import CompletionEvent, Done, File, ProviderToolUse, ToolArgs, WholeCall
from gateway.util.jsonio import JsonObject

# Signed blocks are known only at the ending. If a call after reasoning is shorter than this, it
# waits for the ending too, so that the reasoning item is still open to take them.
_WORTH_STREAMING = 256
_PROVIDER_CALLS: dict[str, type[output_items.ProviderCall]] = {
    "web_search": output_items.WebSearch,
    "web_fetch": output_items.WebSearch,
    "code_execution": output_items.CodeRun,
}


class Output:
    def __init__(
        self, response_id: str, origins: Mapping[str, Origin], *, asks_to_think: bool
    ) -> None:
        self._response_id = response_id
        self._origins = origins
        self._asks_to_think = asks_to_think
        self._items: list[Item] = []
        self._open: Item | None = None
        self._messages: list[output_items.Message] = []
        self._first_reasoning: output_items.Reasoning | None = None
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

    def feed(self, event: CompletionEvent) -> Events:
        if self._live_call and event["type"] not in ("tool-args", "recovered"):
            self._after_live_call.append(event)  # that call stays open until the ending
            return
        match event["type"]:
            case "delta":
                yield from self._write(event["content"])
            case "reasoning":
                yield from self._think(event["delta"])
            case "tool-args":
                yield from self._on_arguments(event)
            case "source":
                self._spans.add_source(event)
            case "citation":
                yield from self._cite(self._spans.of(event))
            case "provider-tool":
                yield from self._on_provider_tool(event)
            case "file":
                yield from self._on_file(event)
            case "tool-call" | "usage" | "passthrough":
                pass  # both are taken from the ending
            case "recovered":
                self._first_call.withdraw()
                if not self._live_call:
                    self._first_call, self._unsent_arguments = FirstCall(), ""
            case "reset":
                pass  # this format cannot take content back, so it does not ask for these
            case _:
                skip_newer(event)

    def finish(self, done: Done, status: str) -> Events:
        """Whatever was not streamed comes from the ending. `status` is that of cut text."""
        turn, live_id = done["message"], self.live_call_id
        calls = [call for call in turn.get("toolCalls", ()) if call["id"] != live_id]
        yield from self._close_live_call()
        if self._messages:
            yield from self._cite_the_rest(done)
        yield from self._carry(done)
        for file in done.get("files", ()):
            yield from self._on_file(file)
        if not self._messages and turn["content"]:
            yield from self._write(turn["content"])
            yield from self._cite_the_rest(done)
        for call in calls:
            yield from self._whole_call(call)
        yield from self._close(status)

    def break_off(self) -> None:
        """With no events: clients act on an item when it closes."""
        if self._open:
            self._open.status = "incomplete"

    def _write(self, text: str) -> Events:
        if not isinstance(message := self._open, output_items.Message):
            if self._asks_to_think and not self._items:  # hidden thinking needs an item too
                self._first_reasoning = output_items.Reasoning()
                yield from self._begin(self._first_reasoning)
            self._messages.append(message := output_items.Message(self._spans.length))
            yield from self._begin(message)
        self._spans.add_text(text)
        yield message.add(text)

    def _think(self, text: str) -> Events:
        if not isinstance(reasoning := self._open, output_items.Reasoning):
            yield from self._begin(reasoning := output_items.Reasoning())
            self._first_reasoning = self._first_reasoning or reasoning
        yield from reasoning.add(text)

    def _carry(self, done: Done) -> Events:
        """Gives the turn's blocks to a reasoning item, or to a new one if the turn must go on."""
        turn, usage, is_paused = done["message"], done["usage"], done["finishReason"] == "pause"
        has_thought = self._first_reasoning or (usage and usage.get("reasoningTokens"))
        if "blocks" not in turn or not (has_thought or self._asks_to_think or is_paused):
            return  # clients expect no reasoning item of such a model; the seam keeps its turn
        carrier = self._open if isinstance(self._open, output_items.Reasoning) else None
        # Many clients read items only as they close, and never the final response.
        goes_on = is_paused or "toolCalls" in turn
        if carrier is None and (goes_on or not (self._first_reasoning or self._messages)):
            yield from self._begin(carrier := output_items.Reasoning())
        if carrier := carrier or self._first_reasoning:
            carrier.carried = reasoning_state.packed(turn)

    def _cite(self, span: Span) -> Events:
        """In each message that the span touches. An empty one goes to the last."""
        first = bisect_right(self._messages, span.start, key=lambda message: message.end)
        after = bisect_left(self._messages, span.end, key=lambda message: message.start)
        for message in self._messages[first:after] or self._messages[-1:]:
            yield message.cite(span)

    def _cite_the_rest(self, done: Done) -> Events:
        for span in self._spans.remaining(done):
            yield from self._cite(span)

    def _on_arguments(self, event: ToolArgs) -> Events:
        origin = self._origin(event["name"])
        if origin["type"] != "function_call" or not (ready := self._first_call.feed(event)):
            return
        self._unsent_arguments += ready
        if self._live_call is None:
            if self._first_reasoning and len(self._unsent_arguments) < _WORTH_STREAMING:
                return
            self._live_call = output_items.FunctionCall(event["callId"], origin)
            yield from self._begin(self._live_call)
        yield self._live_call.add(self._unsent_arguments)
        self._unsent_arguments = ""

    def _close_live_call(self) -> Events:
        if call := self._live_call:
            self._live_call = None
            yield call.add(self._first_call.rest)
            yield from self._close()
            for event in self._after_live_call:
                yield from self.feed(event)

    def _whole_call(self, call: WholeCall) -> Events:
        origin = self._origin(call["name"])
        if origin["type"] == "tool_search_call":
            yield from self._begin(output_items.ToolSearchCall(call))
        else:
            kind = (
                output_items.CustomCall
                if origin["type"] == "custom_tool_call"
                else output_items.FunctionCall
            )
            yield from self._begin(item := kind(call["id"], origin))
            yield from item.fill(call)
        yield from self._close()

    def _on_provider_tool(self, use: ProviderToolUse) -> Events:
        if use["name"] not in _PROVIDER_CALLS:
            return
        call = self._provider_calls.setdefault(use["id"], _PROVIDER_CALLS[use["name"]](use))
        call.use = call.use | use
        is_running = use["status"] == "running"
        # Of several that run at once, the later ones are shown when they have ended.
        if not call.id and not (is_running and isinstance(self._open, output_items.ProviderCall)):
            yield from self._begin(call)
        if not is_running:
            call.status = "completed" if use["status"] == "done" else "failed"
            if isinstance(output := use.get("output"), dict):
                call.found = self._spans.urls_of(output.get("sourceIds", ()))
            if call is self._open:
                yield from self._close(call.status)

    def _on_file(self, file: File) -> Events:
        if is_image(file) and file["id"] not in self._file_ids:
            self._file_ids.add(file["id"])
            yield from self._begin(output_items.Image(file))
            yield from self._close()

    def _origin(self, name: str) -> Origin:
        return self._origins.get(name) or Origin(type="function_call", name=name)

    def _begin(self, item: Item) -> Events:
        yield from self._close()
        self._items.append(item)
        self._open = item
        yield from item.open(self._response_id, len(self._items) - 1)

    def _close(self, status: str = "completed") -> Events:
        if item := self._open:
            self._open = None
            yield from item.close(status)


def is_image(file: File) -> bool:
    """This format has an item for no other file."""
    return "data" in file and file["mediaType"].startswith("image/")
