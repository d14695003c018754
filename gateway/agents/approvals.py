"""Calls that wait for a client's approval, between the run that asks and the run that goes on.

The history comes back from the client, so it cannot prove that the model made a call. The run that
asks therefore puts a record of each call in the key-value store, which every replica reads:

    open ──approved──▶ running ──▶ settled, with the tool's result
      └────denied──────────────────▶ settled, with the denial

Only one run can move a record from `open`, so a tool runs at most once, and any other run is given
the settled result. A record is pinned until it is settled, and one that is lost approves nothing.
"""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from decimal import Context, Decimal
from typing import NamedTuple

from gateway.agents.tools.base import Outcome
from gateway.auth.callers import Caller
from gateway.model.errors import GatewayError, invalid
from gateway.model.events import WholeCall
from gateway.model.messages import AssistantMessage, Message, ToolMessage, UserMessage
from gateway.model.request import Approval, Request
from gateway.storage.key_value import KeyValueStore, Scope
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_PREFIX, _FORMER_PREFIX = "approvals/", "approval:"
_POLL_SECONDS = 0.2
_SETTLING_SECONDS = 5  # after a tool's timeout, for its replica to store the result
_UNKNOWN = Outcome(
    "this call was started before, and its result is not known; it was not run again", failed=True
)
_EXPIRED = Outcome("this call has no result: its approval has expired", failed=True)
_UNCHECKED = Outcome("the tool was not run now: its approval cannot be checked", failed=True)


class Decision(NamedTuple):
    """A request's approval or denial of one call."""

    call: WholeCall
    approval: Approval
    position: int  # in the request's `approvals`


def decisions_in(request: Request) -> list[Decision]:
    """List a request's decisions in call order, without those of calls that have a result."""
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


class _Record(NamedTuple):
    """One call's record, and the place where it was found."""

    scope: Scope
    name: str
    value: bytes

    @property
    def fields(self) -> JsonObject:
        fields: JsonObject = jsonio.loads(self.value, jsonio.MAX_DEPTH + 1)
        return fields


class Approvals:
    """One run's access to the records of its caller's calls."""

    def __init__(self, key_values: KeyValueStore, caller: Caller, agent: str, run_id: str) -> None:
        self._key_values = key_values
        self._scope = Scope(caller.scope, caller.key_name)
        # The release dff10b0 kept a key's records together, whichever user a request named.
        former = [caller.scope] if caller.grant else caller.scopes
        self._places = [(self._scope, _PREFIX)]
        self._places += [(Scope(name, caller.key_name), _FORMER_PREFIX) for name in former]
        self._agent = agent
        self._run_id = run_id

    async def ask(self, call: WholeCall, history: Sequence[Message], seconds: float) -> None:
        """Store the open record of a call that is about to be put to the client."""
        value = jsonio.dumps({"name": call["name"], "input": call["input"]})
        name = _PREFIX + self._digest(call, history)
        await self._key_values.put(self._scope, {name: value}, seconds, pinned=True)

    async def verified_call(self, decision: Decision, history: Sequence[Message]) -> WholeCall:
        """Give a decided call as the model wrote it. Refuse one that was not asked about."""
        call, approval, position = decision
        if record := await self._find(self._digest(call, history)):
            asked = record.fields
            if asked["name"] != call["name"] or not _is_unchanged(asked["input"], call["input"]):
                reason = "this call differs from the one that the model made; send it unchanged"
                raise invalid(("approvals", position), reason)
            return WholeCall(id=call["id"], name=call["name"], input=asked["input"])
        if approval.approved:  # a denial passes, so that an expired call blocks no conversation
            reason = "this call was never put to you for approval, or has expired; deny it to go on"
            raise invalid(("approvals", position), reason)
        return call

    async def settle(
        self,
        decision: Decision,
        history: Sequence[Message],
        perform: Callable[[], Awaitable[Outcome]],
        seconds: float,
    ) -> Outcome:
        """Give a decided call's one outcome. `perform` takes at most `seconds`, if it is called."""
        try:
            digest = self._digest(decision.call, history)
            claimed = await self._claim(decision, digest, seconds + _SETTLING_SECONDS)
        except GatewayError:
            return _UNCHECKED
        if isinstance(claimed, Outcome):
            return claimed
        outcome = _UNKNOWN  # if the tool is cancelled
        try:
            outcome = await perform()
        finally:
            with suppress(GatewayError):  # a repeat then learns that the result is not known
                await self._move(claimed, outcome=list(outcome))
        return outcome

    async def _claim(self, decision: Decision, digest: str, seconds: float) -> _Record | Outcome:
        """Give the record as running if this run is to perform the call, or else the outcome."""
        denial = None if decision.approval.approved else _denial(decision.approval)
        while record := await self._find(digest):
            fields = record.fields
            # After a takeover the claim is still this run's, whose checkpoints tell if it began.
            is_ours = fields.get("runId") == self._run_id
            if "outcome" in fields and not (is_ours and fields["outcome"] == list(_UNKNOWN)):
                return Outcome(*fields["outcome"])
            if "until" in fields and not is_ours:  # another run has it, as after a double click
                if time.time() > fields["until"]:
                    return _UNKNOWN
                await asyncio.sleep(_POLL_SECONDS)
            elif denial:
                if await self._move(record, outcome=list(denial)):
                    return denial
            elif running := await self._move(record, until=time.time() + seconds):
                return running
        return denial or _EXPIRED

    async def _move(self, record: _Record, **state: object) -> _Record | None:
        """Give a record its next state, unless another run has changed it first."""
        call = {key: value for key, value in record.fields.items() if key in ("name", "input")}
        value = jsonio.dumps(call | state | {"runId": self._run_id})
        is_moved = await self._key_values.replace(*record, value, pinned="outcome" not in state)
        return record._replace(value=value) if is_moved else None

    async def _find(self, digest: str) -> _Record | None:
        for scope, prefix in self._places:
            if value := await self._key_values.get(scope, prefix + digest):
                return _Record(scope, prefix + digest, value)
        return None

    def _digest(self, call: WholeCall, history: Sequence[Message]) -> str:
        # Some providers number their calls from 0 in every conversation, so the id is not enough,
        # and nor is a last message such as "yes". A client may drop the oldest ones, though.
        questions = [message for message in history if isinstance(message, UserMessage)][-3:]
        words = ["".join(p for p in question.parts if isinstance(p, str)) for question in questions]
        return hashlib.sha256(jsonio.dumps([self._agent, call["id"], words])).hexdigest()


def _denial(approval: Approval) -> Outcome:
    reason = (approval.reason or "").strip()
    return Outcome("the user denied this call" + (f": {reason}" if reason else ""), failed=True)


def _is_unchanged(asked: object, sent: object) -> bool:
    """Compare two inputs. JavaScript writes 1.0 as 1 and rounds a long number: that is no edit."""
    if isinstance(asked, dict) and isinstance(sent, dict):
        return asked.keys() == sent.keys() and all(_is_unchanged(asked[k], sent[k]) for k in asked)
    if isinstance(asked, list) and isinstance(sent, list):
        return len(asked) == len(sent) and all(map(_is_unchanged, asked, sent))
    written, rewritten = jsonio.dumps(asked).decode(), jsonio.dumps(sent).decode()
    if written == rewritten or isinstance(asked, bool) or not isinstance(asked, int | float):
        return written == rewritten
    lenient = Context(traps=[])  # what is no number becomes NaN, which equals nothing
    return Decimal(rewritten, lenient) in (Decimal(written, lenient), Decimal(repr(float(written))))
