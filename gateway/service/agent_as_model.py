"""An agent, served by name to a client that knows only models.

Its run is logged as one plain completion, so an encoder never sees an `agent.*` event. The answer
is the text of the root run's trips. The agent's own tools and its nested runs stay out of sight.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import cast

from gateway.model.errors import Code, GatewayError, invalid
from gateway.model.event_kinds import KINDS, EventTypes
from gateway.model.events import (
    AgentCompleted,
    AgentEvent,
    Citation,
    CompletionEvent,
    Done,
    Emit,
    Ending,
    Error,
    Event,
    Turn,
)
from gateway.model.job import Job
from gateway.model.messages import SystemMessage
from gateway.model.request import Request
from gateway.service.middleware import JobMiddleware, RequestContext
from gateway.util.jsonio import JsonObject

_BETWEEN_TRIPS = "\n\n"
_PLAIN_TYPES = {kind.agent_type: event_type for event_type, kind in KINDS.items()}
_OF_A_TRIP = ("runId", "rootRunId", "tripIndex")
_OF_AN_ENDING = ("usage", "attempts", "warnings", "sources", "files")


def address(context: RequestContext, event_types: EventTypes) -> None:
    """Chat applications always send a system message. It becomes the agent's `context`."""
    request = context.request
    said = {at: m.content for at, m in enumerate(request.messages) if isinstance(m, SystemMessage)}
    if said and len(said) == len(request.messages):
        raise invalid("messages", "an agent needs a message from the user")
    context.replace_messages(dict.fromkeys(said, ()))
    given = {name: getattr(context.request, name) for name in request.model_fields_set}
    del given["model"]
    added = "\n\n".join(filter(None, [given.pop("system", None), *said.values()]))
    if added and context.caller.grant:
        context.warn("system", "left out: a token cannot add to an agent's instructions")
    elif added:
        given["context"] = added
    context.request = Request.model_construct(None, agent=request.model, **given)
    context.middleware.append(partial(_AsCompletion, event_types))


class _AsCompletion(JobMiddleware):
    def __init__(self, event_types: EventTypes, run: Job) -> None:
        super().__init__(run)
        self._event_types = event_types
        self._last_trip: dict[str, int] = {}  # for text and for reasoning
        self._length = 0  # of the text so far, in the UTF-16 units that citations count
        self._trip_start = 0

    async def run(self, emit: Emit) -> Ending:
        def relay(events: Sequence[Event]) -> None:
            if plain := list(self._plain(cast(Sequence[AgentEvent], events))):
                emit(plain)

        completed = cast(AgentCompleted, await self._job.run(relay))
        if completed["finishReason"] == "approval":
            why = "the agent asked to have a tool approved, which this route cannot do"
            raise GatewayError(Code.UNSUPPORTED, f"{why}; use /v1/stream or useChat")
        done = self._done(completed)
        # Only now is it known which calls are the client's to answer.
        if "tool-call" in self._event_types and (calls := done["message"].get("toolCalls")):
            emit([{"type": "tool-call", **call} for call in calls])
        return done

    def _plain(self, events: Sequence[AgentEvent]) -> Iterator[CompletionEvent]:
        for event in events:
            if event["runId"] != event["rootRunId"]:
                continue
            match event["type"]:
                case "agent.trip.streaming":
                    gap = self._gap("text", event["tripIndex"])
                    if gap:
                        self._trip_start = self._length + len(gap)
                    self._length += len(gap) + _units(event["delta"])
                    yield {"type": "delta", "content": gap + event["delta"]}
                case "agent.trip.reasoning":
                    gap = self._gap("reasoning", event["tripIndex"])
                    yield {"type": "reasoning", "delta": gap + event["delta"]}
                case "agent.trip.citation":
                    span = {key: event[key] + self._trip_start for key in ("start", "end")}
                    yield _renamed({**event, **span})
                case "agent.trip.source" | "agent.trip.provider-tool" | "agent.trip.file":
                    yield _renamed(dict(event))

    def _gap(self, kind: str, trip: int) -> str:
        last, self._last_trip[kind] = self._last_trip.get(kind, trip), trip
        return "" if last == trip else _BETWEEN_TRIPS

    def _changed(self, ending: Ending) -> Ending:
        if ending["type"] == "agent.completed":
            return self._done(ending)
        failure = {k: v for k, v in ending.items() if k not in (*_OF_A_TRIP, "messages")}
        return cast(Error, failure | {"type": "error"})

    def _done(self, completed: AgentCompleted) -> Done:
        summary = self.summary()
        done: JsonObject = {
            "type": "done",
            "finishReason": completed["finishReason"],
            "rawFinishReason": None,
            "provider": summary.provider,
            "model": summary.model,
            "message": as_one_turn(completed),
        }
        if "citations" in completed:
            done["citations"] = list(_citations_past_gaps(completed))
        return cast(Done, done | {k: v for k, v in completed.items() if k in _OF_AN_ENDING})


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def _citations_past_gaps(completed: AgentCompleted) -> Iterator[Citation]:
    """A run's ending counts the text of its trips with nothing between them."""
    texts = (m["content"] for m in completed["messages"] if m["role"] == "assistant")
    gaps_at = list(accumulate(map(_units, filter(None, texts))))[:-1]
    for cited in completed["citations"]:
        shift = bisect_right(gaps_at, cited["start"]) * len(_BETWEEN_TRIPS)
        yield {**cited, "start": cited["start"] + shift, "end": cited["end"] + shift}


def _renamed(event: JsonObject) -> CompletionEvent:
    fields = {key: value for key, value in event.items() if key not in _OF_A_TRIP}
    return cast(CompletionEvent, fields | {"type": _PLAIN_TYPES[event["type"]]})


def as_one_turn(completed: AgentCompleted) -> Turn:
    """Blocks are replayed in place of a turn, so they fit only a run that was one turn."""
    messages, hands_over = completed["messages"], completed["finishReason"] == "tool_calls"
    turns = [message for message in messages if message["role"] == "assistant"]
    if len(messages) == len(turns) == 1 and (hands_over or "toolCalls" not in turns[0]):
        return turns[0]
    text = _BETWEEN_TRIPS.join(turn["content"] for turn in turns if turn["content"])
    turn = Turn(role="assistant", content=text)
    if hands_over:
        answered = {message["callId"] for message in messages if message["role"] == "tool"}
        turn["toolCalls"] = [c for c in turns[-1].get("toolCalls", ()) if c["id"] not in answered]
    return turn
