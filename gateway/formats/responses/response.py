"""One response as it unfolds: the object that clients are given, and the events that build it."""

import re
import time
from collections.abc import Mapping

from gateway.formats.errors import ErrorReply, of_done, of_failure
from gateway.formats.responses import compaction
from gateway.formats.responses.decoder import field_name
from gateway.formats.responses.ids import new_response_id
from gateway.formats.responses.output import CompactionOutput, Output, is_image
from gateway.formats.responses.output_items import EventWriter
from gateway.formats.responses.schema import ResponsesRequest
from gateway.formats.responses.tools import Origin
from gateway.model.errors import format_path
from gateway.model.events import CompletionStreamEvent, Done, RequestWarning, Usage
from gateway.util.jsonio import JsonObject

_COMPLETED = ("stop", "tool_calls")
_REASONS = {"length": "max_output_tokens"}
_NO_SUMMARY = ErrorReply(502, "incomplete", "the model wrote no whole summary of the conversation")
_ECHOED = (
    "model",
    "instructions",
    "previous_response_id",
    "background",
    "store",
    "max_output_tokens",
    "temperature",
    "top_p",
    "metadata",
)


def head_of(body: ResponsesRequest, origins: Mapping[str, Origin]) -> JsonObject:
    """Collect what a response needs of its request. The log holds it, for any replica to replay."""
    text = body.text.model_dump(by_alias=True, exclude_none=True)
    echo = {
        "id": new_response_id(),
        "object": "response",
        "created_at": int(time.time()),
        **{name: getattr(body, name) for name in _ECHOED},
        # A tool that was left out can hold a secret, such as an MCP server's token.
        "tools": [tool for tool in body.tools if tool["type"] != "mcp"],
        "tool_choice": body.tool_choice or "auto",
        "parallel_tool_calls": body.parallel_tool_calls is not False,
        "reasoning": body.reasoning and body.reasoning.model_dump(),
        "text": {"format": {"type": "text"}} | text,
    }
    return {"echo": echo, "origins": origins, "compacts": compaction.is_asked_for(body.input)}


class Response:
    """The state of one response. Its `events` go nowhere until an encoder asks for them."""

    def __init__(self, head: JsonObject) -> None:
        self._echo = echo = head["echo"]
        self.id: str = echo["id"]
        self.failure: ErrorReply | None = None
        reasoning = echo["reasoning"] or {}
        asks_to_think = any(reasoning.values()) and reasoning["effort"] != "none"
        self.events = EventWriter()
        self._unwritten_text = bytearray()  # without a client, a run of tokens is written as one
        self._compacts = head.get("compacts", False)
        output = CompactionOutput if self._compacts else Output
        self.output = output(self.events, self.id, head["origins"], asks_to_think=asks_to_think)
        self._state: JsonObject = {
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "usage": None,
        }

    def as_json(self) -> JsonObject:
        self._write_text()
        return {**self._echo, **self._state, "output": self.output.as_json()}

    def take(self, event: CompletionStreamEvent) -> None:
        """Advance by one event of the stream."""
        if event["type"] == "delta" and not self.events.has_client:
            self._unwritten_text += event["content"].encode()
            return
        self._write_text()
        match event["type"]:
            case "start":
                self._write_whole("response.created")
                self._write_whole("response.in_progress")
            case "done":
                self._on_done(event)
            case "error":
                self._account(event.get("usage"), event.get("warnings"))
                self.fail(of_failure(event))
            case _:
                self.output.feed(event)

    def fail(self, reply: ErrorReply) -> None:
        self._write_text()
        self.failure = reply
        self.output.break_off()
        self._state["status"] = "cancelled" if reply.code == "cancelled" else "failed"
        self._state["error"] = {"code": _error_code(reply), "message": reply.message}
        self.events.write_error(error_event(reply))
        self._write_whole("response.failed")

    def _write_text(self) -> None:
        if self._unwritten_text:
            self.output.add_text(self._unwritten_text.decode())
            self._unwritten_text.clear()

    def _on_done(self, done: Done) -> None:
        self._account(done["usage"], done.get("warnings"))
        if reply := of_done(done, self.output.live_call_id):
            self.fail(reply)
            return
        reason = done["finishReason"]
        if self._compacts and (reason != "stop" or not done["message"]["content"].strip()):
            self.fail(_NO_SUMMARY)  # The client would give up its history for a part of a summary.
            return
        self._state["status"] = status = "completed" if reason in _COMPLETED else "incomplete"
        if status == "incomplete":
            self._state["incomplete_details"] = {"reason": _REASONS.get(reason, reason)}
        if files := [file for file in done.get("files", ()) if not is_image(file)]:
            self._state["files"] = files
        self.output.finish(done, status)
        self._write_whole(f"response.{status}")

    def _account(self, usage: Usage | None, warnings: list[RequestWarning] | None) -> None:
        self._state["usage"] = usage and _usage(usage)
        if warnings:
            self._state["warnings"] = [w | {"field": _client_field(w["field"])} for w in warnings]

    def _write_whole(self, kind: str) -> None:
        self.events.write({"type": kind, "response": self.as_json()})


def error_event(reply: ErrorReply) -> JsonObject:
    """Build an `error` event. The SDKs' types have its fields at the top, but they raise only for
    a nested `error`, so it has both."""
    return {
        "type": "error",
        "code": reply.code,
        "message": reply.message,
        "param": None,
        **reply.body,
    }


def _error_code(reply: ErrorReply) -> str:
    """Give OpenAI's own code, where it has one. The `error` event has the gateway's."""
    if reply.status >= 500:
        return "server_error"
    return "rate_limit_exceeded" if reply.status == 429 else reply.code


def _client_field(field: str) -> str:
    return format_path(field_name((re.split(r"[.\[]", field)[0],)))


def _usage(usage: Usage) -> JsonObject:
    return {
        "input_tokens": usage["input"],
        "input_tokens_details": {
            "cached_tokens": usage.get("cachedTokens", 0),
            "cache_write_tokens": usage.get("cacheWriteTokens", 0),
        },
        "output_tokens": usage["output"],
        "output_tokens_details": {"reasoning_tokens": usage.get("reasoningTokens", 0)},
        "total_tokens": usage["total"],
    }
