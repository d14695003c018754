"""The sandbox's side of the wire: a reply in Anthropic's bytes, at a human pace."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Iterator

import httpx

from gateway.providers.sandbox.provider_tools import citation_of
from gateway.providers.sandbox.script import Reply, reply_to
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_FRAGMENT_LENGTH = 4
_MAX_FRAGMENTS = 300  # so that no schema makes a call take minutes
_TOKENS_A_TOOL_TAKES = 12  # so that a page can be seen to wait for it
_TOKENS_BEFORE_CUT = 12  # of the answer, after any thinking


class SandboxTransport(httpx.AsyncBaseTransport):
    """Answers requests inside the process, as Anthropic's server would."""

    def __init__(self, tokens_per_second: int) -> None:
        self._pause_seconds = 1 / tokens_per_second

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        body = jsonio.loads(request.content)
        if body["model"] == "overloaded":
            return _rejection(529, "overloaded_error", "the sandbox is overloaded, on purpose")
        try:
            reply = reply_to(body)
        except ValueError as error:
            return _rejection(400, "invalid_request_error", f"a schema in the request is {error}")
        events = _Writer(body, reply).events(input_tokens=len(request.content) // 4)
        headers = {"content-type": "text/event-stream"}
        return httpx.Response(200, headers=headers, content=self._paced(events))

    async def _paced(self, events: Iterator[JsonObject]) -> AsyncIterator[bytes]:
        for event in events:
            if event["type"] == "content_block_delta":
                await asyncio.sleep(self._pause_seconds)
            elif "tool_use_id" in event.get("content_block", ()):
                await asyncio.sleep(self._pause_seconds * _TOKENS_A_TOOL_TAKES)
            yield b"event: %b\ndata: %b\n\n" % (event["type"].encode(), jsonio.dumps(event))


def _rejection(status: int, kind: str, message: str) -> httpx.Response:
    return httpx.Response(
        status, json={"type": "error", "error": {"type": kind, "message": message}}
    )


class _Writer:
    """Writes a reply as events. It counts each delta as a token, and stops where a model would."""

    def __init__(self, request: JsonObject, reply: Reply) -> None:
        self._reply = reply
        self._cuts = request["model"] == "cut" and not reply.continues
        self._limit = request["max_tokens"]
        self._stops: list[str] = request.get("stop_sequences", [])
        self._tokens = self._index = 0
        self._stop_reason = "end_turn"

    def events(self, input_tokens: int) -> Iterator[JsonObject]:
        usage = {"input_tokens": input_tokens, "output_tokens": 0}
        yield {"type": "message_start", "message": {"role": "assistant", "usage": usage}}
        for start, deltas in self._blocks(self._reply):
            if self._stop_reason != "max_tokens":
                yield from self._block(start, deltas)
        if not self._cuts:
            delta, usage = {"stop_reason": self._stop_reason}, {"output_tokens": self._tokens}
            yield {"type": "message_delta", "delta": delta, "usage": usage}
            yield {"type": "message_stop"}

    def _blocks(self, reply: Reply) -> Iterator[tuple[JsonObject, list[JsonObject]]]:
        if reply.thinking:
            deltas = [{"type": "thinking_delta", "thinking": w} for w in _words(reply.thinking)]
            signature = hashlib.sha256(reply.thinking.encode()).hexdigest()
            deltas.append({"type": "signature_delta", "signature": signature})
            yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
        yield from ((block, []) for block in reply.tool_blocks)
        if self._cuts:
            self._limit = min(self._limit, self._tokens + _TOKENS_BEFORE_CUT)
        yield from self._text(reply.text)
        for page in reply.cited:
            yield from self._text(" ")
            yield from self._text(page.claim, citations=[citation_of(page)])
        if reply.call and self._stop_reason == "end_turn":
            self._stop_reason = "tool_use"
            pieces = _fragments(jsonio.dumps(reply.call["input"]).decode())
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
            yield {"type": "tool_use", **reply.call, "input": {}}, deltas

    def _text(self, text: str, **fields: object) -> Iterator[tuple[JsonObject, list[JsonObject]]]:
        if self._stop_reason != "end_turn":
            return
        end = min((at for stop in self._stops if (at := text.find(stop)) >= 0), default=None)
        deltas = [{"type": "text_delta", "text": word} for word in _words(text[:end])]
        yield {"type": "text", "text": "", **fields}, deltas
        if end is not None and self._stop_reason == "end_turn":
            self._stop_reason = "stop_sequence"

    def _block(self, start: JsonObject, deltas: list[JsonObject]) -> Iterator[JsonObject]:
        allowed = deltas[: self._limit - self._tokens]
        self._tokens += len(allowed)
        if len(allowed) < len(deltas):
            self._stop_reason = "max_tokens"
        yield {"type": "content_block_start", "index": self._index, "content_block": start}
        for delta in allowed:
            yield {"type": "content_block_delta", "index": self._index, "delta": delta}
        yield {"type": "content_block_stop", "index": self._index}
        self._index += 1


def _words(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)


def _fragments(text: str) -> list[str]:
    size = max(_FRAGMENT_LENGTH, len(text) // _MAX_FRAGMENTS)
    return [text[at : at + size] for at in range(0, len(text), size)]
