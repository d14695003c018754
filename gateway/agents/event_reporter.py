"""The `agent.*` events of one run."""

import secrets
from collections.abc import Sequence
from typing import Any, cast

from gateway.model.event_kinds import KINDS, EventTypes
from gateway.model.events import AgentEvent, CompletionEvent, Done, Emit, InvalidCall, WholeCall


class Reporter:
    def __init__(self, event_types: EventTypes, root_run_id: str | None = None) -> None:
        """`event_types` are those of a plain stream. With none, nothing at all is reported."""
        self.event_types = frozenset(kind for kind in event_types if KINDS[kind].agent_type)
        self.run_id = f"run_{secrets.token_urlsafe(12)}"
        self.root_run_id = root_run_id or self.run_id
        self._ids: dict[str, Any] = {"runId": self.run_id, "rootRunId": self.root_run_id}
        self.saw_reasoning = False

    def starting(self, emit: Emit, agent: str, **origin: str) -> None:
        self.emit = emit
        self._report("agent.starting", agent=agent, **origin)
        self._ids["tripIndex"] = 0  # for approved calls, which run before the first trip

    def trip_started(self, index: int) -> None:
        self._ids["tripIndex"] = index
        self._report("agent.trip.started")

    def relay(self, events: Sequence[CompletionEvent]) -> None:
        """Pass on what a trip emits."""
        self.emit([self._renamed(event) for event in events])

    def trip_completed(self, done: Done) -> None:
        self._report("agent.trip.completed", finishReason=done["finishReason"], usage=done["usage"])

    def calling(self, call: WholeCall) -> None:
        self._report("agent.tool.calling", **_named(call), input=call["input"])

    def needs_approval(self, call: WholeCall) -> None:
        self._report("agent.tool.approval", **_named(call), input=call["input"])

    def called(self, call: WholeCall, output: str) -> None:
        self._report("agent.tool.called", **_named(call), output=output)

    def failed(self, call: WholeCall | InvalidCall, error: str) -> None:
        self._report("agent.tool.failed", **_named(call), error=error)

    def _renamed(self, event: CompletionEvent) -> AgentEvent:
        self.saw_reasoning |= event["type"] == "reasoning"
        agent_type = KINDS[event["type"]].agent_type
        if event["type"] == "delta":  # in a run, the text is in `delta` and not in `content`
            return cast(AgentEvent, {"type": agent_type, "delta": event["content"], **self._ids})
        return cast(AgentEvent, {**event, "type": agent_type, **self._ids})

    def _report(self, kind: str, **fields: object) -> None:
        if self.event_types:
            self.emit([cast(AgentEvent, {"type": kind, **fields, **self._ids})])


def _named(call: WholeCall | InvalidCall) -> dict[str, str]:
    return {"callId": call["id"], "name": call["name"]}
