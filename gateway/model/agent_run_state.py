"""An agent's position in its run, as data.

A run changes its state only by applying checkpoints, which its host also stores. So a successor
that applies the same checkpoints stands where the run stood. Each has a `runId` and a `type`:

    run       the run began; a nested one has `parentRunId` and the `callId` that it answers
    decided   the `calls` that the request approves or denies, which come before the first trip
    asking    a trip began
    attempt   an `entry` that the trip under way has stored for itself
    trip      the model finished a turn: its `done`, and what is to be said of its invalid calls
    failure   a trip broke off; like `trip`, it has the `cost`
    call      the tool for `callId` is about to start
    result    a call has its `result`
    waiting   the turn's calls that need approval have been put to the client

Stores hold these while a stream runs, so a later release must still read them.
"""

import secrets
from collections.abc import Iterable, Iterator
from typing import Self, cast

from gateway.model.errors import Code
from gateway.model.events import (
    Artifacts,
    Citation,
    Done,
    Ending,
    File,
    NewMessage,
    Notice,
    RequestWarning,
    Source,
    ToolResult,
    Turn,
    Usage,
    WholeCall,
)
from gateway.model.ledger import Ledger, LedgerEntry, failed_attempts, sum_usage
from gateway.util.jsonio import JsonObject

_ENDED_BEFORE_START = "the run ended before the tool was started"
_ENDED_BEFORE_RESULT = "the run ended before the tool gave a result, so its outcome is not known"


class RunState:
    """What one run has finished, and how far the calls of its latest turn have come."""

    def __init__(self, run_id: str | None = None, parent: "RunState | None" = None) -> None:
        self.run_id = run_id or f"run_{secrets.token_urlsafe(12)}"
        self.root_run_id: str = parent.root_run_id if parent else self.run_id
        self.parent = parent
        self.trips: list[Done] = []
        self.attempts: list[JsonObject] = []
        """The checkpoints of the completion that is under way."""
        self.logged_events = 0
        """How many events the run had reported when its latest trip finished."""
        # These three include the runs that are nested in this one.
        self.ledger: Ledger = []
        self.usage: Usage | None = None
        self.output_tokens = 0
        """What counts against a token's `maxTokens`."""
        self._earlier: list[NewMessage] = []
        self._begin_turn(Turn(role="assistant", content=""), [])

    def _begin_turn(self, turn: Turn, notices: list[str]) -> None:
        self._turn, self._notices = turn, notices
        self.calls: list[WholeCall] = turn.get("toolCalls", [])
        self.started: set[str] = set()
        self.results: dict[str, ToolResult] = {}
        self.nested: dict[str, RunState] = {}
        """The runs that are still answering a call, by its id."""
        self.awaits_approval = False
        self.is_asking = False
        """Whether the trip after this turn has begun."""

    @classmethod
    def restored(cls, checkpoints: Iterable[JsonObject]) -> Self | None:
        """Rebuild a stream's root run with its nested ones, if it had begun."""
        runs: dict[str, Self] = {}
        for checkpoint in checkpoints:
            if (run_id := checkpoint.get("runId")) is None:  # a plain completion's
                continue
            if run_id not in runs:
                parent = runs.get(checkpoint.get("parentRunId", ""))
                runs[run_id] = cls(run_id, parent)
            runs[run_id].apply(checkpoint)
        return next(iter(runs.values()), None)

    def apply(self, checkpoint: JsonObject) -> None:
        match checkpoint:
            case {"type": "run", "callId": call_id} if self.parent:
                self.parent.nested[call_id] = self
                self.parent.started.add(call_id)
            case {"type": "decided", "calls": calls}:
                self.calls = calls
            case {"type": "asking"}:
                self.is_asking = True
            case {"type": "attempt", "entry": entry}:
                self.attempts.append(entry)
            case {"type": "trip", "done": done}:
                self._earlier = self.messages()
                self.trips.append(done)
                self._begin_turn(done["message"], checkpoint.get("notices", []))
                self.results = {r["callId"]: r for r in checkpoint.get("results", ())}
                self.logged_events = checkpoint.get("loggedEvents", 0)
            case {"type": "call", "callId": call_id}:
                self.started.add(call_id)
            case {"type": "result", "result": result}:
                self.results[result["callId"]] = result
                self.nested.pop(result["callId"], None)
            case {"type": "waiting"}:
                self.awaits_approval = True
        if cost := checkpoint.get("cost"):
            self.attempts = []
            self._add_cost(cost["usage"], cost["outputTokens"], list(map(_entry, cost["ledger"])))

    @property
    def unanswered(self) -> list[WholeCall]:
        return [call for call in self.calls if call["id"] not in self.results]

    @property
    def answer(self) -> str:
        """What the model has written since it was last given anything."""
        pieces = []
        for message in reversed(self.messages()):
            if message["role"] != "assistant":
                break
            pieces.append(message["content"])
        return "".join(reversed(pieces))

    def messages(self, *, closed: bool = False) -> list[NewMessage]:
        """List the messages that the run adds to its conversation.

        With `closed`, a call that has no result gets an error, so that the conversation can go on.
        """
        turn, messages, results = self._turn, list(self._earlier), self.results
        if turn["content"] or "toolCalls" in turn or "blocks" in turn:
            messages.append(turn)
        if closed:
            results = results | {call["id"]: self.result_at_end(call) for call in self.unanswered}
        answers = [results[call["id"]] for call in self.calls if call["id"] in results]
        messages += answers
        if self._notices and len(answers) == len(self.calls):  # the client's results come first
            messages.append(Notice(role="user", content="\n".join(self._notices)))
        return messages

    def result_at_end(self, call: WholeCall) -> ToolResult:
        """Make the result for a call that has none when the run ends."""
        reason = _ENDED_BEFORE_RESULT if call["id"] in self.started else _ENDED_BEFORE_START
        return error_result(call["id"], reason)

    def warnings(self, more: Iterable[RequestWarning] = ()) -> list[RequestWarning]:
        """List the warnings of all trips, and `more`, each once."""
        of_trips = (warning for trip in self.trips for warning in trip.get("warnings", ()))
        return list({(w["field"], w["message"]): w for w in (*of_trips, *more)}.values())

    def totals(self) -> JsonObject:
        """Give an ending's `usage`, `totalUsage` and `attempts`, as far as there are any."""
        total = sum_usage(entry.usage for entry in self.ledger)
        fields = {
            "usage": self.usage,
            "totalUsage": total if total != self.usage else None,
            "attempts": failed_attempts(self.ledger),
        }
        return {name: value for name, value in fields.items() if value}

    def artifacts(self) -> Artifacts:
        """Gather those of all trips. Citations come to index the text of all turns, joined."""
        sources: dict[str, Source] = {}  # a source has the same id in every turn
        citations: list[Citation] = []
        files: list[File] = []
        shift = 0
        for trip in self.trips:
            for source in trip.get("sources", ()):
                sources.setdefault(source["id"], source)
            citations += (shifted(citation, shift) for citation in trip.get("citations", ()))
            files += trip.get("files", ())
            shift += utf16_length(trip["message"]["content"])
        found = {"sources": list(sources.values()), "citations": citations, "files": files}
        return cast(Artifacts, {name: items for name, items in found.items() if items})

    def _add_cost(self, usage: Usage | None, output_tokens: int, ledger: Ledger) -> None:
        for run in self._and_ancestors():
            run.usage = sum_usage([run.usage, usage])
            run.output_tokens += output_tokens
            run.ledger += ledger

    def _and_ancestors(self) -> Iterator["RunState"]:
        run: RunState | None = self
        while run:
            yield run
            run = run.parent


def trip_cost(usage: Usage | None, output_tokens: int, ledger: Ledger) -> JsonObject:
    """Make a checkpoint's `cost`."""
    entries = [entry._asdict() | {"code": entry.code and entry.code.value} for entry in ledger]
    return {"usage": usage, "outputTokens": output_tokens, "ledger": entries}


def _entry(fields: JsonObject) -> LedgerEntry:
    return LedgerEntry(**fields)._replace(code=fields["code"] and Code(fields["code"]))


def error_result(call_id: str, reason: str) -> ToolResult:
    return ToolResult(role="tool", callId=call_id, content=reason, isError=True)


def shifted(citation: Citation, units: int) -> Citation:
    return {**citation, "start": citation["start"] + units, "end": citation["end"] + units}


def utf16_length(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2


def with_progress(ending: Ending, checkpoints: Iterable[JsonObject]) -> Ending:
    """Add what a run had finished to the error that ends its stream when nobody goes on with it."""
    if (state := RunState.restored(checkpoints)) is None:
        return ending
    progress = state.totals()
    if ending["type"] == "agent.error":  # an agent that is served as a model shows no turns
        progress |= {"runId": state.run_id, "rootRunId": state.run_id}
        progress["messages"] = state.messages(closed=True)
    if warnings := state.warnings(ending.get("warnings", ())):
        progress["warnings"] = warnings
    return cast(Ending, {**ending, **progress})
