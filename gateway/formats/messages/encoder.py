"""From our events to Anthropic's.

An answer from Anthropic's own API comes with `native` blocks, and is passed on in Claude's words.
Any other is signed only at its ending, so its `blocks` go in the signature of the thinking if that
is still open, and otherwise in a `redacted_thinking` block of their own.
"""

from collections.abc import Callable
from typing import cast

from gateway.formats.encoding import FirstCall, event_of
from gateway.formats.messages import errors, reasoning_state
from gateway.formats.messages.content_blocks import Content
from gateway.formats.messages.web_search import Searches
from gateway.http.sse import Encoder
from gateway.model.errors import FieldPath, format_path
from gateway.model.event_kinds import skip_newer
from gateway.model.events import CompletionStreamEvent, Done, Error, ToolArgs, Usage, WholeCall
from gateway.streams import records
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
    "pause": "pause_turn",
}
_FINER_REASONS = {
    "stop": ("stop_sequence",),
    "length": ("model_context_window_exceeded",),
    "other": ("compaction", "schema_enforcement_failed", "server_timeout"),
}


class MessageEncoder(Encoder):
    heartbeat = b'event: ping\ndata: {"type":"ping"}\n\n'

    def __init__(
        self, stream_id: str, model: str, client_field: Callable[[FieldPath], FieldPath]
    ) -> None:
        self._message: JsonObject | None = {"id": f"msg_{stream_id}", "model": model}
        self._spell = client_field
        self._content = Content()
        self._searches = Searches()
        self._first_call = FirstCall()
        self._holds_calls = False  # until the ending, since a signature or a block must come first
        self._usage: Usage | None = None
        self._is_native = False
        self._native_ending: JsonObject = {}
        # Calls end only with the message, so whatever follows one waits until then.
        self._waiting: list[CompletionStreamEvent] = []
        self._unsent_calls: dict[str, WholeCall] = {}

    def encode(self, batch: list[bytes]) -> bytes:
        for record in batch:
            self.feed(read(record))
        return b"".join(
            [
                b"event: %b\ndata: %b\n\n" % (e["type"].encode(), jsonio.dumps(e))
                for e in self.take()
            ]
        )

    def take(self) -> list[JsonObject]:
        events, self._content.events = self._content.events, []
        if events and self._message:  # as late as this, so that it can have the input's count
            message = self._message | {"type": "message", "role": "assistant", "content": []}
            message |= {"stop_reason": None, "stop_sequence": None, "usage": _usage(self._usage)}
            events.insert(0, {"type": "message_start", "message": message})
            self._message = None
        return events

    def feed(self, event: CompletionStreamEvent) -> None:
        match event["type"]:
            case "delta" | "reasoning":
                if self._waiting or self._first_call.begun_id or _native_call(event):
                    self._waiting.append(event)
                else:
                    self._write(event)
            case "tool-args":
                self._on_arguments(event)
            case "recovered":
                self._first_call.withdraw()
                if self._content.open_type == "thinking":  # the next signature is not for this
                    self._content.close()
            case "usage":
                self._usage = event["usage"]
            case "source":
                self._searches.add_source(event)
            case "citation":
                self._searches.add_citation(event)
            case "provider-tool":
                self._searches.add_use(event)
            case "done" | "error":
                self._on_ending(event)
            case "start" | "tool-call" | "reset" | "file" | "passthrough":
                pass  # calls are taken from the ending, and the format has no form for the last two
            case _:
                skip_newer(event)

    def _write(self, event: CompletionStreamEvent) -> None:
        if event["type"] == "delta":
            if self._searches.has_ended_search and self._content.open_type != "text":
                self._write_searches()
            self._content.add_text(event["content"])
        elif event["type"] == "reasoning":
            if "native" in event:
                self._write_native(event["native"])
            elif event["delta"]:
                self._write_citations()
                self._content.add_thinking(event["delta"])

    def _write_native(self, native: JsonObject) -> None:
        """The text of a block has been streamed by now."""
        self._is_native, self._searches = True, Searches()
        content = self._content
        match native["type"]:
            case kind if "incomplete" in native:
                if kind == content.open_type:
                    content.withdraw()
            case "text":
                for citation in native.get("citations") or ():
                    content.cite(citation)
                content.close()
            case "thinking":
                content.sign(native.get("signature") or reasoning_state.MARK)
            case "tool_use":
                if call := self._unsent_calls.pop(native.get("id", ""), None):
                    content.add_whole(native | _tool_use(call))
            case "message_delta":
                self._native_ending = native
            case _:
                content.add_whole(native)

    def _write_citations(self) -> None:
        for citation in () if self._is_native else self._searches.take_citations():
            self._content.cite(citation)

    def _write_searches(self, *, is_last: bool = False) -> None:
        self._write_citations()
        for block in () if self._is_native else self._searches.take_blocks(is_last=is_last):
            self._content.add_whole(block)

    def _on_arguments(self, event: ToolArgs) -> None:
        content, is_begun = self._content, self._first_call.begun_id is not None
        awaits_signature = content.open_type == "thinking" or content.has_unsigned_thinking
        if not is_begun and (awaits_signature or len(self._waiting) > 1):
            self._holds_calls = True
        if self._holds_calls or not (arguments := self._first_call.feed(event)):
            return
        if not is_begun:
            self._write_citations()
            native = _native_call(self._waiting[0]) if self._waiting else None
            call = WholeCall(id=event["callId"], name=event["name"], input={})
            content.open((native or {}) | _tool_use(call))
        content.add_arguments(arguments)

    def _on_ending(self, ending: Done | Error) -> None:
        content, begun_id = self._content, self._first_call.begun_id
        if reply := errors.of_event(ending, begun_id):
            content.events.append(dict(errors.body_of(reply)))
        elif ending["type"] == "done":
            self._write_the_rest(ending)
            content.events += [self._message_delta(ending), {"type": "message_stop"}]

    def _write_the_rest(self, done: Done) -> None:
        content, turn = self._content, done["message"]
        self._unsent_calls = {call["id"]: call for call in turn.get("toolCalls", ())}
        if begun_id := self._first_call.begun_id:
            del self._unsent_calls[begun_id]
            content.add_arguments(self._first_call.rest)
            content.close()
        for event in self._waiting:
            self._write(event)
        self._write_citations()
        # A model needs its thinking back only in a turn that goes on.
        goes_on = "toolCalls" in turn or done["finishReason"] == "pause"
        if "blocks" in turn and content.open_type == "thinking":
            content.sign(reasoning_state.signature_for(turn["blocks"]))
        elif (
            "blocks" in turn and goes_on and (content.has_unsigned_thinking or not self._is_native)
        ):
            data = reasoning_state.signature_for(turn["blocks"])
            content.add_whole({"type": "redacted_thinking", "data": data})
        self._write_searches(is_last=True)
        for call in self._unsent_calls.values():
            content.add_whole(_tool_use(call))
        content.close()

    def _message_delta(self, done: Done) -> JsonObject:
        native, reason, raw = self._native_ending, done["finishReason"], done["rawFinishReason"]
        stop_reason = raw if raw in _FINER_REASONS.get(reason, ()) else _STOP_REASONS.get(reason)
        delta = {"stop_sequence": None, **native.get("delta", {})}
        event = native | {
            "type": "message_delta",
            "delta": delta | {"stop_reason": stop_reason or reason},
            "usage": (native.get("usage") or {}) | _usage(done["usage"]),
        }
        if "invalidToolCalls" in done:
            event["invalid_tool_calls"] = done["invalidToolCalls"]
        if warnings := done.get("warnings"):
            event["warnings"] = [
                {**warning, "field": format_path(self._spell((warning["field"],)))}
                for warning in warnings
            ]
        return event


def read(record: bytes) -> CompletionStreamEvent:
    """A native block may hold a server tool's input, so it takes the exact parser."""
    event = event_of(record)
    return cast(CompletionStreamEvent, records.decode(record) if "native" in event else event)


def _native_call(event: CompletionStreamEvent) -> JsonObject | None:
    native = event.get("native") if event["type"] == "reasoning" else None
    return native if native and native["type"] == "tool_use" else None


def _tool_use(call: WholeCall) -> JsonObject:
    return {"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["input"]}


def _usage(usage: Usage | None) -> JsonObject:
    """Anthropic counts cached input apart from the rest, and its clients need numbers."""
    usage = usage or Usage(input=0, output=0, total=0)
    hit, stored = usage.get("cachedTokens", 0), usage.get("cacheWriteTokens", 0)
    counts: JsonObject = {
        "input_tokens": max(0, usage["input"] - hit - stored),
        "cache_read_input_tokens": hit,
        "cache_creation_input_tokens": stored,
        "output_tokens": usage["output"],
    }
    if "reasoningTokens" in usage:
        counts["output_tokens_details"] = {"thinking_tokens": usage["reasoningTokens"]}
    if uses := usage.get("providerToolUses"):
        tools = "web_search", "web_fetch"
        counts["server_tool_use"] = {f"{tool}_requests": uses.get(tool, 0) for tool in tools}
    return counts
