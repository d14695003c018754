"""The chunks that build one UI message. It knows which parts are open, and nothing of events."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from gateway.util.jsonio import JsonObject

# For every call that is not the page's to answer. Without it `onToolCall` would fire, or
# `sendAutomaticallyWhen` would take a failed call for an answered one and ask the model again.
_NOT_FOR_THE_PAGE = {"providerExecuted": True}


@dataclass
class _Draft:
    name: str
    pieces: list[str] = field(default_factory=list)


class MessageWriter:
    def __init__(self) -> None:
        self._drafts: dict[str, _Draft] = {}  # calls whose input is still coming
        self._running: set[str] = set()  # calls that the gateway has yet to answer
        self._decided: dict[str, bool] = {}  # calls of an earlier stream: approved or not
        self._chunks: list[JsonObject] = []
        self._in_step = False
        self._prose: str | None = None  # the type of the open text or reasoning part
        self._prose_count = 0

    def add(self, kind: str, **fields: object) -> None:
        self._chunks.append({"type": kind, **fields})

    def extend(self, chunks: Iterable[JsonObject]) -> None:
        self._chunks += chunks

    def take_chunks(self) -> list[JsonObject]:
        chunks, self._chunks = self._chunks, []
        return chunks

    def open_step(self) -> None:
        if not self._in_step:
            self._in_step = True
            self.add("start-step")

    def close_step(self, why_unfinished: str = "the call was not run") -> None:
        self.close_prose()
        for call_id in [*self._drafts, *self._running]:
            self.fail_call(call_id, why_unfinished)
        if self._in_step:
            self._in_step = False
            self.add("finish-step")

    def reset_step(self) -> None:
        """Takes back all that the open step has shown. The step itself stays open."""
        if self._in_step:
            self._prose = None
            self._drafts.clear()
            self.add("reset-step")

    def write(self, kind: Literal["text", "reasoning"], delta: str) -> None:
        if self._prose != kind:
            self.next_part()
            self._prose, self._prose_count = kind, self._prose_count + 1
            self.add(f"{kind}-start", id=str(self._prose_count))
        self.add(f"{kind}-delta", id=str(self._prose_count), delta=delta)

    def close_prose(self) -> None:
        if self._prose:
            self.add(f"{self._prose}-end", id=str(self._prose_count))
            self._prose = None

    def draft_call(self, call_id: str, name: str, delta: str) -> None:
        if call_id not in self._drafts:
            self.next_part()
            self._drafts[call_id] = _Draft(name)
            self.add("tool-input-start", toolCallId=call_id, toolName=name)
        self._drafts[call_id].pieces.append(delta)
        self.add("tool-input-delta", toolCallId=call_id, inputTextDelta=delta)

    def withdraw_drafts(self) -> None:
        for call_id in list(self._drafts):
            self.fail_call(call_id, "the answer was interrupted inside this call")

    def hand_over_call(self, call_id: str, name: str, arguments: JsonObject) -> None:
        """The page is to run it."""
        self._settle("tool-input-available", call_id, name, input=arguments)

    def ask_approval(
        self, call_id: str, name: str, arguments: JsonObject, approval_id: str
    ) -> None:
        self._settle("tool-input-available", call_id, name, input=arguments, **_NOT_FOR_THE_PAGE)
        self.add("tool-approval-request", toolCallId=call_id, approvalId=approval_id)

    def expect_results(self, decisions: dict[str, bool]) -> None:
        """For calls that the message already shows, and that the user has approved or denied."""
        self._decided = decisions

    def run_call(self, call_id: str, name: str, arguments: JsonObject) -> None:
        if call_id not in self._decided:
            self._settle(
                "tool-input-available", call_id, name, input=arguments, **_NOT_FOR_THE_PAGE
            )
        self._running.add(call_id)

    def reject_call(self, call_id: str, name: str, arguments: str, reason: str) -> None:
        fields = {"input": arguments, "errorText": reason, **_NOT_FOR_THE_PAGE}
        self._settle("tool-input-error", call_id, name, **fields)

    def answer_call(self, call_id: str, name: str, output: str) -> None:
        if call_id not in self._running and call_id not in self._decided:
            self.run_call(call_id, name, {})  # a replay without the step that asked for approval
        self._running.discard(call_id)  # a repeated approval gets its result without a run
        self._decided.pop(call_id, None)
        self.add("tool-output-available", toolCallId=call_id, output=output, **_NOT_FOR_THE_PAGE)

    def fail_call(self, call_id: str, error: str, name: str = "") -> None:
        """`name` is for a call that the page has not heard of."""
        is_approved = self._decided.pop(call_id, None)
        if is_approved is False:
            self.add("tool-output-denied", toolCallId=call_id)
        elif is_approved or call_id in self._running:
            self._running.discard(call_id)
            self.add("tool-output-error", toolCallId=call_id, errorText=error, **_NOT_FOR_THE_PAGE)
        else:
            draft = self._drafts.get(call_id) or _Draft(name)
            self.reject_call(call_id, draft.name, "".join(draft.pieces), error)

    def _settle(self, kind: str, call_id: str, name: str, **fields: object) -> None:
        self.next_part()
        self._drafts.pop(call_id, None)
        self.add(kind, toolCallId=call_id, toolName=name, **fields)

    def next_part(self) -> None:
        self.open_step()
        self.close_prose()
