"""What operators see of one stream: its labels, its usage so far and its timeline. No content."""

import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Literal, NamedTuple, NotRequired

from typing_extensions import TypedDict

from gateway.model.events import Ending, Usage
from gateway.model.ledger import sum_usage
from gateway.util.jsonio import JsonObject, drop_none

_GAP_SECONDS = 1
_MAX_ENTRIES = 200


class StreamLabels(NamedTuple):
    """Whose stream it is and what it asks for. They go into the log, the trace and the list."""

    key: str
    subject: str | None = None
    model: str | None = None  # as it was asked for, so perhaps an alias
    agent: str | None = None
    chat_id: str | None = None
    metadata: dict[str, str] | None = None


class StreamSummary(TypedDict):
    """A stream, as `GET /v1/streams` lists it."""

    id: str
    state: Literal["running", "ended"]
    key: str
    subject: str | None
    model: NotRequired[str]
    agent: NotRequired[str]
    chatId: NotRequired[str]
    metadata: NotRequired[dict[str, str]]
    startedAt: str
    lastEventAt: NotRequired[str]
    endedAt: NotRequired[str]
    outcome: NotRequired[str]
    usage: NotRequired[Usage]
    readers: NotRequired[int]


class StreamActivity:
    """Gathers what happens to one stream. The store keeps its JSON for the list of streams."""

    def __init__(self, labels: StreamLabels, earlier: JsonObject | None = None) -> None:
        """`earlier` is the JSON that the stream's last owner stored, if it has been taken over."""
        earlier = earlier or {}
        self.id = ""
        self.labels = labels
        self._started_at = _seconds(earlier.get("startedAt")) or time.time()
        self._timeline: list[JsonObject] = list(earlier.get("timeline", ()))
        self._ended_usage: Usage | None = earlier.get("usage")
        self._running_usage: list[Callable[[], Usage | None]] = []
        self._last_event_at = _seconds(earlier.get("lastEventAt"))
        self._is_streaming = False  # an attempt is running, and has sent something
        self._readers = 0
        self._end: JsonObject = {}

    def note(self, kind: str, fields: Mapping[str, object] = {}, seconds_ago: float = 0) -> None:
        """Add to the timeline. A full one keeps its beginning and its latest entries."""
        if len(self._timeline) == _MAX_ENTRIES:
            del self._timeline[_MAX_ENTRIES // 2]
        at = max(0, round((time.time() - seconds_ago - self._started_at) * 1000))
        self._timeline.append({"at": at, "type": kind, **drop_none(fields)})

    def taken_over(self, cause: str) -> None:
        """Note a takeover, and the silence since its last owner was heard from."""
        if self._last_event_at and (seconds := time.time() - self._last_event_at) > _GAP_SECONDS:
            self.note("gap", {"ms": round(seconds * 1000)}, seconds)
        self.note("taken_over", {"cause": cause})

    def heard(self) -> None:
        """Say that the stream has logged events, so that a silence before them shows as a gap."""
        before, self._last_event_at = self._last_event_at, time.time()
        if self._is_streaming and (seconds := self._last_event_at - before) > _GAP_SECONDS:
            self.note("gap", {"ms": round(seconds * 1000)}, seconds)
        self._is_streaming = bool(self._running_usage)

    def set_readers(self, count: int) -> None:
        if count != self._readers and not self._end:
            self.note("reader_joined" if count > self._readers else "reader_left")
        self._readers = count

    def attempt_started(self, provider: str, model: str, usage: Callable[[], Usage | None]) -> None:
        self._is_streaming = False  # the wait for a first token is no gap
        self._running_usage.append(usage)
        self.note("attempt", {"provider": provider, "model": model})

    def attempt_ended(self, usage: Callable[[], Usage | None] | None, final: Usage | None) -> None:
        if usage in self._running_usage:
            self._running_usage.remove(usage)
        self._is_streaming = False
        self._ended_usage = sum_usage([self._ended_usage, final])

    def end(self, ending: Ending) -> None:
        outcome = ending.get("code") or ending.get("finishReason")
        self.note("ended", {"outcome": outcome})
        self._ended_usage = ending.get("totalUsage") or self._ended_usage
        self._end = {"outcome": outcome, "endedAt": timestamp(time.time())}

    def as_json(self) -> JsonObject:
        """Return a `StreamSummary` without its id and state, and with its `timeline`."""
        labels = self.labels
        optional = {
            "model": labels.model,
            "agent": labels.agent,
            "chatId": labels.chat_id,
            "metadata": labels.metadata,
            "lastEventAt": timestamp(self._last_event_at) if self._last_event_at else None,
            "usage": sum_usage([self._ended_usage, *(usage() for usage in self._running_usage)]),
        }
        return {
            "key": labels.key,
            "subject": labels.subject,
            "startedAt": timestamp(self._started_at),
            **drop_none(optional),
            **(self._end or {"readers": self._readers}),
            "timeline": self._timeline,
        }


def timestamp(seconds: float) -> str:
    """Write a time in ISO 8601, in UTC and to the millisecond."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def _seconds(iso_time: str | None) -> float:
    return datetime.fromisoformat(iso_time).timestamp() if iso_time else 0
