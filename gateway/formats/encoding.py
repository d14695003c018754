"""What the formats' encoders share, so that a failure never passes for an answer."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from gateway.http.sse import wait_for_event
from gateway.model.events import Done, Event, ToolArgs, WholeCall
from gateway.streams import records
from gateway.streams.log import Log
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

DONE = b"data: [DONE]\n\n"


def event_of(record: bytes) -> Event:
    """Tokens take the fast parser. The rest may hold tool input, and take the exact one."""
    if len(record) >= jsonio.LARGE_BYTES:  # too costly to parse twice
        return records.decode(record)
    event: Event = jsonio.loads_frame(records.data_of(record))
    return event if "content" in event or "delta" in event else records.decode(record)


def data_lines(chunks: Iterable[JsonObject]) -> bytes:
    return b"".join([b"data: %b\n\n" % jsonio.dumps(chunk) for chunk in chunks])


HOLD_SECONDS = 25.0
"""How long a stream's status waits for content. Proxies give up on silence from about 30 s."""


class FirstCall:
    """The one call whose arguments stream live, up to but without their closing brace.

    The SDKs take a call to be complete once its arguments parse or the next call begins, but ours
    are known to be whole only at the ending. So the ending brings that brace and the other calls.
    """

    def __init__(self) -> None:
        self.begun_id: str | None = None
        """Set once the client has been sent some of it."""
        self._id: str | None = None
        self._held: list[str] = []

    def feed(self, event: ToolArgs) -> str:
        """The arguments that can be sent now."""
        piece = event["delta"]
        if self._id is None and piece.strip():
            piece = piece.lstrip()
            # Arguments such as `null` will be `{}`, so only an object can go out as it comes.
            self._id = event["callId"] if piece[0] == "{" else ""
        if event["callId"] != self._id:
            return ""
        self._held.append(piece)
        if piece.rstrip()[-1:] in ("", "}"):
            return ""
        self.begun_id = self._id
        ready, self._held = "".join(self._held), []
        return ready

    def withdraw(self) -> None:
        """Forget the call. If the client has some of it, no ending can complete it any more."""
        self._held = []
        self._id = "" if self.begun_id else None

    @property
    def rest(self) -> str:
        return "".join(self._held).rstrip()

    def in_order(self, done: Done) -> list[WholeCall]:
        calls = done["message"].get("toolCalls", ())
        return sorted(calls, key=lambda call: call["id"] != self.begun_id)


class Unusable(NamedTuple):
    status: int
    code: str
    message: str


def why_unusable(done: Done, begun_call_id: str | None = None) -> Unusable | None:
    """Why this ending must not pass for an answer, if so.

    A finish reason can account for an invalid call, but not for one that the client has begun to
    receive: frameworks repair cut JSON, and would run it.
    """
    if done["finishReason"] == "cancelled":
        return Unusable(409, "cancelled", "the stream was stopped before the answer was whole")
    accounted_for = done["finishReason"] in ("length", "content_filter")
    for call in done.get("invalidToolCalls", ()):
        if not accounted_for or call["id"] == begun_call_id:
            message = f"the model's call of {call['name'][:80]!r} is unusable: {call['reason']}"
            return Unusable(502, "invalid_tool_call", message)
    if begun_call_id not in (None, *(call["id"] for call in done["message"].get("toolCalls", ()))):
        return Unusable(502, "incomplete", "the answer was interrupted inside a tool call")
    return None


async def early_failure(
    http: HttpRequest, log: Log, response_to: Callable[[Event], Response | None]
) -> Response | None:
    """Holds a stream's status until there is content, since the SDKs retry only on a status."""
    with suppress(TimeoutError):
        async with asyncio.timeout(HOLD_SECONDS):
            first = await wait_for_event(http, log, lambda e: e["type"] not in ("start", "usage"))
        return Response(status_code=204) if first is None else response_to(first)
    return None
