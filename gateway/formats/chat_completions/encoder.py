"""The encoder from events to a chat completion, whole or in chunks."""

import time
from bisect import bisect_left, bisect_right
from typing import cast

from gateway.formats import errors
from gateway.formats.chat_completions import fields
from gateway.formats.chat_completions.schema import ChatCompletionRequest
from gateway.formats.citations import Span, Spans
from gateway.formats.encoding import DONE, FormatEncoder, around_text, data_frame
from gateway.formats.parts import PARAGRAPH_BREAK, FirstCall, Paragraphs
from gateway.model.errors import GatewayError
from gateway.model.event_kinds import skip_newer
from gateway.model.events import (
    CompletionStreamEvent,
    Done,
    Event,
    ToolArgs,
    Turn,
    Usage,
    WholeCall,
)
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject


def completion(
    stream_id: str, body: ChatCompletionRequest, done: Done, reasoning: str
) -> JsonObject:
    turn = done["message"]
    calls = [_call(c["id"], c["name"], _arguments(c)) for c in turn.get("toolCalls", ())]
    paragraphs = Paragraphs()
    text = paragraphs.whole(turn)
    message: JsonObject = {"role": "assistant", "content": text, "refusal": None}
    message |= _annotated(done, paragraphs.breaks)
    if reasoning:
        message["reasoning_content"] = reasoning
    if calls:
        message |= {"content": text or None, "tool_calls": calls}
    (calls[0] if calls else message).update(_signed(turn))
    choice = {"index": 0, "message": message, "logprobs": None, **_finish(done)}
    envelope = _envelope("chat.completion", stream_id, body.model) | _warned(done, body)
    return envelope | {"choices": [choice], "usage": _usage(done["usage"])}


class ChunkEncoder(FormatEncoder):
    """Sends an answer as the chunks of a streamed chat completion."""

    def __init__(self, stream_id: str, body: ChatCompletionRequest) -> None:
        super().__init__()
        self._body = body
        self._envelope = _envelope("chat.completion.chunk", stream_id, body.model)
        if body.stream_options and body.stream_options.include_usage:
            self._envelope["usage"] = None
        self._around_text = around_text(self._frame({"content": ""}))
        self._first_call = FirstCall()
        self._paragraphs = Paragraphs()

    def on_text(self, text: str) -> None:
        self.frames.append(jsonio.dumps(self._paragraphs.feed(text)).join(self._around_text))

    def on_event(self, event: Event) -> None:
        event = cast(CompletionStreamEvent, event)
        match event["type"]:
            case "delta":
                self.on_text(event["content"])
            case "reasoning":
                self._send_delta({"reasoning_content": event["delta"]})
            case "tool-args":
                self._on_arguments(event)
            case "start":
                self._send_delta({"role": "assistant", "content": ""})
            case "done":
                self._on_done(event)
            case "error":
                self._send(errors.of_failure(event).body)
            case "tool-call" | "usage" | "source" | "citation":
                pass  # these are taken from the ending
            case "recovered":
                self._first_call.withdraw()
                self._paragraphs.recover()
            case "phase":
                self._paragraphs.next_message()
            case "reset":
                pass  # this format cannot take content back, so it does not ask for these
            case "provider-tool" | "file" | "passthrough":
                pass  # this format has no place for them
            case _:
                skip_newer(event)

    def on_interruption(self, error: GatewayError) -> None:
        self._send(errors.of_refusal(error).body)

    def _on_arguments(self, event: ToolArgs) -> None:
        had_begun = self._first_call.begun_id is not None
        if ready := self._first_call.feed(event):
            if not had_begun:
                self._send_call(0, _call(event["callId"], event["name"], ""))
            self._send_call(0, {"function": {"arguments": ready}})

    def _on_done(self, done: Done) -> None:
        begun_id = self._first_call.begun_id
        if reply := errors.of_done(done, begun_id, wants_one_call=self._body.wants_one_call):
            self._send(reply.body)
            return
        turn, calls = done["message"], self._first_call.in_order(done)
        # These go in one chunk, since the SDK cannot join lists with no `index`.
        if annotated := _annotated(done, self._paragraphs.breaks):
            self._send_delta(annotated)
        for index, call in enumerate(calls):
            if call["id"] != begun_id:
                self._send_call(index, _call(call["id"], call["name"], ""))
            rest = self._first_call.rest if call["id"] == begun_id else _arguments(call)
            signed = {} if index else _signed(turn)
            self._send_call(index, {"function": {"arguments": rest}, **signed})
        choice = {"index": 0, "delta": {} if calls else _signed(turn), **_finish(done)}
        self._send(self._envelope | {"choices": [choice]} | _warned(done, self._body))
        if "usage" in self._envelope:
            self._send(self._envelope | {"choices": [], "usage": _usage(done["usage"])})
        self.frames.append(DONE)

    def _send(self, chunk: object) -> None:
        self.frames.append(data_frame(chunk))

    def _send_delta(self, delta: JsonObject) -> None:
        self.frames.append(self._frame(delta))

    def _send_call(self, index: int, call: JsonObject) -> None:
        self._send_delta({"tool_calls": [{"index": index, **call}]})

    def _frame(self, delta: JsonObject) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": None}
        return data_frame(self._envelope | {"choices": [choice]})


def _envelope(kind: str, stream_id: str, model: str) -> JsonObject:
    created = int(time.time())
    return {"id": f"chatcmpl-{stream_id}", "object": kind, "created": created, "model": model}


def _call(call_id: str, name: str, arguments: str) -> JsonObject:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _arguments(call: WholeCall) -> str:
    return jsonio.dumps(call["input"]).decode()


def _signed(turn: Turn) -> JsonObject:
    """Wrap a turn's blocks. They go on its first call if it has one: many loops keep only those."""
    return {"extra_content": {"gateway": {"blocks": turn["blocks"]}}} if "blocks" in turn else {}


def _annotated(done: Done, breaks: list[int]) -> JsonObject:
    if "sources" not in done:
        return {}
    spans = Spans()
    spans.add_text(done["message"]["content"])
    linked = (span for span in spans.remaining(done) if "url" in span.source)
    cited = [_past(breaks, span).as_url_citation() for span in linked]
    return {"annotations": [{"type": "url_citation", "url_citation": each} for each in cited]}


def _past(breaks: list[int], span: Span) -> Span:
    """Move a span past the paragraph breaks that were added before its ends."""
    return span._replace(
        start=span.start + bisect_right(breaks, span.start) * len(PARAGRAPH_BREAK),
        end=span.end + bisect_left(breaks, span.end) * len(PARAGRAPH_BREAK),
    )


def _finish(done: Done) -> JsonObject:
    finish: JsonObject = {"finish_reason": done["finishReason"]}
    if "invalidToolCalls" in done:
        finish["invalid_tool_calls"] = done["invalidToolCalls"]
    return finish


def _warned(done: Done, body: ChatCompletionRequest) -> JsonObject:
    warnings = fields.warnings(done, body)
    return {"warnings": warnings} if warnings else {}


def _usage(usage: Usage | None) -> JsonObject | None:
    if usage is None:
        return None
    return {
        "prompt_tokens": usage["input"],
        "completion_tokens": usage["output"],
        "total_tokens": usage["total"],
        "prompt_tokens_details": {
            "cached_tokens": usage.get("cachedTokens", 0),
            "cache_write_tokens": usage.get("cacheWriteTokens", 0),
        },
        "completion_tokens_details": {"reasoning_tokens": usage.get("reasoningTokens", 0)},
    }
