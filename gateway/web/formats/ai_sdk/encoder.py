"""From events to the UI message stream: a step for each model call, a part for each piece."""

from collections import Counter
from collections.abc import Sequence

from gateway.core.events import (
    AgentCompleted,
    AgentError,
    Done,
    Error,
    Event,
    NewMessage,
    Usage,
    WholeCall,
)
from gateway.core.jsonio import JsonObject
from gateway.web.formats.ai_sdk import steps
from gateway.web.formats.ai_sdk.message import MessageWriter
from gateway.web.formats.ai_sdk.prologue import MARK, Prologue
from gateway.web.formats.encoding import DONE, data_lines, event_of

_FINISH_REASONS = {"tool_calls": "tool-calls", "content_filter": "content-filter", "pause": "other"}


class Encoder:
    def __init__(self, stream_id: str, *, is_replay: bool) -> None:
        self._stream_id = stream_id
        self._is_replay = is_replay
        self._message = MessageWriter()
        self._earlier_metadata: JsonObject = {}
        self._ended = False

    def __call__(self, records: list[bytes]) -> bytes:
        for record in records:
            if record.startswith(MARK):
                self._begin(Prologue.decode(record))
            else:
                self._on_event(event_of(record))
        lines = data_lines(self._message.take_chunks())
        return lines + DONE if self._ended else lines

    def _begin(self, prologue: Prologue) -> None:
        # The id is the same in every replay, so a page that has the message replaces it.
        message_id = prologue.message_id or f"msg_{self._stream_id}"
        self._earlier_metadata = prologue.metadata
        self._message.add("start", messageId=message_id)
        if self._is_replay and prologue.parts:
            self._message.add("message-metadata", messageMetadata=prologue.metadata)
            self._message.extend(prologue.chunks())

    def _on_event(self, event: Event) -> None:
        message = self._message
        if event.get("runId") != event.get("rootRunId"):
            return  # a nested run shows as its caller's tool
        if event["type"] == "delta":
            message.write("text", event["content"])
        elif event["type"] == "agent.trip.streaming":
            message.write("text", event["delta"])
        elif event["type"] == "reasoning" or event["type"] == "agent.trip.reasoning":
            message.write("reasoning", event["delta"])
        elif event["type"] == "tool-args" or event["type"] == "agent.tool.streaming":
            message.draft_call(event["callId"], event["name"], event["delta"])
        elif event["type"] == "agent.trip.started":
            message.close_step()
        elif event["type"] == "agent.tool.calling":
            message.run_call(event["callId"], event["name"], event["input"])
        elif event["type"] == "agent.tool.called":
            message.answer_call(event["callId"], event["output"])
        elif event["type"] == "agent.tool.failed":
            message.fail_call(event["callId"], event["error"], event["name"])
        elif event["type"] == "done":
            for call in event.get("invalidToolCalls", ()):
                message.reject_call(call["id"], call["name"], call["arguments"], call["reason"])
            self._finish(
                event, [event["message"]], provider=event["provider"], model=event["model"]
            )
        elif event["type"] == "agent.completed":
            self._finish(event, event["messages"])
        elif event["type"] == "error" or event["type"] == "agent.error":
            self._fail(event)

    def _finish(
        self, ending: Done | AgentCompleted, messages: Sequence[NewMessage], **origin: str
    ) -> None:
        message = self._message
        # Even an empty answer has a step, or the page would send its tools' output again.
        message.open_step()
        self._keep_steps(messages)  # first, as the page may answer a call at once
        for call in _unanswered(messages):
            message.hand_over_call(call["id"], call["name"], call["input"])
        reason = _FINISH_REASONS.get(ending["finishReason"], ending["finishReason"])
        metadata = self._metadata(reason, ending["usage"]) | origin
        if reason == "cancelled":
            message.close_step("the stream was stopped")
            message.add("message-metadata", messageMetadata=metadata)
            message.add("abort")
        else:
            message.close_step()
            message.add("finish", finishReason=reason, messageMetadata=metadata)
        self._ended = True

    def _fail(self, ending: Error | AgentError) -> None:
        message = self._message
        message.close_step("the stream failed first")
        if ending["type"] == "agent.error":
            self._keep_steps(ending["messages"])
        error = {key: ending.get(key) for key in ("code", "message", "retryable")}
        metadata = self._metadata("error", ending.get("usage")) | {"error": error}
        message.add("message-metadata", messageMetadata=metadata)
        message.add("error", errorText=ending["message"])  # the SDK reads no further
        self._ended = True

    def _keep_steps(self, messages: Sequence[NewMessage]) -> None:
        if kept := steps.keep(messages):
            self._message.add("message-metadata", messageMetadata={steps.KEY: kept})

    def _metadata(self, reason: str, usage: Usage | None) -> JsonObject:
        """The SDK merges this into what the message had, so it is of the whole message."""
        total = _counts(self._earlier_metadata.get("usage"))
        total.update(_counts(usage))
        cleared = {"error": None} if "error" in self._earlier_metadata else {}
        return {"finishReason": reason, "usage": dict(total) or None, **cleared}


def _unanswered(messages: Sequence[NewMessage]) -> list[WholeCall]:
    answered = {m["callId"] for m in messages if m["role"] == "tool"}
    calls = (call for m in messages if m["role"] == "assistant" for call in m.get("toolCalls", ()))
    return [call for call in calls if call["id"] not in answered]


def _counts(usage: object) -> Counter[str]:
    fields = usage.items() if isinstance(usage, dict) else ()
    return Counter({key: count for key, count in fields if isinstance(count, int)})
