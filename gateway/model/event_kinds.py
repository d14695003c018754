"""The one table of the kinds of event that a completion streams.

The `streamChunks` filter, the rule for retries and the agent's reporter all read it. It is written
as a `match` so that mypy names a missing row: an event that joins `CompletionEvent` must join
`EventType` to be looked up in `KINDS`, and then `_kind` must have a case for it.
"""

from collections.abc import Callable
from functools import cache
from typing import Literal, NamedTuple, Never, assert_never, get_args

from gateway.model.request import StreamChunks

EventType = Literal[
    "delta",
    "reasoning",
    "tool-args",
    "usage",
    "source",
    "citation",
    "provider-tool",
    "file",
    "passthrough",
    "phase",
    "tool-call",
    "reset",
    "recovered",
]
EventTypes = frozenset[EventType]


class Kind(NamedTuple):
    """How one kind of event is treated on its way to a client."""

    is_chosen: Callable[[StreamChunks], bool]
    """Whether a client with these `streamChunks` is sent it."""
    is_content: bool
    """Content that a client has been sent ends retries and fallback."""
    agent_type: str | None
    """Its type in an agent's run, or None if the run reports it in its own way."""


def _kind(event_type: EventType) -> Kind:
    match event_type:
        case "delta":
            return Kind(lambda _: True, True, "agent.trip.streaming")
        case "reasoning":
            return Kind(lambda chunks: chunks.reasoning, True, "agent.trip.reasoning")
        case "tool-args":
            return Kind(lambda chunks: chunks.tool_args, True, "agent.tool.streaming")
        case "usage":
            return Kind(lambda chunks: chunks.usage, False, "agent.trip.usage")
        case "source":
            return Kind(lambda chunks: chunks.sources, True, "agent.trip.source")
        case "citation":
            return Kind(lambda chunks: chunks.sources, True, "agent.trip.citation")
        case "provider-tool":
            return Kind(lambda chunks: chunks.provider_tools, True, "agent.trip.provider-tool")
        case "file":
            return Kind(lambda chunks: chunks.files, True, "agent.trip.file")
        case "tool-call":
            return Kind(lambda _: True, True, None)
        case "passthrough":  # it may hold thinking, whose signature is of no use without its text
            return Kind(lambda chunks: chunks.reasoning, True, None)
        case "phase":
            return Kind(lambda _: True, False, None)
        case "reset":
            return Kind(lambda _: True, False, "agent.trip.reset")
        case "recovered":
            return Kind(lambda _: True, False, "agent.trip.recovered")
        case _:
            assert_never(event_type)


KINDS: dict[EventType, Kind] = {event_type: _kind(event_type) for event_type in get_args(EventType)}

_FOR_ONE_FORMAT: EventTypes = frozenset({"passthrough", "phase"})  # which asks for them by name


@cache  # so that streams share their sets
def chosen_by(chunks: StreamChunks) -> EventTypes:
    """List the events that a client of the gateway's own format is sent."""
    return frozenset(KINDS) - hidden_by(chunks) - _FOR_ONE_FORMAT


def hidden_by(chunks: StreamChunks) -> EventTypes:
    """List the events that these `streamChunks` turn off, in whichever format."""
    return frozenset(event_type for event_type, kind in KINDS.items() if not kind.is_chosen(chunks))


def skip_newer(event: Never) -> None:
    """Have mypy check that a reader of logs has handled every known kind of event.

    Unlike `assert_never` it raises nothing, because a stored log may be from a later release.
    """
