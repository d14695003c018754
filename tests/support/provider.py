"""A scripted provider on a real socket, which speaks whichever wire it is asked in.

Like the real ones, it answers 400 to a history that has one of its calls without a result, or
without the signature that came with it.
"""

import json
import queue
import select
import socket
import struct
import threading
import time
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler

from gateway.upstream.continuation import REPEAT_AND_GO_ON
from tests.support.threaded import LocalServer
from tests.support.wires import WIRES, Answer, render

PROVIDER_KEY = "sk-provider-0123456789abcdef"

_WIRE_BY_PATH = {
    "/messages": "anthropic",
    "/responses": "openai-responses",
    "/chat/completions": "openai-chat",
    ":streamGenerateContent?alt=sse": "gemini",
    "/converse-stream": "bedrock",
    "/converse": "bedrock",
    "/api/chat": "ollama",
}


@dataclass
class Received:
    wire: str
    path: str
    headers: dict[str, str]
    raw: bytes
    hung_up: threading.Event = field(default_factory=threading.Event)

    @property
    def body(self):
        return json.loads(self.raw)


@dataclass
class Raw:
    """Any status and bytes, sent as they are."""

    body: bytes | dict = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Paced:
    answer: Answer
    seconds_a_frame: float


@dataclass
class Dripping:
    """A 200, and then these bytes again and again until the gateway hangs up."""

    data: bytes


@dataclass
class Continuing:
    """The rest of an answer, for a request with a prefill or one that asks to repeat and go on."""

    answer: Answer

    def __call__(self, request):
        return continued(self.answer, request)


def continued(answer, request):
    """What a model that means to give `answer` says to `request`, which may continue it."""
    body = request.body
    *_, before, last = [None, *(body.get("messages") or body.get("contents") or body["input"])]
    if last.get("role") in ("assistant", "model"):
        prefill = _text_in(last)
        assert answer.text.startswith(prefill), (prefill, answer.text)
        return replace(answer, text=answer.text.removeprefix(prefill), reasoning="")
    if quote := _text_in(last).partition(REPEAT_AND_GO_ON)[2]:
        written = _text_in(before)
        assert answer.text.startswith(written), (written, answer.text)
        return replace(answer, text=quote + answer.text.removeprefix(written))
    return answer


def _text_in(message):
    content = message.get("content") or message.get("parts") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


@dataclass
class Cut:
    """The first frames of an answer, and then a clean end of the body."""

    answer: Answer
    frames: int


class Held:
    """An answer that pauses after the first frame holding each marker; "" pauses before any.

    Each pause takes one order, which may be given ahead: `resume`, `cut` or `reset`.
    """

    def __init__(self, answer, *markers):
        self.answer = answer
        self.markers = markers
        self.orders = queue.SimpleQueue()

    def resume(self, times=1):
        for _ in range(times):
            self.orders.put("resume")
        return self

    def cut(self):
        """End the body cleanly, but early."""
        self.orders.put("cut")
        return self

    def reset(self):
        self.orders.put("reset")
        return self


class FakeProvider(LocalServer):
    def __init__(self):
        super().__init__(_Handler)
        self._replies = [Answer("Hello there.")]
        self._proofs = {}

    def script(self, *replies):
        """One for each request; the last repeats. A function makes its reply from the request."""
        self._replies = list(replies)
        return replies[0]

    def section(self, wire, name=None, **settings):
        """A `[providers.<name>]` table that points here, with no retries unless given."""
        settings = {
            "type": wire,
            "base_url": self.url + ("/v1" if wire.startswith("openai") else ""),
            "api_key_env": "PROVIDER_KEY",
            "retries": 0,
        } | settings
        lines = (f"{key} = {json.dumps(v)}\n" for key, v in settings.items() if v is not None)
        return f"[providers.{name or wire}]\n{''.join(lines)}"

    def sections(self, **settings):
        """A provider named after each wire."""
        return "".join(self.section(wire, **settings) for wire in WIRES)

    def reply_to(self, request):
        with self._arrival:  # so that replies go in the order of the record
            self.record(request)
            if fault := self._fault_in_history(request):
                return Raw({"error": {"type": "invalid_request_error", "message": fault}}, 400)
            reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        return reply(request) if callable(reply) else reply

    def frames(self, wire, answer):
        if answer.reasoning:
            self._proofs |= {(wire, call.id): answer.proof(wire) for call in answer.calls}
        return render(wire, answer)

    def _fault_in_history(self, request):
        calls, results = set(), set()
        _collect_call_ids(request.body, calls, results)
        if calls != results:
            return f"calls and results differ: {sorted(calls ^ results, key=str)}"
        history = json.dumps(request.body)
        for call_id in calls:
            if json.dumps(self._proofs.get((request.wire, call_id), ""))[1:-1] not in history:
                return f"the signature for {call_id} is missing"
        return None


def _collect_call_ids(node, calls, results):
    match node:
        case (
            {"type": "tool_use", "id": call_id}
            | {"type": "function_call", "call_id": call_id}
            | {"function": {"arguments": _}, "id": call_id}
            | {"functionCall": {"id": call_id}}
            | {"toolUse": {"toolUseId": call_id}}
        ):
            calls.add(call_id)
        case (
            {"type": "tool_result", "tool_use_id": call_id}
            | {"type": "function_call_output", "call_id": call_id}
            | {"role": "tool", "tool_call_id": call_id}
            | {"functionResponse": {"id": call_id}}
            | {"toolResult": {"toolUseId": call_id}}
        ):
            results.add(call_id)
        case dict() | list():
            for child in node.values() if isinstance(node, dict) else node:
                _collect_call_ids(child, calls, results)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        wire = next(wire for end, wire in _WIRE_BY_PATH.items() if self.path.endswith(end))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received(
            wire, self.path, headers, self.rfile.read(int(headers["content-length"]))
        )
        try:
            self._send(request, self.server.reply_to(request))
        except ConnectionError:
            request.hung_up.set()
            self.close_connection = True

    def log_message(self, *_):
        pass

    def _send(self, request, reply):
        if isinstance(reply, Raw):
            self._start(reply.status, reply.headers)
            body = reply.body
            self._write(body if isinstance(body, bytes) else json.dumps(body).encode())
        elif isinstance(reply, Dripping):
            self._start(200, {})
            while True:
                self._write(reply.data)
                time.sleep(0.05)
        else:
            self._start(200, {"x-request-id": "req_fake", "request-id": "req_fake"})
            answer = reply if isinstance(reply, Answer) else reply.answer
            frames = self.server.frames(request.wire, answer)
            self._stream(frames[: reply.frames] if isinstance(reply, Cut) else frames, reply)
        self.wfile.write(b"0\r\n\r\n")

    def _stream(self, frames, reply):
        markers = list(reply.markers) if isinstance(reply, Held) else []
        for frame in [b"", *frames]:
            self._write(frame)
            if isinstance(reply, Paced):
                time.sleep(reply.seconds_a_frame)
            if markers and markers[0].encode() in frame:
                markers.pop(0)
                if self._await_order(reply) == "cut":
                    return

    def _await_order(self, held):
        while not select.select([self.connection], [], [], 0)[0]:
            try:
                order = held.orders.get(timeout=0.02)
            except queue.Empty:
                continue
            if order != "reset":
                return order
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()
            break
        raise ConnectionResetError

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in {**headers, "transfer-encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()

    def _write(self, data):
        if data:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
