"""What may follow an attempt that has sent the client content, and then broken off.

- The next attempt continues the text, after a `recovered` event. That is done when the stream has
  lost its process, and when the provider breaks off if the request has `recover`.
- Failing that, it starts again after a `reset` event, if the request has `restart`.

Only text can be continued. Thinking is for display, so it is simply done again, and a half-written
call is withdrawn.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Literal, cast

from gateway.billing.token_estimates import output_bytes, output_tokens
from gateway.model.errors import Code, GatewayError
from gateway.model.event_kinds import KINDS, EventTypes
from gateway.model.events import (
    Artifacts,
    CompletionEvent,
    Event,
    LiveEvent,
    ProviderToolEvent,
    WholeCall,
)
from gateway.model.filters import Redactor
from gateway.model.job import Recovery
from gateway.model.request import Request
from gateway.providers.parsing.parts import Part, Text
from gateway.providers.profiles.profile import Profile
from gateway.telemetry.observer import Observer
from gateway.upstream.continuation import Continuation, Interruption
from gateway.upstream.failover import FinalError, UnsuitedError
from gateway.upstream.joins import JoinError
from gateway.upstream.lost_attempts import tokens_in
from gateway.util.jsonio import JsonObject

SMALLEST_ANSWER = 16  # OpenAI rejects a lower limit

_TOKENS_TO_REPEAT = 32  # room in a continuation's limit for the words that it writes again
_REJECTIONS = (Code.INVALID_REQUEST, Code.CONTEXT_LENGTH, Code.UNSUPPORTED)
_LOST = "the gateway's process was lost in mid-answer, and the answer could not be continued"
_ARTIFACT_LISTS = {"source": "sources", "citation": "citations", "file": "files"}


class Recoverer:
    """Makes one answer of a completion's attempts. All their events go to the client through it."""

    emit: Callable[[Sequence[CompletionEvent]], None]

    def __init__(
        self,
        request: Request,
        event_types: EventTypes,
        observer: Observer,
        cap: int | None,
        recovery: Recovery | None,
    ) -> None:
        self.earlier_tokens = 0
        """The output of the attempts before the present one, which counts towards `cap`."""
        self.sent: SentAnswer | None = None
        """It is kept only for an answer that may be continued."""
        self._request = request
        self._event_types = event_types
        self._observer = observer
        self._cap = cap
        self._content_sent = False  # by the present attempt
        self._interruption: Interruption | None = None
        if recovery:
            self.sent = SentAnswer(recovery.events)
            error = GatewayError(Code.UNAVAILABLE, _LOST)
            self._interruption = Interruption(recovery.cause, error, self.sent.text)
        elif request.recover:
            self.sent = SentAnswer()

    @property
    def is_interrupted(self) -> bool:
        """Whether the answer has broken off, and no attempt has gone on with it yet."""
        return self._interruption is not None

    @property
    def earlier_text(self) -> str:
        """The text that the next attempt continues."""
        return self._interruption.text if self._interruption else ""

    def begin(self) -> None:
        """Restart an answer that was taken over and cannot be continued, or else raise."""
        if self._interruption and not self._can_continue():
            if not self._can_restart():
                raise self._interruption.error
            self._restart(self._interruption.error)

    def next_request(self, profile: Profile, input_filter: Redactor) -> Continuation:
        """The request for the next attempt, with a limit that allows for the earlier ones."""
        request, interruption = self._request, self._interruption
        if self._cap and self.earlier_tokens:
            request = request.capped(max(self._cap - self.earlier_tokens, SMALLEST_ANSWER))
        if interruption is None:
            return Continuation(request)
        if limit := self._request.max_tokens:
            left = max(limit - tokens_in(interruption.text), 0)
            request = request.capped(min(limit, left + _TOKENS_TO_REPEAT))
        if input_filter:  # the answer so far is input now
            interruption = replace(interruption, text=input_filter.text(interruption.text))
        return interruption.continuation(request, profile)

    def send(self, events: list[LiveEvent]) -> None:
        """Emit those of an attempt's events that the client has chosen."""
        if len(events) != 1 or events[0]["type"] not in self._event_types:  # most are one token
            events = [event for event in events if event["type"] in self._event_types]
        if not self._content_sent and any(KINDS[event["type"]].is_content for event in events):
            self._content_sent = True
            self._announce_recovery()
        if self.sent:
            self._record_and_emit(events)
        elif events:
            self.emit(events)

    def finish(self, calls: Sequence[WholeCall]) -> None:
        """Emit what is due before the ending of an attempt that has succeeded."""
        self._announce_recovery()  # if the text was whole already, or only calls followed it
        if calls and "tool-call" in self._event_types:
            self.emit([{"type": "tool-call", **call} for call in calls])

    def finish_from_log(self) -> None:
        """Take note that the answer was whole, so that no attempt was needed."""
        self._end_interruption("continued")

    def fail(self, error: GatewayError) -> GatewayError:
        """Give the error to end in. If a text could not go on, that is what interrupted it."""
        interruption = self._interruption
        if interruption is None:
            if self._content_sent and self._request.recover:
                self._observer.recovery_ended("provider", "failed")
            return error
        self._end_interruption("failed")
        return (
            interruption.error if interruption.text and not isinstance(error, FinalError) else error
        )

    # Between attempts. `parts` are what the one that failed had written.

    def try_another_way(self, error: GatewayError, profile: Profile) -> bool:
        """Return whether `error` was a failure to go on, after which this target is asked again.

        Raises `UnsuitedError` when the target has had its tries and no restart is allowed.
        """
        interruption = self._interruption
        did_not_join = isinstance(error, JoinError) or error.code in _REJECTIONS
        if not (interruption and interruption.text and did_not_join):
            return False
        interruption.failed_joins += 1
        if not interruption.next_way(self._request, profile):
            if not self._can_restart():
                raise UnsuitedError.of(error)
            self._restart(interruption.error)
        return True

    def change_target(self) -> None:
        if self._interruption:
            self._interruption.failed_joins = 0

    def can_repeat(self, parts: Iterable[Part]) -> bool:
        if not self._content_sent:
            return True
        return (self._request.recover and self._can_continue()) or self._can_restart(parts)

    def will_repeat(self, error: GatewayError, parts: Iterable[Part]) -> None:
        if not self._content_sent:
            return
        self._content_sent = False
        if self._request.recover and self.sent:
            self._interruption = Interruption("provider", error, self.sent.text)
        if self._interruption and self._can_continue():
            self.earlier_tokens += output_tokens(parts)
        else:
            self.earlier_tokens += output_bytes(parts)  # at most: nobody has counted them
            self._restart(error)

    def _can_continue(self) -> bool:
        sent = self.sent
        if sent is None or (sent.has_open_calls and "recovered" not in self._event_types):
            return False
        # A provider would hold the continuation to the schema from its first character.
        is_in_json = self._request.response_schema is not None and sent.text.strip()
        return self._has_room() and not is_in_json

    def _can_restart(self, parts: Iterable[Part] = ()) -> bool:
        may = self._request.restart and "reset" in self._event_types
        return may and self._has_room(output_bytes(parts))

    def _has_room(self, more_tokens: int = 0) -> bool:
        return not self._cap or self._cap - self.earlier_tokens - more_tokens >= SMALLEST_ANSWER

    def _restart(self, error: GatewayError) -> None:
        self._end_interruption("restarted")
        self._record_and_emit([{"type": "reset", "error": error.failure()}])

    def _announce_recovery(self) -> None:
        if self._interruption and self.sent:
            events = self.sent.closing_events()
            if "recovered" in self._event_types:
                events.append({"type": "recovered", "cause": self._interruption.cause})
            self._end_interruption("continued")
            self._record_and_emit(events)

    def _end_interruption(self, result: Literal["continued", "restarted", "failed"]) -> None:
        if self._interruption:
            self._observer.recovery_ended(self._interruption.cause, result)
            self._interruption = None

    def _record_and_emit(self, events: Sequence[CompletionEvent]) -> None:
        if self.sent:
            events = list(filter(self.sent.is_new, events))
            self.sent.add(events)
        if events:
            self.emit(events)


class SentAnswer:
    """What a client has been sent of one answer, since the last `reset`."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.call_ids: set[str] = set()
        """Those of withdrawn calls too, which must not be used again."""
        self._clear()
        self.add(events)

    @property
    def text(self) -> str:
        return str(self._text)

    def add(self, events: Iterable[Event]) -> None:
        for event in events:
            if event["type"] == "delta":
                self._text.add(event["content"])
            elif event["type"] == "tool-args":
                self.call_ids.add(event["callId"])
                self.has_open_calls = True
            elif event["type"] == "tool-call":
                self.whole_calls.append(cast(WholeCall, _without_type(event)))
            elif event["type"] == "provider-tool":
                self._provider_tools[event["id"]] = event
            elif event["type"] == "recovered":
                self.has_open_calls = False
            elif event["type"] == "reset":
                self._clear()
            elif name := _ARTIFACT_LISTS.get(event["type"]):
                self._artifacts.setdefault(name, []).append(_without_type(event))

    def is_new(self, event: CompletionEvent) -> bool:
        """False for a source that an earlier attempt has sent."""
        known = self._artifacts.get("sources", ())
        return event["type"] != "source" or all(event["id"] != each["id"] for each in known)

    def closing_events(self) -> list[CompletionEvent]:
        """The failures of the provider's tools that were running at the interruption."""
        output = {"error": "the answer was interrupted before this tool's result"}
        running = (tool for tool in self._provider_tools.values() if tool["status"] == "running")
        return [{**tool, "status": "failed", "output": output} for tool in running]

    def add_artifacts_to(self, ending: Artifacts) -> None:
        """Put those of earlier attempts before the ending's own."""
        lists = cast(dict[str, list[JsonObject]], ending)
        for name, sent in self._artifacts.items():
            own = {_identity(each): each for each in lists.get(name, ())}
            lists[name] = list(({_identity(each): each for each in sent} | own).values())

    def _clear(self) -> None:
        self.has_open_calls = False
        self.whole_calls: list[WholeCall] = []
        self._text: Text = Text()
        self._artifacts: dict[str, list[JsonObject]] = {}
        self._provider_tools: dict[str, ProviderToolEvent] = {}


def _without_type(event: Event) -> JsonObject:
    return {key: value for key, value in event.items() if key != "type"}


def _identity(artifact: JsonObject) -> object:
    return artifact.get("id") or (artifact["sourceId"], artifact["start"], artifact["end"])
