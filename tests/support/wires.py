"""An answer in each provider's wire format. These fixtures are written, not recorded."""

import json
import struct
from dataclasses import dataclass, field
from re import findall
from zlib import crc32

WIRES = ["anthropic", "openai-responses", "openai-chat", "gemini", "bedrock", "ollama"]


@dataclass
class Call:
    id: str
    name: str
    arguments: str = "{}"

    @property
    def fragments(self):
        return [self.arguments[at : at + 5] for at in range(0, len(self.arguments), 5)]


@dataclass
class Answer:
    """Text and reasoning go a word a frame, and arguments five characters a frame."""

    text: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    input_tokens: int = 11
    output_tokens: int = 7
    hits_limit: bool = False

    @property
    def signature(self):
        return f"signed/{crc32(self.reasoning.encode()):08x}=="

    def proof(self, wire):
        """What the provider needs back with this turn's calls."""
        return self.reasoning if wire in ("openai-chat", "ollama") else self.signature

    def finish(self, stop, tool_use, length):
        return length if self.hits_limit else tool_use if self.calls else stop


def render(wire, answer):
    """The frames of a response body."""
    return list(_RENDERERS[wire](answer))


def words(text):
    return findall(r"\s*\S+|\s+", text)


def sse(*events):
    """Frames from dicts, or from strings that are sent as they are."""
    return b"".join(map(_sse_frame, events))


def chat(delta=None, finish=None):
    return {"choices": [{"index": 0, "delta": delta or {}, "finish_reason": finish}]}


def aws_frame(kind, payload, message_type="event"):
    fields = {f":{message_type}-type": kind, ":message-type": message_type}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame = prelude + struct.pack(">I", crc32(prelude)) + headers + body
    return frame + struct.pack(">I", crc32(frame))


def _sse_frame(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    text = f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n"
    return text.encode(errors="backslashreplace")  # half a pair goes as an escape


def _anthropic(answer):
    blocks = []
    if answer.reasoning:
        deltas = [{"type": "thinking_delta", "thinking": w} for w in words(answer.reasoning)]
        deltas.append({"type": "signature_delta", "signature": answer.signature})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if answer.text:
        deltas = [{"type": "text_delta", "text": w} for w in words(answer.text)]
        blocks.append(({"type": "text", "text": ""}, deltas))
    for call in answer.calls:
        deltas = [{"type": "input_json_delta", "partial_json": f} for f in call.fragments]
        blocks.append(({"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, deltas))
    usage = {"input_tokens": answer.input_tokens, "output_tokens": 1}
    yield sse({"type": "message_start", "message": {"content": [], "usage": usage}})
    for index, (start, deltas) in enumerate(blocks):
        yield sse({"type": "content_block_start", "index": index, "content_block": start})
        for delta in deltas:
            yield sse({"type": "content_block_delta", "index": index, "delta": delta})
        yield sse({"type": "content_block_stop", "index": index})
    delta = {"stop_reason": answer.finish("end_turn", "tool_use", "max_tokens")}
    usage = {"output_tokens": answer.output_tokens}
    yield sse({"type": "message_delta", "delta": delta, "usage": usage})
    yield sse({"type": "message_stop"})


def _responses(answer):
    items = []
    if answer.reasoning:
        start = {"type": "reasoning", "id": "rs_1", "summary": []}
        summary = [{"type": "summary_text", "text": answer.reasoning}]
        end = {"summary": summary, "encrypted_content": answer.signature}
        items.append((start, "reasoning_summary_text", words(answer.reasoning), end))
    if answer.text:
        start = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
        end = {"content": [{"type": "output_text", "text": answer.text, "annotations": []}]}
        items.append((start, "output_text", words(answer.text), end))
    for call in answer.calls:
        start = {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": ""}
        end = {"arguments": call.arguments}
        items.append((start, "function_call_arguments", call.fragments, end))
    yield sse({"type": "response.created", "response": {"output": []}})
    for index, (start, kind, pieces, end) in enumerate(items):
        yield sse({"type": "response.output_item.added", "output_index": index, "item": start})
        for piece in pieces:
            yield sse({"type": f"response.{kind}.delta", "output_index": index, "delta": piece})
        yield sse({"type": "response.output_item.done", "output_index": index, "item": start | end})
    response = {
        "output": [start | end for start, _, _, end in items],
        "usage": {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens},
        "incomplete_details": {"reason": "max_output_tokens"} if answer.hits_limit else None,
    }
    status = answer.finish("completed", "completed", "incomplete")
    yield sse({"type": f"response.{status}", "response": response})


def _chat(answer):
    yield sse(chat({"role": "assistant", "content": ""}))
    yield from (sse(chat({"reasoning_content": w})) for w in words(answer.reasoning))
    yield from (sse(chat({"content": w})) for w in words(answer.text))
    for index, call in enumerate(answer.calls):
        start = {"index": index, "id": call.id, "function": {"name": call.name, "arguments": ""}}
        yield sse(chat({"tool_calls": [start]}))
        for fragment in call.fragments:
            yield sse(chat({"tool_calls": [{"index": index, "function": {"arguments": fragment}}]}))
    yield sse(chat(finish=answer.finish("stop", "tool_calls", "length")))
    usage = {"prompt_tokens": answer.input_tokens, "completion_tokens": answer.output_tokens}
    yield sse({"choices": [], "usage": usage})
    yield sse("[DONE]")


def _gemini(answer):
    parts = [{"text": w, "thought": True} for w in words(answer.reasoning)]
    parts += [{"text": w} for w in words(answer.text)]
    signed = {"thoughtSignature": answer.signature} if answer.reasoning else {}
    for call in answer.calls:
        function = {"id": call.id, "name": call.name, "args": json.loads(call.arguments)}
        parts.append({"functionCall": function, **signed})
        signed = {}
    for part in parts:
        yield sse({"candidates": [{"content": {"role": "model", "parts": [part]}}]})
    last = {
        "content": {"role": "model", "parts": [{"text": "", **signed}]},
        "finishReason": answer.finish("STOP", "STOP", "MAX_TOKENS"),
    }
    usage = {"promptTokenCount": answer.input_tokens, "candidatesTokenCount": answer.output_tokens}
    yield sse({"candidates": [last], "usageMetadata": usage})


def _bedrock(answer):
    blocks = []
    if answer.reasoning:
        pieces = [*({"text": w} for w in words(answer.reasoning)), {"signature": answer.signature}]
        blocks.append((None, [{"reasoningContent": piece} for piece in pieces]))
    if answer.text:
        blocks.append((None, [{"text": w} for w in words(answer.text)]))
    for call in answer.calls:
        start = {"toolUse": {"toolUseId": call.id, "name": call.name}}
        blocks.append((start, [{"toolUse": {"input": f}} for f in call.fragments]))
    yield aws_frame("messageStart", {"role": "assistant"})
    for index, (start, deltas) in enumerate(blocks):
        if start:
            yield aws_frame("contentBlockStart", {"contentBlockIndex": index, "start": start})
        for delta in deltas:
            yield aws_frame("contentBlockDelta", {"contentBlockIndex": index, "delta": delta})
        yield aws_frame("contentBlockStop", {"contentBlockIndex": index})
    reason = answer.finish("end_turn", "tool_use", "max_tokens")
    yield aws_frame("messageStop", {"stopReason": reason})
    usage = {"inputTokens": answer.input_tokens, "outputTokens": answer.output_tokens}
    yield aws_frame("metadata", {"usage": usage})


def _ollama(answer):
    messages = [{"thinking": w} for w in words(answer.reasoning)]
    messages += [{"content": w} for w in words(answer.text)]
    for call in answer.calls:
        function = {"name": call.name, "arguments": json.loads(call.arguments)}
        messages.append({"tool_calls": [{"id": call.id, "function": function}]})
    lines = [{"message": {"content": ""} | message, "done": False} for message in messages]
    counts = {"prompt_eval_count": answer.input_tokens, "eval_count": answer.output_tokens}
    lines.append({"done": True, "done_reason": answer.finish("stop", "stop", "length"), **counts})
    return (json.dumps(line).encode() + b"\n" for line in lines)


_RENDERERS = dict(
    zip(WIRES, (_anthropic, _responses, _chat, _gemini, _bedrock, _ollama), strict=True)
)
