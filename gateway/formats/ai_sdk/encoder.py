"""The encoder from events to the AI SDK's UI message stream, with a step for each model call."""

from collections.abc import Sequence

from pydantic import TypeAdapter, ValidationError

from gateway.formats.ai_sdk import saved_steps
from gateway.formats.ai_sdk.artifacts import ArtifactWriter
from gateway.formats.ai_sdk.continued_message import ContinuedMessage
from gateway.formats.ai_sdk.message_writer import MessageWriter
from gateway.formats.encoding import DONE, FormatEncoder
from gateway.model import ledger
from gateway.model.errors import GatewayError
from gateway.model.event_kinds import skip_newer
from gateway.model.events import (
    AgentCompleted,
    AgentError,
    Done,
    Ending,
    Error,
    Event,
    NewMessage,
    Usage,
    WholeCall,
)
from gateway.streams.records import FormatRecord
from gateway.util.jsonio import JsonObject

_FINISH_REASONS = {"tool_calls": "tool-calls", "content_filter": "content-filter", "pause": "other"}
_USAGE = TypeAdapter(Usage)


class UIMessageEncoder(FormatEncoder):
    """Sends an answer or an agent's run as the chunks of one UI message."""

    def __init__(self, stream_id: str, posted: ContinuedMessage | None) -> None:
        """`posted` is from the request that started the stream. A replay reads it from the log."""
        super().__init__()
        self._stream_id = stream_id
        self._is_replay = posted is None
        self._message = MessageWriter(self.frames.append)
        self._artifacts = ArtifactWriter(self._message)
        self._earlier_metadata: JsonObject = {}
        self._need_approval: set[str] = set()
        if posted is not None:
            self._begin(posted)

    def on_text(self, text: str) -> None:
        self._message.write("text", text)
        self._artifacts.count_text(text)

    def on_format_record(self, record: FormatRecord) -> None:
        if self._is_replay:
            self._begin(ContinuedMessage(*record.value))

    def on_interruption(self, error: GatewayError) -> None:
        error.reason = "this replica can no longer follow the stream; resume it"
        self._fail({"type": "error", **error.failure()})

    def _begin(self, continued: ContinuedMessage) -> None:
        # The id is the same in every replay, so a page that has the message replaces it.
        message_id = continued.message_id or f"msg_{self._stream_id}"
        self._earlier_metadata = continued.metadata
        self._message.add("start", messageId=message_id)
        self._message.expect_results(continued.decisions())
        self._artifacts.continue_from(continued.parts)
        if self._is_replay and continued.parts:
            self._message.add("message-metadata", messageMetadata=continued.metadata)
            self._message.extend(continued.chunks())

    def on_event(self, event: Event) -> None:
        message, artifacts = self._message, self._artifacts
        if event.get("runId") != event.get("rootRunId"):
            return  # a nested run shows as its caller's tool
        match event["type"]:
            case "delta":
                self.on_text(event["content"])
            case "agent.trip.streaming":
                self.on_text(event["delta"])
            case "reasoning" | "agent.trip.reasoning":
                message.write("reasoning", event["delta"])
            case "tool-args" | "agent.tool.streaming":
                message.draft_call(event["callId"], event["name"], event["delta"])
            case "agent.trip.started":
                message.close_step()
                artifacts.next_step()
            case "agent.tool.calling":
                message.run_call(event["callId"], event["name"], event["input"])
            case "agent.tool.called":
                message.answer_call(event["callId"], event["name"], event["output"])
            case "agent.tool.failed":
                message.fail_call(event["callId"], event["error"], event["name"])
            case "done":
                self._on_done(event)
            case "agent.completed":
                self._finish(event, event["messages"])
            case "error" | "agent.error":
                self._fail(event)
            case "tool-call" | "usage" | "agent.trip.usage" | "agent.trip.completed":
                pass  # the ending has the same
            case "start" | "agent.starting":
                pass  # `_begin` has opened the message
            case "passthrough" | "phase":
                pass  # these are for other formats
            case "reset" | "agent.trip.reset":
                message.reset_step()
                artifacts.reset_step()
            case "recovered" | "agent.trip.recovered":
                message.recover()
            case "agent.tool.approval":
                self._need_approval.add(event["callId"])  # asked at the ending, once it is kept
            case "source" | "agent.trip.source":
                artifacts.add_source(event)
            case "citation" | "agent.trip.citation":
                artifacts.add_citation(event)
            case "provider-tool" | "agent.trip.provider-tool":
                artifacts.show_tool(event)
            case "file" | "agent.trip.file":
                artifacts.add_file(event)
            case _:
                skip_newer(event)

    def _on_done(self, done: Done) -> None:
        for call in done.get("invalidToolCalls", ()):
            self._message.reject_call(call["id"], call["name"], call["arguments"], call["reason"])
        self._finish(done, [done["message"]], provider=done["provider"], model=done["model"])

    def _finish(
        self, ending: Done | AgentCompleted, messages: Sequence[NewMessage], **origin: str
    ) -> None:
        message = self._message
        # Even an empty answer has a step, or the page would send its tools' output again.
        message.open_step()
        self._keep_steps(messages)  # first, as the page may answer a call at once
        for call in _unanswered(messages):
            if call["id"] in self._need_approval:
                approval_id = f"{self._stream_id}/{call['id']}"  # call ids can repeat in a chat
                message.ask_approval(call["id"], call["name"], call["input"], approval_id)
            else:
                message.hand_over_call(call["id"], call["name"], call["input"])
        reason = _FINISH_REASONS.get(ending["finishReason"], ending["finishReason"])
        metadata = self._metadata(reason, ending) | origin
        if reason == "cancelled":
            self._artifacts.fail_tools("the stream was stopped")
            message.close_step("the stream was stopped")
            message.add("message-metadata", messageMetadata=metadata)
            message.add("abort")
        else:
            message.close_step()
            known = "tool-calls" if reason == "approval" else reason  # the SDK refuses any other
            message.add("finish", finishReason=known, messageMetadata=metadata)
        self.frames.append(DONE)

    def _fail(self, ending: Error | AgentError) -> None:
        message = self._message
        self._artifacts.fail_tools("the stream failed first")
        message.close_step("the stream failed first")
        if ending["type"] == "agent.error":
            self._keep_steps(ending["messages"])
        error = {key: ending.get(key) for key in ("code", "message", "retryable")}
        metadata = self._metadata("error", ending) | {"error": error}
        message.add("message-metadata", messageMetadata=metadata)
        message.add("error", errorText=ending["message"])  # the SDK reads no further
        self.frames.append(DONE)

    def _keep_steps(self, messages: Sequence[NewMessage]) -> None:
        if kept := saved_steps.keep(messages):
            self._message.add("message-metadata", messageMetadata={saved_steps.KEY: kept})

    def _metadata(self, reason: str, ending: Ending) -> JsonObject:
        """Build the metadata of the whole message, since the SDK merges it into what that had."""
        usage = ledger.sum_usage([_usage_in(self._earlier_metadata), ending.get("usage")])
        metadata: JsonObject = {"finishReason": reason, "usage": usage}
        metadata |= {key: None for key in ("error", "warnings") if key in self._earlier_metadata}
        if citations := self._artifacts.citations:
            earlier = self._earlier_metadata.get("citations")
            metadata["citations"] = (
                [*earlier, *citations] if isinstance(earlier, list) else citations
            )
        if warnings := ending.get("warnings"):
            # A position in the unified request means nothing to the page, so the list is named.
            metadata["warnings"] = [{**w, "field": w["field"].partition("[")[0]} for w in warnings]
        return metadata


def _unanswered(messages: Sequence[NewMessage]) -> list[WholeCall]:
    answered = {m["callId"] for m in messages if m["role"] == "tool"}
    calls = (call for m in messages if m["role"] == "assistant" for call in m.get("toolCalls", ()))
    return [call for call in calls if call["id"] not in answered]


def _usage_in(metadata: JsonObject) -> Usage | None:
    """Read our usage from posted metadata, where an application may keep one of its own."""
    try:
        return _USAGE.validate_python(metadata.get("usage"), strict=True)
    except ValidationError:
        return None
