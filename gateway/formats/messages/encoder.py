"""The encoder from our events to Anthropic's.

An answer from Anthropic's own API comes with `passthrough` blocks, which are sent as Claude wrote
them. Any other is signed only at its ending, so its `blocks` go in the signature of the thinking if
that is still open, and otherwise in a `redacted_thinking` block of their own.
"""

from collections.abc import Callable
from typing import cast

from gateway.formats.encoding import FormatEncoder, event_frame
from gateway.formats.errors import ErrorReply, of_refusal
from gateway.formats.messages import errors, reasoning_state
from gateway.formats.messages.content_blocks import ContentBlocks, kind_of
from gateway.formats.messages.web_search import Searches
from gateway.formats.parts import FirstCall, Paragraphs
from gateway.model.errors import FieldPath, GatewayError, format_path
from gateway.model.event_kinds import skip_newer
from gateway.model.events import (
    CompletionStreamEvent,
    Delta,
    Done,
    Error,
    Event,
    PassthroughBlock,
    ReasoningDelta,
    ToolArgs,
    Usage,
    WholeCall,
)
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


class MessageEncoder(FormatEncoder):
    """Sends an answer as the events of a streamed message."""

    heartbeat = event_frame({"type": "ping"})

    def __init__(
        self,
        stream_id: str,
        model: str,
        client_field: Callable[[FieldPath], FieldPath],
        input_tokens: int = 0,
    ) -> None:
        """`input_tokens` is an estimate, for a provider that counts only at the end."""
        super().__init__()
        self._unsent_message: JsonObject | None = {"id": f"msg_{stream_id}", "model": model}
        self._client_field = client_field
        self._content = ContentBlocks(self._send)
        self._searches = Searches()
        self._first_call = FirstCall()
        self._paragraphs = Paragraphs()
        self._holds_calls = False  # until the ending, since a signature or a block must come first
        self._usage = Usage(input=input_tokens, output=0, total=input_tokens)
        self._is_passthrough = False
        self._passthrough_ending: JsonObject = {}
        # Calls end only with the message, so whatever follows one waits until then.
        self._waiting: list[Delta | ReasoningDelta | PassthroughBlock] = []
        self._unsent_calls: dict[str, WholeCall] = {}

    def on_text(self, text: str) -> None:
        text = self._paragraphs.feed(text)
        if self._content.open_kind == "text" and not self._waiting:
            self._content.write("text", text)
        else:
            self._write_or_hold({"type": "delta", "content": text})

    def on_event(self, event: Event) -> None:
        event = cast(CompletionStreamEvent, event)
        match event["type"]:
            case "delta" | "reasoning" | "passthrough":
                self._write_or_hold(event)
            case "tool-args":
                self._on_arguments(event)
            case "phase":
                self._paragraphs.next_message()
            case "recovered":
                self._paragraphs.recover()
                self._on_recovered()
            case "usage":
                self._usage = event["usage"] if event["usage"]["input"] else self._usage
            case "source":
                self._searches.add_source(event)
            case "citation":
                self._searches.add_citation(event)
            case "provider-tool":
                self._searches.add_use(event)
            case "done" | "error":
                self._on_ending(event)
            case "start" | "tool-call":
                pass  # the message starts with its content, and calls are taken from the ending
            case "reset" | "file":
                pass  # this format has no place for them
            case _:
                skip_newer(event)

    def on_interruption(self, error: GatewayError) -> None:
        self._send_error(of_refusal(error))

    def _send(self, frame: bytes) -> None:
        if self._unsent_message:  # as late as this, so that it can have the provider's count
            message = self._unsent_message | {"type": "message", "role": "assistant", "content": []}
            message |= {"stop_reason": None, "stop_sequence": None, "usage": _usage(self._usage)}
            self.frames.append(event_frame({"type": "message_start", "message": message}))
            self._unsent_message = None
        self.frames.append(frame)

    def _send_error(self, reply: ErrorReply) -> None:
        self._send(event_frame(dict(errors.body_of(reply))))

    def _write_or_hold(self, event: Delta | ReasoningDelta | PassthroughBlock) -> None:
        if self._waiting or self._first_call.begun_id or _passthrough_call(event):
            self._waiting.append(event)
        else:
            self._write(event)

    def _write(self, event: Delta | ReasoningDelta | PassthroughBlock) -> None:
        if event["type"] == "delta":
            if self._searches.has_ended_search and self._content.open_kind != "text":
                self._write_searches()
            self._content.write("text", event["content"])
        elif event["type"] == "passthrough":
            self._write_passthrough(event["block"])
        elif event["delta"]:
            self._write_citations()
            self._content.write("reasoning", event["delta"])

    def _write_passthrough(self, block: JsonObject) -> None:
        """Write one of Claude's own blocks, whose text has been streamed by now."""
        self._is_passthrough, self._searches = True, Searches()
        content = self._content
        match block["type"]:
            case _ if "incomplete" in block:
                if kind_of(block) == content.open_kind:
                    content.withdraw()
            case "text":
                for citation in block.get("citations") or ():
                    content.cite(citation)
                content.end_part()
            case "thinking":
                content.sign(block.get("signature") or reasoning_state.MARK)
            case "tool_use":
                if call := self._unsent_calls.pop(block.get("id", ""), None):
                    content.add_whole(block | _tool_use(call))
            case "message_delta":
                self._passthrough_ending = block
            case _:
                content.add_whole(block)

    def _on_recovered(self) -> None:
        self._first_call.withdraw()
        if self._first_call.begun_id:
            return  # the ending will be an error
        waiting, self._waiting, self._holds_calls = self._waiting, [], False
        for event in waiting:  # its calls are withdrawn, so nothing has to wait for them
            self._write(event)
        self._content.recover()
        self._is_passthrough = False  # the next attempt may be another provider's

    def _write_citations(self) -> None:
        for citation in () if self._is_passthrough else self._searches.take_citations():
            self._content.cite(citation)

    def _write_searches(self, *, is_last: bool = False) -> None:
        self._write_citations()
        for block in () if self._is_passthrough else self._searches.take_blocks(is_last=is_last):
            self._content.add_whole(block)

    def _on_arguments(self, event: ToolArgs) -> None:
        content, is_begun = self._content, self._first_call.begun_id is not None
        awaits_signature = content.open_kind == "reasoning" or content.has_unsigned_thinking
        if not is_begun and (awaits_signature or len(self._waiting) > 1):
            self._holds_calls = True
        if self._holds_calls or not (arguments := self._first_call.feed(event)):
            return
        if not is_begun:
            self._write_citations()
            block = _passthrough_call(self._waiting[0]) if self._waiting else None
            call = WholeCall(id=event["callId"], name=event["name"], input={})
            content.start_block((block or {}) | _tool_use(call))
        content.add_arguments(arguments)

    def _on_ending(self, ending: Done | Error) -> None:
        if reply := errors.of_event(ending, self._first_call.begun_id):
            self._send_error(reply)
        elif ending["type"] == "done":
            self._write_the_rest(ending)
            self._send(event_frame(self._message_delta(ending)))
            self._send(event_frame({"type": "message_stop"}))

    def _write_the_rest(self, done: Done) -> None:
        content, turn = self._content, done["message"]
        self._unsent_calls = {call["id"]: call for call in turn.get("toolCalls", ())}
        if begun_id := self._first_call.begun_id:
            del self._unsent_calls[begun_id]
            content.add_arguments(self._first_call.rest)
            content.end_part()
        for event in self._waiting:
            self._write(event)
        self._write_citations()
        # A model needs its thinking back only in a turn that goes on.
        goes_on = "toolCalls" in turn or done["finishReason"] == "pause"
        if "blocks" in turn and content.open_kind == "reasoning":
            content.sign(reasoning_state.signature_for(turn["blocks"]))
        elif (
            "blocks" in turn
            and goes_on
            and (content.has_unsigned_thinking or not self._is_passthrough)
        ):
            data = reasoning_state.signature_for(turn["blocks"])
            content.add_whole({"type": "redacted_thinking", "data": data})
        self._write_searches(is_last=True)
        for call in self._unsent_calls.values():
            content.add_whole(_tool_use(call))
        content.end_part()

    def _message_delta(self, done: Done) -> JsonObject:
        claudes, reason, raw = (
            self._passthrough_ending,
            done["finishReason"],
            done["rawFinishReason"],
        )
        stop_reason = raw if raw in _FINER_REASONS.get(reason, ()) else _STOP_REASONS.get(reason)
        delta = {"stop_sequence": None, **claudes.get("delta", {})}
        if "stopSequence" in done:
            stop_reason, delta["stop_sequence"] = "stop_sequence", done["stopSequence"]
        event = claudes | {
            "type": "message_delta",
            "delta": delta | {"stop_reason": stop_reason or reason},
            "usage": (claudes.get("usage") or {}) | _usage(done["usage"] or self._usage),
        }
        if "invalidToolCalls" in done:
            event["invalid_tool_calls"] = done["invalidToolCalls"]
        if warnings := done.get("warnings"):
            event["warnings"] = [
                {**warning, "field": format_path(self._client_field((warning["field"],)))}
                for warning in warnings
            ]
        return event


def _passthrough_call(event: CompletionStreamEvent) -> JsonObject | None:
    is_call = event["type"] == "passthrough" and event["block"]["type"] == "tool_use"
    return cast(PassthroughBlock, event)["block"] if is_call else None


def _tool_use(call: WholeCall) -> JsonObject:
    return {"type": "tool_use", "id": call["id"], "name": call["name"], "input": call["input"]}


def _usage(usage: Usage) -> JsonObject:
    """Give the counts as Anthropic does: cached input apart from the rest, and never null."""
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
