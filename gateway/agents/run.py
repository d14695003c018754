"""The tool loop: ask the model, run the tools that it calls, and ask again.

Each trip is an ordinary `Completion`. Its retries and fallback are over before any tool starts, and
a reconnect only reads the log, so no tool runs twice. A nested run is this same loop, awaited as a
tool, so cancelling the root cancels everything.
"""

from typing import cast

from gateway.agents.approvals import decisions_in
from gateway.agents.calls import Calls
from gateway.agents.event_reporter import Reporter
from gateway.agents.requests import with_context, with_tools
from gateway.agents.run_context import AgentServices, OutputAllowance, RunContext, output_tokens
from gateway.agents.tools.base import ToolError
from gateway.agents.transcript import Transcript, artifacts_of
from gateway.billing.account import Payer
from gateway.model.errors import Code, GatewayError, refused
from gateway.model.event_kinds import EventTypes, chosen_by
from gateway.model.events import (
    AgentCompleted,
    AgentError,
    Done,
    Emit,
    FinishReason,
    RequestWarning,
)
from gateway.model.job import Host, JobSummary, Recovery
from gateway.model.ledger import failed_attempts
from gateway.model.messages import Message, ToolMessage
from gateway.model.request import Request
from gateway.model.validation import unknown
from gateway.upstream.completion import Completion
from gateway.upstream.load_balancing import conversation_of

_CUT_OFF = ("length", "content_filter")
_UNFINISHED = "the run ended before the tool gave a result"


def start_run(
    services: AgentServices,
    request: Request,
    *,
    event_types: EventTypes,
    caller_id: str,
    subject: str | None,
    context: str | None,
    payer: Payer,
    max_tokens: int | None,
    host: Host | None = None,
    recovery: Recovery | None = None,
    as_model: bool = False,
) -> "Run":
    """Make the job for a request to an agent."""
    allowance = OutputAllowance(max_tokens)
    scope = RunContext(event_types, allowance, [], caller_id, subject, context, payer)
    return Run(services, request.agent or "", request, scope)


class Run:
    def __init__(
        self, services: AgentServices, name: str, request: Request, scope: RunContext
    ) -> None:
        """Refuses a request that does not suit the agent, or that no target can honour."""
        if name not in services.agents:
            raise refused(Code.NOT_FOUND, "agent", unknown("agent", name, services.agents))
        self._services = services
        self._name = name
        self._agent = agent = services.agents[name]
        self._scope = scope
        self._allowance = scope.allowance
        self._request = with_tools(
            with_context(request, scope.context), services.tool_registry.names(agent)
        )
        self._clients_tools = {tool.name: tool for tool in request.tools}
        self._decisions = decisions_in(request)
        self._transcript = Transcript([decision.call for decision in self._decisions])
        event_types = scope.event_types & chosen_by(agent.stream_chunks)
        self._reporter = Reporter(event_types, scope.root_run_id)
        self._calls = Calls(
            services, name, scope, self._transcript, self._reporter, self._clients_tools
        )
        self._completion = self._new_completion(self._foreseen_request())
        self.estimate = self._completion.estimate
        self._is_asking = False
        self._turns: list[Done] = []
        self._summaries: list[JobSummary] = []
        self._warnings: list[RequestWarning] = []

    async def run(self, emit: Emit) -> AgentCompleted:
        self._reporter.starting(emit, self._name, **self._scope.origin)
        # A failure here gives no call a result, so that the client can send its approvals again.
        await self._calls.prepare(self._decisions, self._request.history)
        try:
            await self._calls.run_decided(self._delegate)
            return self._completed(await self._loop())
        except BaseException:
            self._calls.fail_unanswered(_UNFINISHED)
            raise

    def stopped(self) -> AgentCompleted:
        if self._is_asking:
            self._keep(self._completion.stopped())
        else:
            for call in self._transcript.unanswered:  # Stop came before the decided calls began
                self._transcript.add_result(call["id"], _UNFINISHED, failed=True)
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
        if self._allowance.usage:
            event["usage"] = self._allowance.usage
        if attempts := failed_attempts(self._scope.ledger):
            event["attempts"] = attempts
        if warnings := self._warnings_with(failure.get("warnings", [])):
            event["warnings"] = warnings
        return event

    def summary(self) -> JobSummary:
        trips = self._summaries or [self._completion.summary()]
        return trips[-1]._replace(
            agent=self._name,
            ledger=self._scope.ledger,
            first_token_seconds=trips[0].first_token_seconds,
        )

    async def _loop(self) -> FinishReason:
        max_trips = self._agent.max_trips
        for index in range(max_trips):
            if self._allowance.is_spent:
                return "length"
            done = await self._trip(index)
            if reason := await self._act(done, is_last=index == max_trips - 1):
                return reason
        trips = "1 trip" if max_trips == 1 else f"{max_trips} trips"
        raise GatewayError(Code.MAX_TRIPS, f"the agent had not finished after {trips} (max_trips)")

    async def _trip(self, index: int) -> Done:
        self._reporter.trip_started(index)
        done = await self._ask(self._request_for(index))
        self._reporter.trip_completed(done)
        self._keep(done)
        return done

    def _keep(self, done: Done) -> None:
        self._turns.append(done)
        self._transcript.add_turn(done["message"])
        self._warnings = self._warnings_with(done.get("warnings", []))

    def _warnings_with(self, more: list[RequestWarning]) -> list[RequestWarning]:
        return self._warnings + [warning for warning in more if warning not in self._warnings]

    def _foreseen_request(self) -> Request:
        """The first trip's, as far as it is known before any tool has run."""
        if not self._decisions:
            return self._request
        results = [
            ToolMessage.model_validate({"role": "tool", "callId": decision.call["id"]})
            for decision in self._decisions
        ]
        return self._request.model_copy(update={"messages": [*self._request.messages, *results]})

    def _request_for(self, index: int) -> Request:
        request = self._request
        own_tools = (tool.declaration for tool in self._calls.tools.values())
        # After an approval, a forced choice has already had its call.
        may_force = (index == 0 and not self._decisions) or request.tool_choice == "none"
        changes = {
            "messages": self._history(),
            "tools": [*own_tools, *self._clients_tools.values()],
            "tool_choice": request.tool_choice if may_force else None,
        }
        return request.model_copy(update=changes)

    def _history(self) -> list[Message]:
        return [*self._request.history, *self._transcript.as_history()]

    def _new_completion(self, request: Request) -> Completion:
        services, scope = self._services, self._scope
        conversation = conversation_of(scope.caller_id, self._request)
        targets = services.router.targets(self._agent.model, conversation)
        event_types, cap = self._reporter.event_types, self._allowance.left
        return Completion(request, targets, event_types, services.observer, scope.payer, cap)

    async def _ask(self, request: Request) -> Done:
        self._completion = completion = self._new_completion(request)
        self._is_asking = True
        done = None
        try:
            done = await completion.run(self._reporter.relay)
        finally:
            self._summaries.append(summary := completion.summary())
            self._scope.ledger.extend(summary.ledger)
            # A provider counts output only at the end, so a trip that broke off pays its limit.
            at_most = 0 if summary.first_token_seconds is None else completion.max_tokens or 0
            tokens = output_tokens(done) if done else at_most
            self._allowance.charge(completion.usage, completion.tokens_taken_back + tokens)
        self._is_asking = False
        return done

    async def _act(self, done: Done, *, is_last: bool) -> FinishReason | None:
        """Deal with a turn's calls. Gives the reason to end the run, if there is one."""
        reason, invalid_calls = done["finishReason"], done.get("invalidToolCalls", [])
        for invalid in invalid_calls:
            self._reporter.failed(invalid, invalid["reason"])
        if reason in _CUT_OFF:  # the calls that are whole may depend on one that was cut off
            self._calls.fail_unanswered(f"the tool was not run: the turn ended with {reason}")
            return reason
        reasoned = self._request.reasoning is not None or self._reporter.saw_reasoning
        for invalid in invalid_calls:
            self._transcript.add_invalid_call(invalid, reasoned=reasoned)
        if self._request.tool_choice == "none":  # not every server enforces it
            self._calls.fail_unanswered(
                "the tool was not run: this request allows none (toolChoice)"
            )
        waiting = await self._calls.need_approval(self._transcript.unanswered)
        calls = self._transcript.unanswered
        left_to_client = {call["id"] for call in waiting}
        left_to_client |= {call["id"] for call in calls if call["name"] in self._clients_tools}
        if left_to_client:  # its next request will use the results of the other calls
            others = [call for call in calls if call["id"] not in left_to_client]
            await self._calls.run(others, self._delegate)
            await self._calls.ask_approval(waiting, self._history())
            return "approval" if waiting else "tool_calls"
        if not ("toolCalls" in done["message"] or invalid_calls or reason == "pause"):
            return reason
        if self._allowance.is_spent:
            self._calls.fail_unanswered("the tool was not run: the run had used up its maxTokens")
            return "length"
        if is_last:
            self._calls.fail_unanswered("the tool was not run: no trip was left to use its result")
        else:
            await self._calls.run(calls, self._delegate)
        return None

    async def _delegate(self, call_id: str, share: int | None, agent: str, prompt: str) -> str:
        if not prompt.strip():
            raise ToolError("the prompt is blank; say what the agent should do")
        scope = self._scope._replace(
            event_types=self._reporter.event_types,
            allowance=OutputAllowance(share, self._allowance),
            root_run_id=self._reporter.root_run_id,
            origin={"parentRunId": self._reporter.run_id, "callId": call_id},
        )
        if scope.allowance.is_spent:
            raise ToolError("the agent was not run: too little of the run's maxTokens was left")
        try:
            counting = {"estimateUsage": True} if self._request.estimate_usage else {}
            request = Request.model_validate({"agent": agent, "prompt": prompt, **counting})
            request = self._services.agents[agent].applied_to(request)
            nested = Run(self._services, agent, request, scope)
            reason = (await nested.run(self._reporter.emit))["finishReason"]
        except GatewayError as error:
            raise ToolError(f"the agent failed with {error.code}: {error.message}") from error
        if reason != "stop":
            raise ToolError(f"the agent did not finish its answer: it ended with {reason}")
        return nested._transcript.answer

    def _completed(self, reason: FinishReason) -> AgentCompleted:
        event = AgentCompleted(
            type="agent.completed",
            runId=self._reporter.run_id,
            rootRunId=self._reporter.root_run_id,
            finishReason=reason,
            usage=self._allowance.usage,
            messages=self._transcript.messages(),
        )
        if attempts := failed_attempts(self._scope.ledger):
            event["attempts"] = attempts
        if self._warnings:
            event["warnings"] = self._warnings
        return cast(AgentCompleted, {**event, **artifacts_of(self._turns)})
