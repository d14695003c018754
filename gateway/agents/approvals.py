"""Calls that wait for a client's approval, between the run that asks and the run that goes on.

The history comes back from the client, so it cannot prove that the model made a call. The run that
asks puts a ticket for each call on the shelf, which every replica reads:

    open ──approved──▶ running ──▶ settled, with the tool's result
      └────denied──────────────────▶ settled, with the denial

Only one request can move a ticket from `open`, so a tool runs at most once, and any other request
is given the settled result. A ticket that is lost approves nothing.
"""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from decimal import Context, Decimal
from typing import NamedTuple

from gateway.agents.tools.base import Outcome
from gateway.model.errors import GatewayError, invalid
from gateway.model.events import WholeCall
from gateway.model.messages import AssistantMessage, Message, ToolMessage, UserMessage
from gateway.model.request import Approval, Request
from gateway.storage.key_value import KeyValueStore
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_POLL_SECONDS = 0.2
_SETTLING_SECONDS = 5  # after a tool's timeout, for its replica to write down the result
_UNKNOWN = Outcome(
    "this call was started before, and its result is not known; it was not run again", failed=True
)


class Decision(NamedTuple):
    call: WholeCall
    approval: Approval
    position: int  # in the request's `approvals`


def decisions_in(request: Request) -> list[Decision]:
    """In call order. The approval of a call that already has its result is left out."""
    if not request.approvals:
        return []
    turns = [message for message in request.messages if isinstance(message, AssistantMessage)]
    made = {call.id for turn in turns for call in turn.tool_calls}
    positions: dict[str, int] = {}
    for position, approval in enumerate(request.approvals):
        field = ("approvals", position, "callId")
        if approval.call_id not in made:
            raise invalid(field, "`messages` has no such call; append those of the run that asked")
        if positions.setdefault(approval.call_id, position) != position:
            raise invalid(field, "this call is decided twice; give one approval for each")
    for message in reversed(request.messages):
        if isinstance(message, AssistantMessage):
            break
        if isinstance(message, ToolMessage):
            positions.pop(message.call_id, None)
    return [
        Decision(WholeCall(id=call.id, name=call.name, input=call.input), request.approvals[at], at)
        for call in turns[-1].tool_calls
        if (at := positions.get(call.id)) is not None
    ]


class Ticket:
    """A call that a request has decided, as the shelf holds it."""

    def __init__(
        self, key_values: KeyValueStore, key: tuple[str, str], call: WholeCall, approval: Approval
    ) -> None:
        self._key_values = key_values
        self._key = key
        self.call = call
        self._approval = approval

    async def redeem(self, perform: Callable[[], Awaitable[Outcome]], seconds: float) -> Outcome:
        """The call's one outcome. `perform` takes at most `seconds`, if it is called at all."""
        opened = _entry(self.call)
        running = _entry(self.call, until=time.time() + seconds + _SETTLING_SECONDS)
        try:
            if not self._approval.approved:
                denial = _denial(self._approval)
                await self._key_values.replace(
                    *self._key, opened, _entry(self.call, outcome=denial)
                )
                return await self._settled() or denial
            if not await self._key_values.replace(*self._key, opened, running):
                return await self._settled() or _UNKNOWN
        except GatewayError:
            return Outcome("the tool was not run now: its approval cannot be checked", failed=True)
        outcome = _UNKNOWN  # if Stop cancels the tool
        try:
            outcome = await perform()
        finally:
            with suppress(GatewayError):  # a repeat then learns that the result is not known
                await self._key_values.replace(
                    *self._key, running, _entry(self.call, outcome=outcome)
                )
        return outcome

    async def _settled(self) -> Outcome | None:
        """Waits while another request runs the tool, as after a double click."""
        while entry := await self._key_values.get(*self._key):
            fields = jsonio.loads(entry, jsonio.MAX_DEPTH + 1)
            if "outcome" in fields:
                return Outcome(*fields["outcome"])
            if time.time() > fields.get("until", 0):  # the replica that ran it has died
                return _UNKNOWN
            await asyncio.sleep(_POLL_SECONDS)
        return None


class Approvals:
    """The tickets of one caller's conversation with one agent."""

    def __init__(self, key_values: KeyValueStore, caller_id: str, agent: str) -> None:
        self._key_values = key_values
        self._caller_id = caller_id
        self._agent = agent

    async def ask(self, call: WholeCall, history: Sequence[Message], seconds: float) -> None:
        await self._key_values.put(*self._key(call, history), _entry(call), seconds)

    async def ticket(self, decision: Decision, history: Sequence[Message]) -> Ticket:
        """Refuses a call that is not the one that was asked about."""
        call, approval, position = decision
        key = self._key(call, history)
        if entry := await self._key_values.get(*key):
            asked = jsonio.loads(entry, jsonio.MAX_DEPTH + 1)
            if asked["name"] != call["name"] or not _is_unchanged(asked["input"], call["input"]):
                reason = "this call differs from the one that the model made; send it unchanged"
                raise invalid(("approvals", position), reason)
            call = WholeCall(id=call["id"], name=call["name"], input=asked["input"])
        elif approval.approved:  # a denial passes, so that an expired call blocks no conversation
            reason = "this call was never put to you for approval, or has expired; deny it to go on"
            raise invalid(("approvals", position), reason)
        return Ticket(self._key_values, key, call, approval)

    def _key(self, call: WholeCall, history: Sequence[Message]) -> tuple[str, str]:
        # Some providers number their calls from 0 in every conversation, so the id is not enough,
        # and nor is a last message such as "yes". A client may drop the oldest ones, though.
        questions = [message for message in history if isinstance(message, UserMessage)][-3:]
        words = ["".join(p for p in question.parts if isinstance(p, str)) for question in questions]
        digest = hashlib.sha256(jsonio.dumps([self._agent, call["id"], words])).hexdigest()
        return self._caller_id, f"approval:{digest}"


def _entry(call: WholeCall, *, until: float | None = None, outcome: Outcome | None = None) -> bytes:
    fields: JsonObject = {"name": call["name"], "input": call["input"]}
    if until:
        fields["until"] = until
    if outcome:
        fields["outcome"] = list(outcome)
    return jsonio.dumps(fields)


def _denial(approval: Approval) -> Outcome:
    reason = (approval.reason or "").strip()
    return Outcome("the user denied this call" + (f": {reason}" if reason else ""), failed=True)


def _is_unchanged(asked: object, sent: object) -> bool:
    """JavaScript writes 1.0 as 1 and rounds a long number, and neither of those is an edit."""
    if isinstance(asked, dict) and isinstance(sent, dict):
        return asked.keys() == sent.keys() and all(_is_unchanged(asked[k], sent[k]) for k in asked)
    if isinstance(asked, list) and isinstance(sent, list):
        return len(asked) == len(sent) and all(map(_is_unchanged, asked, sent))
    written, rewritten = jsonio.dumps(asked).decode(), jsonio.dumps(sent).decode()
    if written == rewritten or isinstance(asked, bool) or not isinstance(asked, int | float):
        return written == rewritten
    lenient = Context(traps=[])  # what is no number becomes NaN, which equals nothing
    return Decimal(rewritten, lenient) in (Decimal(written, lenient), Decimal(repr(float(written))))
