"""The tool loop: ask the model, run the tools that it calls, and ask again.

Each trip is an ordinary `Completion`. Its retries and fallback are over before any tool starts, and
a reconnect only reads the log, so no tool runs twice. A nested run is this same loop, awaited as a
tool, so cancelling the root cancels everything.
"""

import asyncio
from functools import partial
from typing import NamedTuple

from gateway.agents.budget import Budget, output_tokens
from gateway.agents.reporter import Reporter
from gateway.agents.requests import with_tools
from gateway.agents.tool import AgentTool, Invocation, ToolError
from gateway.agents.toolbox import Toolbox
from gateway.agents.transcript import Transcript
from gateway.completion.completion import Completion
from gateway.completion.routing import Router
from gateway.config.agents import AgentSettings
from gateway.core.errors import Code, GatewayError, refused
from gateway.core.events import (
    AgentCompleted,
    AgentError,
    Done,
    Emit,
    FinishReason,
    RequestWarning,
    WholeCall,
)
from gateway.core.job import Summary
from gateway.core.kinds import EventTypes, chosen_by
from gateway.core.ledger import Ledger, failed_attempts
from gateway.core.request import Request
from gateway.core.shelf import Shelf
from gateway.core.validation import unknown
from gateway.telemetry.observer import Observer

_CALLS_AT_ONCE = 32
_CUT_OFF = ("length", "content_filter")


class Runtime(NamedTuple):
    """What all runs share."""

    agents: dict[str, AgentSettings]
    toolbox: Toolbox
    router: Router
    observer: Observer
    shelf: Shelf


class Scope(NamedTuple):
    """What a run is given by whoever starts it: a client, or a call in another run."""

    event_types: EventTypes
    budget: Budget
    ledger: Ledger  # the whole stream's, which nested runs add to
    subject: str | None
    root_run_id: str | None = None
    origin: dict[str, str] = {}


class Run:
    def __init__(self, runtime: Runtime, name: str, request: Request, scope: Scope) -> None:
        """Refuses a request that does not suit the agent, or that no target can honour."""
        if name not in runtime.agents:
            raise refused(Code.NOT_FOUND, "agent", unknown("agent", name, runtime.agents))
        self._runtime = runtime
        self._name = name
        self._agent = agent = runtime.agents[name]
        self._scope = scope
        self._budget = scope.budget
        self._request = with_tools(request, runtime.toolbox.names(agent))
        self._clients_tools = {tool.name: tool for tool in request.tools}
        self._tools: dict[str, AgentTool] = {}
        self._transcript = Transcript()
        event_types = scope.event_types & chosen_by(agent.stream_chunks)
        self._reporter = Reporter(event_types, scope.root_run_id)
        self._completion = self._new_completion(self._budget.cap(self._request))
        self._is_asking = False
        self._summaries: list[Summary] = []
        self._warnings: list[RequestWarning] = []

    async def run(self, emit: Emit) -> AgentCompleted:
        self._reporter.starting(emit, self._name, **self._scope.origin)
        self._tools = await self._runtime.toolbox.tools(self._agent)
        try:
            return self._completed(await self._loop())
        except BaseException:
            self._fail_unanswered("the run ended before the tool gave a result")
            raise

    def stopped(self) -> AgentCompleted:
        if self._is_asking:
            self._keep(self._completion.stopped())
        return self._completed("cancelled")

    def failed(self, error: GatewayError) -> AgentError:
        failure = self._completion.failed(error) if self._is_asking else error.failure()
        event: AgentError = {
            **failure,
            "type": "agent.error",
            "runId": self._reporter.run_id,
            "rootRunId": self._reporter.root_run_id,
            "messages": self._transcript.messages(),
        }
        if self._budget.usage:
            event["usage"] = self._budget.usage
        if attempts := failed_attempts(self._scope.ledger):
            event["attempts"] = attempts
        if warnings := self._warnings_with(failure.get("warnings", [])):
            event["warnings"] = warnings
        return event

    def summary(self) -> Summary:
        trips = self._summaries or [self._completion.summary()]
        return trips[-1]._replace(
            agent=self._name,
            ledger=self._scope.ledger,
            first_token_seconds=trips[0].first_token_seconds,
        )

    async def _loop(self) -> FinishReason:
        max_trips = self._agent.max_trips
        for index in range(max_trips):
            if not self._can_afford_a_trip():
                return "length"
            done = await self._trip(index)
            if reason := await self._act(done, is_last=index == max_trips - 1):
                return reason
        trips = "1 trip" if max_trips == 1 else f"{max_trips} trips"
        raise GatewayError(Code.MAX_TRIPS, f"the agent had not finished after {trips} (max_trips)")

    def _can_afford_a_trip(self) -> bool:
        if self._budget.is_reduced and self._request.reasoning:
            try:
                self._new_completion(self._budget.cap(self._request))
            except GatewayError:  # it passed with a higher cap, so too little is left to think with
                return False
        return not self._budget.is_spent

    async def _trip(self, index: int) -> Done:
        request = self._budget.cap(self._request_for(index))
        self._completion = self._new_completion(request)
        self._reporter.trip_started(index)
        done = await self._ask(request.max_tokens or 0)
        self._reporter.trip_completed(done)
        self._keep(done)
        return done

    def _keep(self, done: Done) -> None:
        self._transcript.add_turn(done["message"])
        self._warnings = self._warnings_with(done.get("warnings", []))

    def _warnings_with(self, more: list[RequestWarning]) -> list[RequestWarning]:
        return self._warnings + [warning for warning in more if warning not in self._warnings]

    def _request_for(self, index: int) -> Request:
        request = self._request
        own_tools = (tool.declaration for tool in self._tools.values())
        may_force = index == 0 or request.tool_choice == "none"
        changes = {
            "messages": [*request.history, *self._transcript.as_history()],
            "tools": [*own_tools, *self._clients_tools.values()],
            "tool_choice": request.tool_choice if may_force else None,
        }
        return request.model_copy(update=changes)

    def _new_completion(self, request: Request) -> Completion:
        targets = self._runtime.router.targets(self._agent.model)
        return Completion(request, targets, self._reporter.event_types, self._runtime.observer)

    async def _ask(self, max_tokens: int) -> Done:
        self._is_asking = True
        done = None
        try:
            done = await self._completion.run(self._reporter.relay)
        finally:
            self._summaries.append(summary := self._completion.summary())
            self._scope.ledger.extend(summary.ledger)
            # A provider counts output only at the end, so a trip that broke off pays its limit.
            at_most = 0 if summary.first_token_seconds is None else max_tokens
            self._budget.charge(self._completion.usage, output_tokens(done) if done else at_most)
        self._is_asking = False
        return done

    async def _act(self, done: Done, *, is_last: bool) -> FinishReason | None:
        """Deal with a turn's calls. Gives the reason to end the run, if there is one."""
        reason, invalid_calls = done["finishReason"], done.get("invalidToolCalls", [])
        for invalid in invalid_calls:
            self._reporter.failed(invalid, invalid["reason"])
        if reason in _CUT_OFF:  # its whole calls may be only half of a plan
            self._fail_unanswered(f"the tool was not run: the turn ended with {reason}")
            return reason
        reasoned = self._request.reasoning is not None or self._reporter.saw_reasoning
        for invalid in invalid_calls:
            self._transcript.add_invalid_call(invalid, reasoned=reasoned)
        if self._request.tool_choice == "none":  # not every server enforces it
            self._fail_unanswered("the tool was not run: this request allows none (toolChoice)")
        calls = self._transcript.unanswered
        own_calls = [call for call in calls if call["name"] not in self._clients_tools]
        if len(own_calls) < len(calls):
            await self._call_all(own_calls)  # the client's next request will use their results
            return "tool_calls"
        if not ("toolCalls" in done["message"] or invalid_calls or reason == "pause"):
            return reason
        if not self._can_afford_a_trip():
            self._fail_unanswered("the tool was not run: the run had used up its maxTokens")
            return "length"
        if is_last:
            self._fail_unanswered("the tool was not run: no trip was left to use its result")
        else:
            await self._call_all(calls)
        return None

    async def _call_all(self, calls: list[WholeCall]) -> None:
        tools = filter(None, (self._tools.get(call["name"]) for call in calls))
        share = self._budget.share(sum(tool.settings.agent is not None for tool in tools))
        room = asyncio.Semaphore(_CALLS_AT_ONCE)

        async def call_when_there_is_room(call: WholeCall) -> None:
            async with room:
                await self._call(call, share)

        async with asyncio.TaskGroup() as group:
            for call in calls:
                group.create_task(call_when_there_is_room(call))

    async def _call(self, call: WholeCall, share: int | None) -> None:
        self._reporter.calling(call)
        if (tool := self._tools.get(call["name"])) is None:
            self._fail(call, unknown("tool", call["name"], [*self._tools, *self._clients_tools]))
            return
        delegate = partial(self._delegate, call["id"], share)
        run_id, subject = self._reporter.run_id, self._scope.subject
        try:
            output = await tool.call(
                Invocation(call["id"], call["input"], run_id, subject, delegate)
            )
        except ToolError as error:
            self._runtime.observer.tool_ended(call["name"], failed=True)
            self._fail(call, str(error))
        else:
            self._runtime.observer.tool_ended(call["name"], failed=False)
            self._transcript.add_result(call["id"], output)
            self._reporter.called(call, output)

    async def _delegate(self, call_id: str, share: int | None, agent: str, prompt: str) -> str:
        if not prompt.strip():
            raise ToolError("the prompt is blank; say what the agent should do")
        scope = self._scope._replace(
            event_types=self._reporter.event_types,
            budget=Budget(share, self._budget),
            root_run_id=self._reporter.root_run_id,
            origin={"parentRunId": self._reporter.run_id, "callId": call_id},
        )
        if scope.budget.is_spent:
            raise ToolError("the agent was not run: too little of the run's maxTokens was left")
        try:
            request = Request.model_validate({"agent": agent, "prompt": prompt})
            request = self._runtime.agents[agent].applied_to(request)
            nested = Run(self._runtime, agent, request, scope)
            reason = (await nested.run(self._reporter.emit))["finishReason"]
        except GatewayError as error:
            raise ToolError(f"the agent failed with {error.code}: {error.message}") from error
        if reason != "stop":
            raise ToolError(f"the agent did not finish its answer: it ended with {reason}")
        return nested._transcript.answer

    def _fail(self, call: WholeCall, error: str) -> None:
        self._transcript.add_result(call["id"], error, failed=True)
        self._reporter.failed(call, error)

    def _fail_unanswered(self, error: str) -> None:
        for call in self._transcript.unanswered:
            self._fail(call, error)

    def _completed(self, reason: FinishReason) -> AgentCompleted:
        event = AgentCompleted(
            type="agent.completed",
            runId=self._reporter.run_id,
            rootRunId=self._reporter.root_run_id,
            finishReason=reason,
            usage=self._budget.usage,
            messages=self._transcript.messages(),
        )
        if attempts := failed_attempts(self._scope.ledger):
            event["attempts"] = attempts
        if self._warnings:
            event["warnings"] = self._warnings
        return event
