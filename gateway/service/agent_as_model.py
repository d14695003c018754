"""An agent, served by name to a client that knows only models.

Its run is logged as one plain completion, so an encoder never sees an `agent.*` event. The answer
is the text of the root run's trips. The agent's own tools and its nested runs stay out of sight.
This module converts the request and the ending. The run's `ModelReporter` writes the other events.
"""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import cast

from gateway.agents.reporters import BETWEEN_TRIPS
from gateway.model.agent_run_state import shifted, utf16_length
from gateway.model.errors import Code, GatewayError, invalid
from gateway.model.events import (
    AgentCompleted,
    Citation,
    Done,
    Ending,
    Error,
    Turn,
)
from gateway.model.messages import SystemMessage
from gateway.model.request import Request
from gateway.service.middleware import JobMiddleware, RequestContext

_ONLY_OF_A_RUN = ("runId", "rootRunId", "messages")


def address(context: RequestContext) -> None:
    """Turn a request for a model into one for the agent of that name.

    Chat applications always send a system message. It becomes the agent's `context`.
    """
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
    context.middleware.append(_AsCompletion)


class _AsCompletion(JobMiddleware):
    """Gives a run the ending of a plain completion."""

    def _changed(self, ending: Ending) -> Ending:
        if ending.get("finishReason") == "approval":
            why = "the agent asked to have a tool approved, which this route cannot do"
            raise GatewayError(Code.UNSUPPORTED, f"{why}; use /v1/stream or useChat")
        fields = {key: value for key, value in ending.items() if key not in _ONLY_OF_A_RUN}
        if ending["type"] != "agent.completed":
            return cast(Error, fields | {"type": "error"})
        summary = self.summary()
        fields |= {
            "type": "done",
            "rawFinishReason": None,
            "provider": summary.provider,
            "model": summary.model,
            "message": as_one_turn(ending),
        }
        if "citations" in ending:
            fields["citations"] = list(_citations_past_gaps(ending))
        return cast(Done, fields)


def _citations_past_gaps(completed: AgentCompleted) -> Iterator[Citation]:
    """Move the citations of a run's ending, which counts no gaps between the trips' texts."""
    texts = (m["content"] for m in completed["messages"] if m["role"] == "assistant")
    gaps_at = list(accumulate(map(utf16_length, filter(None, texts))))[:-1]
    for cited in completed["citations"]:
        yield shifted(cited, bisect_right(gaps_at, cited["start"]) * len(BETWEEN_TRIPS))


def as_one_turn(completed: AgentCompleted) -> Turn:
    """Give a run's messages as the one turn that its client sees.

    Blocks are replayed in place of a turn, so only a run that was one turn keeps them.
    """
    messages, hands_over = completed["messages"], completed["finishReason"] == "tool_calls"
    turns = [message for message in messages if message["role"] == "assistant"]
    if len(messages) == len(turns) == 1 and (hands_over or "toolCalls" not in turns[0]):
        return turns[0]
    text = BETWEEN_TRIPS.join(turn["content"] for turn in turns if turn["content"])
    turn = Turn(role="assistant", content=text)
    if hands_over:
        answered = {message["callId"] for message in messages if message["role"] == "tool"}
        turn["toolCalls"] = [c for c in turns[-1].get("toolCalls", ()) if c["id"] not in answered]
    return turn
