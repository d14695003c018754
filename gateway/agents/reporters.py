"""The events of a run: `agent.*` events, or a plain completion's for an agent served as a model.

A run checkpoints a change before it reports it, so a log can lack the event for its last
checkpoint. A successor therefore reports its whole latest turn again, and the reporter leaves out
what the log already has.
"""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from gateway.agents.tools.base import text_of
from gateway.model.agent_run_state import RunState, shifted, utf16_length
from gateway.model.event_kinds import KINDS, EventTypes
from gateway.model.events import (
    AgentEvent,
    CompletionEvent,
    Done,
    Emit,
    Event,
    InvalidCall,
    RecoveryCause,
    ToolResult,
    WholeCall,
)
from gateway.util.jsonio import JsonObject

BETWEEN_TRIPS = "\n\n"
"""What separates the text of two trips in the answer of an agent that is served as a model."""

_PLAIN_TYPES = {kind.agent_type: name for name, kind in KINDS.items() if kind.agent_type}
_RUN_FIELDS = ("runId", "rootRunId", "tripIndex")


class Reporter:
    """Reports one run in `agent.*` events."""

    def __init__(self, state: RunState, event_types: EventTypes, logged: Sequence[Event]) -> None:
        """`event_types` are those of a plain stream. With none, nothing at all is reported.

        `logged` are the events that earlier owners of the stream emitted for this run, and for
        those nested in it.
        """
        self.event_types = frozenset(kind for kind in event_types if KINDS[kind].agent_type)
        self.count = len(logged)
        """How many events the log has. Only `ModelReporter` needs this, and keeps it true."""
        self._ids: dict[str, Any] = {"runId": state.run_id, "rootRunId": state.root_run_id}
        self._trip_index = max(len(state.trips) - 1, 0)  # approved calls come before trip 0
        self._logged = logged
        own = [cast(JsonObject, event) for event in logged if event.get("runId") == state.run_id]
        self._reported = set(map(_identity, own))
        self.saw_reasoning = any(event["type"] == "agent.trip.reasoning" for event in own)
        events = self._events_of_unfinished_trip(state)
        self.unfinished_trip = events if state.is_asking else None
        """The logged events of a trip that was under way at a takeover, in their plain form."""

    def nested(self, state: RunState, event_types: EventTypes, *, restored: bool) -> "Reporter":
        return Reporter(state, self.event_types & event_types, self._logged if restored else ())

    def starting(self, emit: Emit, agent: str, origin: Mapping[str, str]) -> None:
        self.emit = emit
        self._report("agent.starting", agent=agent, **origin)

    def trip_started(self, index: int) -> None:
        self._trip_index = index
        self._report_of_trip("agent.trip.started")

    def trip_emitted(self, events: Sequence[CompletionEvent]) -> None:
        """Pass on what a trip emits."""
        if self.event_types:
            self.emit([self._renamed(event) for event in events])

    def recovered(self, cause: RecoveryCause) -> None:
        if "recovered" in self.event_types:
            self.trip_emitted([{"type": "recovered", "cause": cause}])

    def trip_completed(self, done: Done) -> None:
        reason = done["finishReason"]
        self._report_of_trip("agent.trip.completed", finishReason=reason, usage=done["usage"])
        for call in done.get("invalidToolCalls", ()):
            self._report_of_call("agent.tool.failed", call, error=call["reason"])

    def calling(self, call: WholeCall) -> None:
        self._report_of_call("agent.tool.calling", call, input=call["input"])

    def needs_approval(self, call: WholeCall) -> None:
        self._report_of_call("agent.tool.approval", call, input=call["input"])

    def answered(self, call: WholeCall, result: ToolResult) -> None:
        if result.get("isError"):
            self._report_of_call("agent.tool.failed", call, error=text_of(result["content"]))
        else:
            self._report_of_call("agent.tool.called", call, output=text_of(result["content"]))

    def calls_left_to_client(self, calls: Sequence[WholeCall]) -> None:
        """A client that reads `agent.*` events finds these in the ending."""

    def _events_of_unfinished_trip(self, state: RunState) -> list[CompletionEvent]:
        trip = state.run_id, len(state.trips)
        events = [e for e in self._logged if (e.get("runId"), e.get("tripIndex")) == trip]
        return [_plain(cast(JsonObject, e)) for e in events if e["type"] in _PLAIN_TYPES]

    def _renamed(self, event: CompletionEvent) -> AgentEvent:
        self.saw_reasoning |= event["type"] == "reasoning"
        agent_type = KINDS[event["type"]].agent_type
        if event["type"] == "delta":  # in a run, the text is in `delta` and not in `content`
            return cast(AgentEvent, {"type": agent_type, "delta": event["content"], **self._ids})
        return cast(AgentEvent, {**event, "type": agent_type, **self._ids})

    def _report_of_call(self, kind: str, call: WholeCall | InvalidCall, **fields: object) -> None:
        self._report_of_trip(kind, callId=call["id"], name=call["name"], **fields)

    def _report_of_trip(self, kind: str, **fields: object) -> None:
        self._ids["tripIndex"] = self._trip_index
        self._report(kind, **fields)

    def _report(self, kind: str, **fields: object) -> None:
        event = {"type": kind, **fields, **self._ids}
        if self.event_types and (identity := _identity(event)) not in self._reported:
            self._reported.add(identity)
            self.emit([cast(AgentEvent, event)])


def _identity(event: JsonObject) -> tuple[object, ...]:
    """Tell apart the events that a run reports only once."""
    return event["type"], event.get("tripIndex"), event.get("callId")


def _plain(event: JsonObject) -> CompletionEvent:
    if event["type"] == "agent.trip.streaming":
        return {"type": "delta", "content": event["delta"]}
    fields = {key: value for key, value in event.items() if key not in _RUN_FIELDS}
    return cast(CompletionEvent, fields | {"type": _PLAIN_TYPES[event["type"]]})


# A `reset` would take back the earlier trips too, a trip's usage is not the answer's, and while a
# call is being written nobody knows yet whether it is the client's to answer.
_NOT_AS_A_MODEL = frozenset({"reset", "usage", "tool-args"})
_TEXT_FIELDS = {"delta": "content", "reasoning": "delta"}


class ModelReporter(Reporter):
    """Reports a run as one plain completion: the text of its trips, without its own tools."""

    def __init__(self, state: RunState, event_types: EventTypes, logged: Sequence[Event]) -> None:
        self._shows_calls = "tool-call" in event_types
        self._kinds_of_text: set[str] = set()  # that have been reported
        self._gaps: set[str] = set()  # the kinds of text whose next piece needs a gap before it
        self._length = 0  # of the text so far, in the UTF-16 units that citations count
        self._trip_start = 0
        super().__init__(state, event_types - _NOT_AS_A_MODEL, logged)

    def nested(self, state: RunState, event_types: EventTypes, *, restored: bool) -> Reporter:
        return Reporter(state, frozenset(), ())

    def trip_started(self, index: int) -> None:
        if self.unfinished_trip is None:
            self._begin_trip()

    def trip_emitted(self, events: Sequence[CompletionEvent]) -> None:
        if self.event_types:
            self.count += len(events)
            self.emit([self._in_answer(event) for event in events])

    def calls_left_to_client(self, calls: Sequence[WholeCall]) -> None:
        sent = {event["id"] for event in self._logged if event["type"] == "tool-call"}
        if self._shows_calls:
            self.emit([{"type": "tool-call", **call} for call in calls if call["id"] not in sent])

    def _events_of_unfinished_trip(self, state: RunState) -> list[CompletionEvent]:
        logged = cast(Sequence[CompletionEvent], self._logged)
        for event in logged[: state.logged_events]:
            self._in_answer(event)
        self._begin_trip()
        events = []
        for event in logged[state.logged_events :]:
            if event["type"] != "tool-call":
                events.append(self._in_trip(event))
                self._in_answer(events[-1])
        return events

    def _begin_trip(self) -> None:
        self._gaps = set(self._kinds_of_text)
        self._trip_start = self._length and self._length + len(BETWEEN_TRIPS)

    def _in_answer(self, event: CompletionEvent) -> CompletionEvent:
        """Place a trip's event in the whole answer."""
        if event["type"] == "citation":
            return {**shifted(event, self._trip_start), "type": "citation"}
        if (field := _TEXT_FIELDS.get(kind := event["type"])) is None:
            return event
        text = cast(JsonObject, event)[field]
        if kind in self._gaps:
            self._gaps.remove(kind)
            text = BETWEEN_TRIPS + text
            event = cast(CompletionEvent, {**event, field: text})
        self._kinds_of_text.add(kind)
        if kind == "delta":
            self._length += utf16_length(text)
        else:
            self.saw_reasoning = True
        return event

    def _in_trip(self, event: CompletionEvent) -> CompletionEvent:
        """Undo `_in_answer` for the next event of the present trip."""
        if event["type"] == "citation":
            return {**shifted(event, -self._trip_start), "type": "citation"}
        if event["type"] not in self._gaps:
            return event
        field = _TEXT_FIELDS[event["type"]]
        text = cast(JsonObject, event)[field].removeprefix(BETWEEN_TRIPS)
        return cast(CompletionEvent, {**event, field: text})

    def _report(self, kind: str, **fields: object) -> None:
        """A plain stream has no event for the beginning of a trip, or for a tool."""
