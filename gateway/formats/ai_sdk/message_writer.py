"""The writer of the chunks that build one UI message. It knows nothing of events."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from gateway.formats.encoding import around_text, data_frame
from gateway.formats.parts import PartTracker, TextKind
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

# For every call that is not the page's to answer. Without it `onToolCall` would fire, or
# `sendAutomaticallyWhen` would take a failed call for an answered one and ask the model again.
_NOT_FOR_THE_PAGE = {"providerExecuted": True}


@dataclass
class _Draft:
    name: str
    pieces: list[str] = field(default_factory=list)


class MessageWriter(PartTracker):
    """Writes a message's steps and parts. Calls can overlap, so they are tracked by their ids."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        super().__init__()
        self._send = send
        self._drafts: dict[str, _Draft] = {}  # calls whose input is still coming
        self._running: set[str] = set()  # calls that the gateway has yet to answer
        self._decided: dict[str, bool] = {}  # calls of an earlier stream: approved or not
        self._in_step = False
        self._around_text = b"", b""

    def add(self, kind: str, **fields: object) -> None:
        self._send(data_frame({"type": kind, **fields}))

    def extend(self, chunks: Iterable[JsonObject]) -> None:
        for chunk in chunks:
            self._send(data_frame(chunk))

    def open_step(self) -> None:
        if not self._in_step:
            self._in_step = True
            self.add("start-step")

    def close_step(self, why_unfinished: str = "the call was not run") -> None:
        self.end_part()
        for call_id in [*self._drafts, *self._running]:
            self.fail_call(call_id, why_unfinished)
        if self._in_step:
            self._in_step = False
            self.add("finish-step")

    def reset_step(self) -> None:
        """Take back all that the open step has shown. The step itself stays open."""
        if self._in_step:
            self.open_kind = None
            self._drafts.clear()
            self.add("reset-step")

    def draft_call(self, call_id: str, name: str, delta: str) -> None:
        if call_id not in self._drafts:
            self.next_part()
            self._drafts[call_id] = _Draft(name)
            self.add("tool-input-start", toolCallId=call_id, toolName=name)
        self._drafts[call_id].pieces.append(delta)
        self.add("tool-input-delta", toolCallId=call_id, inputTextDelta=delta)

    def recover(self) -> None:
        super().recover()
        for call_id in list(self._drafts):
            self.fail_call(call_id, "the answer was interrupted inside this call")

    def hand_over_call(self, call_id: str, name: str, arguments: JsonObject) -> None:
        """Show a call that the page is to run."""
        self._settle("tool-input-available", call_id, name, input=arguments)

    def ask_approval(
        self, call_id: str, name: str, arguments: JsonObject, approval_id: str
    ) -> None:
        self._settle("tool-input-available", call_id, name, input=arguments, **_NOT_FOR_THE_PAGE)
        self.add("tool-approval-request", toolCallId=call_id, approvalId=approval_id)

    def expect_results(self, decisions: dict[str, bool]) -> None:
        """Expect results of calls that the message shows, which the user has approved or denied."""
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
        """End a call with an error. `name` is for one that the page has not heard of."""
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
        self.end_part()

    def _start_text(self, kind: TextKind) -> None:
        self.next_part()
        self.start_part(kind)
        self.add(f"{kind}-start", id=self._part_id)
        delta = {"type": f"{kind}-delta", "id": self._part_id, "delta": ""}
        self._around_text = around_text(data_frame(delta))

    def _write_text(self, text: str) -> None:
        self._send(jsonio.dumps(text).join(self._around_text))

    def _write_end(self) -> None:
        self.add(f"{self.open_kind}-end", id=self._part_id)

    @property
    def _part_id(self) -> str:
        return str(self.index + 1)
