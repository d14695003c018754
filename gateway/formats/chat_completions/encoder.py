"""From events to a chat completion, whole or in chunks."""

import time
from collections.abc import Iterator
from typing import cast

from gateway.formats import errors
from gateway.formats.chat_completions import fields
from gateway.formats.chat_completions.schema import ChatCompletionRequest
from gateway.formats.citations import Spans
from gateway.formats.encoding import DONE, FirstCall, data_lines, event_of
from gateway.http.sse import Encoder, released
from gateway.model.event_kinds import skip_newer
from gateway.model.events import CompletionStreamEvent, Done, ToolArgs, Turn, Usage, WholeCall
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject


def completion(
    stream_id: str, body: ChatCompletionRequest, done: Done, reasoning: str
) -> JsonObject:
    turn = done["message"]
    calls = [_call(c["id"], c["name"], _arguments(c)) for c in turn.get("toolCalls", ())]
    message: JsonObject = {"role": "assistant", "content": turn["content"], "refusal": None}
    message |= _annotated(done)
    if reasoning:
        message["reasoning_content"] = reasoning
    if calls:
        message |= {"content": turn["content"] or None, "tool_calls": calls}
    (calls[0] if calls else message).update(_signed(turn))
    choice = {"index": 0, "message": message, "logprobs": None, **_finish(done)}
    envelope = _envelope("chat.completion", stream_id, body.model) | _warned(done, body)
    return envelope | {"choices": [choice], "usage": _usage(done["usage"])}


class ChunkEncoder(Encoder):
    def __init__(self, stream_id: str, body: ChatCompletionRequest) -> None:
        self._body = body
        self._envelope = _envelope("chat.completion.chunk", stream_id, body.model)
        if body.stream_options and body.stream_options.include_usage:
            self._envelope["usage"] = None
        self._first_call = FirstCall()
        self._finished = False

    def encode(self, batch: list[bytes]) -> bytes:
        events = cast(Iterator[CompletionStreamEvent], map(event_of, batch))
        lines = data_lines(chunk for event in events for chunk in self._chunks(event))
        return lines + DONE if self._finished else lines

    def released(self) -> bytes:
        return data_lines([dict(errors.of_refusal(released()).body)])

    def _chunks(self, event: CompletionStreamEvent) -> Iterator[JsonObject]:
        match event["type"]:
            case "delta":
                yield self._chunk({"content": event["content"]})
            case "reasoning":
                yield self._chunk({"reasoning_content": event["delta"]})
            case "tool-args":
                yield from self._on_arguments(event)
            case "start":
                yield self._chunk({"role": "assistant", "content": ""})
            case "done":
                yield from self._on_done(event)
            case "error":
                yield dict(errors.of_failure(event).body)
            case "tool-call" | "usage" | "source" | "citation":
                pass  # these are taken from the ending
            case "recovered":
                self._first_call.withdraw()
            case "reset":
                pass  # this format cannot take content back, so it does not ask for these
            case "provider-tool" | "file" | "passthrough":
                pass  # this format has no place for them
            case _:
                skip_newer(event)

    def _on_arguments(self, event: ToolArgs) -> Iterator[JsonObject]:
        had_begun = self._first_call.begun_id is not None
        if ready := self._first_call.feed(event):
            if not had_begun:
                yield self._call_chunk(0, _call(event["callId"], event["name"], ""))
            yield self._call_chunk(0, {"function": {"arguments": ready}})

    def _on_done(self, done: Done) -> Iterator[JsonObject]:
        begun_id = self._first_call.begun_id
        if reply := errors.of_done(done, begun_id, wants_one_call=self._body.wants_one_call):
            yield dict(reply.body)
            return
        turn, calls = done["message"], self._first_call.in_order(done)
        if annotated := _annotated(done):  # in one chunk: the SDK cannot join lists with no `index`
            yield self._chunk(annotated)
        for index, call in enumerate(calls):
            if call["id"] != begun_id:
                yield self._call_chunk(index, _call(call["id"], call["name"], ""))
            rest = self._first_call.rest if call["id"] == begun_id else _arguments(call)
            signed = {} if index else _signed(turn)
            yield self._call_chunk(index, {"function": {"arguments": rest}, **signed})
        choice = {"index": 0, "delta": {} if calls else _signed(turn), **_finish(done)}
        yield self._envelope | {"choices": [choice]} | _warned(done, self._body)
        if "usage" in self._envelope:
            yield self._envelope | {"choices": [], "usage": _usage(done["usage"])}
        self._finished = True

    def _chunk(self, delta: JsonObject) -> JsonObject:
        return self._envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}

    def _call_chunk(self, index: int, call: JsonObject) -> JsonObject:
        return self._chunk({"tool_calls": [{"index": index, **call}]})


def _envelope(kind: str, stream_id: str, model: str) -> JsonObject:
    created = int(time.time())
    return {"id": f"chatcmpl-{stream_id}", "object": kind, "created": created, "model": model}


def _call(call_id: str, name: str, arguments: str) -> JsonObject:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _arguments(call: WholeCall) -> str:
    return jsonio.dumps(call["input"]).decode()


def _signed(turn: Turn) -> JsonObject:
    """A turn's blocks. They go on its first call if it has one: many loops keep only those."""
    return {"extra_content": {"gateway": {"blocks": turn["blocks"]}}} if "blocks" in turn else {}


def _annotated(done: Done) -> JsonObject:
    if "sources" not in done:
        return {}
    spans = Spans()
    spans.add_text(done["message"]["content"])
    cited = [span.as_url_citation() for span in spans.remaining(done) if "url" in span.source]
    return {"annotations": [{"type": "url_citation", "url_citation": each} for each in cited]}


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
