"""The tool loop: ask the model, run the tools that it calls, and ask again.

Each trip is an ordinary `Completion`. Its retries and fallback are over before any tool starts, and
a reconnect only reads the log. A nested run is this same loop, awaited as a tool, so cancelling the
root cancels everything.

The loop has no position of its own. It looks at its `RunState` and does what is still to be done,
so a successor that has restored the state goes on by running the same code.
"""

from collections.abc import Mapping
from functools import partial
from typing import cast

from pydantic import TypeAdapter

from gateway.agents.calls import Calls
from gateway.agents.reporters import ModelReporter, Reporter
from gateway.agents.requests import with_context, with_tools
from gateway.agents.run_context import AgentServices, RunContext, TripHost
from gateway.agents.tools.base import TimeLimit, ToolError
from gateway.auth.callers import Caller
from gateway.billing.account import BillingContext
from gateway.config.filters import filters_named
from gateway.model.agent_run_state import RunState, error_result, trip_cost
from gateway.model.errors import Code, GatewayError, refused
from gateway.model.event_kinds import EventTypes, chosen_by
from gateway.model.events import AgentCompleted, AgentError, Done, Emit, FinishReason, WholeCall
from gateway.model.filters import NO_FILTERS, CachingRedactor, Filters
from gateway.model.job import Host, JobSummary, Recovery
from gateway.model.messages import Message
from gateway.model.request import Request, portable_name
from gateway.model.rewriting import rewrite_text
from gateway.model.validation import unknown
from gateway.providers.block_rules import blocks_hold_calls
from gateway.upstream.completion import Completion
from gateway.upstream.load_balancing import conversation_of
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject
from gateway.util.offload import offload_if_large

_CUT_OFF = ("length", "content_filter")
_QUOTED_LENGTH = 500
_MESSAGES = TypeAdapter(list[Message], config={"defer_build": True})


def start_run(
    services: AgentServices,
    request: Request,
    caller: Caller,
    billing: BillingContext,
    event_types: EventTypes,
    *,
    host: Host | None = None,
    recovery: Recovery | None = None,
    as_model: bool = False,
    filters: Filters = NO_FILTERS,
) -> "Run":
    """Make the job for a request to an agent. With `as_model`, it emits a plain stream's events."""
    name, grant = request.agent or "", caller.grant
    if name not in services.agents:
        raise refused(Code.NOT_FOUND, "agent", unknown("agent", name, services.agents))
    state = (recovery and RunState.restored(recovery.checkpoints)) or RunState()
    context = RunContext(
        services,
        caller,
        billing,
        host or Host(),
        user_context=grant.context if grant else request.context,
        state=state,
        recovery_cause=recovery.cause if recovery else None,
        max_tokens=grant.max_tokens if grant else None,
        filters=filters,
    )
    event_types &= chosen_by(services.agents[name].stream_chunks)
    logged = recovery.events if recovery else ()
    reporter = (ModelReporter if as_model else Reporter)(state, event_types, logged)
    return Run(context, name, request, reporter)


class Run:
    """One run of an agent: a stream's job, or the answer to a call in another run."""

    def __init__(self, context: RunContext, name: str, request: Request, reporter: Reporter):
        """Refuses a request that does not suit the agent, or that no target can honour."""
        self._context = context
        self._state = context.state
        self._name = name
        self._agent = context.services.agents[name]
        own_tools = context.services.tool_registry.names(self._agent)
        self._request = with_tools(with_context(request, context.user_context), own_tools)
        self._reporter = reporter
        self._calls = Calls(context, name, request, reporter)
        self._summaries: list[JobSummary] = []
        self._filters = context.filters._replace(input=CachingRedactor(context.filters.input.rules))
        self._completion = self._new_completion(self._foreseen_request())
        # A trip that was under way reports its own recovery.
        self._unreported_cause = None if self._state.is_asking else context.recovery_cause
        self.estimate = self._completion.estimate

    async def run(self, emit: Emit, origin: Mapping[str, str] = {}) -> AgentCompleted:
        """`origin` names the run and the call that a nested run answers."""
        self._context.checkpoint("run", **origin)
        self._reporter.starting(emit, self._name, origin)
        self._report_latest_turn()
        if self._unreported_cause and not self._state.nested:
            self._context.services.observer.recovery_ended(self._unreported_cause, "continued")
        try:
            await self._calls.prepare()
            return self._completed(await self._loop())
        except BaseException:
            self._calls.close()
            raise

    def stopped(self) -> AgentCompleted:
        if self._state.is_asking:
            self._state.apply({"type": "trip", "done": self._completion.stopped()})
        elif self._calls.has_unverified_decisions:
            self._state.apply({"type": "decided", "calls": self._decided_calls()})
        return {**self._completed("cancelled"), "messages": self._state.messages(closed=True)}

    def failed(self, error: GatewayError) -> AgentError:
        state = self._state
        failure = self._completion.failed(error) if state.is_asking else error.failure()
        event = {**failure, **self._ending("agent.error"), "messages": state.messages(closed=True)}
        if warnings := state.warnings(failure.get("warnings", ())):
            event["warnings"] = warnings
        return cast(AgentError, event)

    def summary(self) -> JobSummary:
        trips = self._summaries or [self._completion.summary()]
        return trips[-1]._replace(
            agent=self._name,
            ledger=self._state.ledger,
            first_token_seconds=trips[0].first_token_seconds,
        )

    async def _loop(self) -> FinishReason:
        trips, max_trips = self._state.trips, self._agent.max_trips
        if not trips:  # the calls that the request has decided
            await self._calls.run(self._state.unanswered, self._delegate)
        while not (trips and (reason := await self._act(trips[-1]))):
            if len(trips) >= max_trips:
                count = "1 trip" if max_trips == 1 else f"{max_trips} trips"
                message = f"the agent had not finished after {count} (max_trips)"
                raise GatewayError(Code.MAX_TRIPS, message)
            if self._context.is_out_of_tokens:
                return "length"
            async with self._context.step():
                await self._trip()
        return reason

    # Asking the model.

    async def _trip(self) -> None:
        reporter, request = self._reporter, self._next_request()
        if redactor := self._filters.input:
            # This fills the redactor's cache, so that the completion scans nothing on the loop.
            size = len(_MESSAGES.dump_json(request.messages))
            await offload_if_large(size, partial(rewrite_text, request, redactor.text))
        self._completion = self._new_completion(request)
        self._context.checkpoint("asking")
        reporter.trip_started(len(self._state.trips))
        if self._unreported_cause:  # not earlier, since the event withdraws calls that are open
            reporter.recovered(self._unreported_cause)
        self._unreported_cause = reporter.unfinished_trip = None
        try:
            done = await self._completion.run(reporter.trip_emitted)
        except BaseException:
            self._context.checkpoint("failure", cost=self._close_trip(None))
            raise
        cost = self._close_trip(done)
        reasoned = self._request.reasoning is not None or reporter.saw_reasoning
        turn = _with_invalid_calls(done, reasoned=reasoned)
        self._context.checkpoint("trip", **turn, cost=cost, loggedEvents=reporter.count)
        reporter.trip_completed(done)

    def _close_trip(self, done: Done | None) -> JsonObject:
        """Keep the summary of a trip that has finished or broken off, and give its cost."""
        completion = self._completion
        self._summaries.append(summary := completion.summary())
        if done:
            tokens = _output_tokens(done)
        else:  # a provider counts output only at the end, so this trip pays its whole limit
            tokens = 0 if summary.first_token_seconds is None else completion.max_tokens or 0
        ledger = completion.lost + summary.ledger
        return trip_cost(completion.usage, completion.tokens_taken_back + tokens, ledger)

    def _new_completion(self, request: Request) -> Completion:
        context, services = self._context, self._context.services
        conversation = conversation_of(context.caller.id, self._request)
        targets = services.router.targets(self._agent.model, conversation)
        left = context.tokens_left  # a restored run is built even if it has none left
        cap = None if left is None else max(left, 1)
        recovery = None
        if context.recovery_cause and (events := self._reporter.unfinished_trip) is not None:
            recovery = Recovery(context.recovery_cause, events, self._state.attempts)
        return Completion(
            request,
            targets,
            self._reporter.event_types,
            services.observer,
            context.billing,
            cap,
            filters=self._filters,
            host=TripHost(context),
            recovery=recovery,
        )

    def _foreseen_request(self) -> Request:
        """Make the next trip's request, as far as that is known before any more tools have run."""
        added = self._state.messages(closed=True)
        if self._calls.has_unverified_decisions:
            added += map(self._state.result_at_end, self._decided_calls())
        if not added:
            return self._request
        messages = [*self._request.history, *_MESSAGES.validate_python(added)]
        return self._request.model_copy(update={"messages": messages})

    def _next_request(self) -> Request:
        request, calls = self._request, self._calls
        own_tools = (tool.declaration for tool in calls.tools.values())
        # After an approval, a forced choice has already had its call.
        may_force = not (self._state.trips or calls.decisions) or request.tool_choice == "none"
        changes = {
            "messages": self._history(),
            "tools": [*own_tools, *calls.client_tools.values()],
            "tool_choice": request.tool_choice if may_force else None,
        }
        return request.model_copy(update=changes)

    def _history(self) -> list[Message]:
        return [*self._request.history, *_MESSAGES.validate_python(self._state.messages())]

    def _decided_calls(self) -> list[WholeCall]:
        return [decision.call for decision in self._calls.decisions.values()]

    # Acting on its turn.

    async def _act(self, done: Done) -> FinishReason | None:
        """Deal with the turn's unanswered calls. Give the reason to end the run, if any."""
        calls, state, reason = self._calls, self._state, done["finishReason"]
        if reason in _CUT_OFF:  # the calls that are whole may depend on one that was cut off
            calls.skip_unanswered(f"the turn ended with {reason}")
            return reason
        if self._request.tool_choice == "none":  # not every server enforces it
            calls.skip_unanswered("this request allows none (toolChoice)")
        waiting = await calls.need_approval()
        for_client = [call for call in state.unanswered if call["name"] in calls.client_tools]
        if left_open := {call["id"] for call in (*waiting, *for_client)}:
            # The client's next request will use the results of the other calls.
            others = [call for call in state.unanswered if call["id"] not in left_open]
            await calls.run(others, self._delegate)
            if waiting:
                await calls.ask_approval(waiting, self._history())
                return "approval"
            self._reporter.calls_left_to_client(for_client)
            return "tool_calls"
        if not (state.calls or "invalidToolCalls" in done or reason == "pause"):
            return reason
        if self._context.is_out_of_tokens:
            calls.skip_unanswered("the run had used up its maxTokens")
            return "length"
        if len(state.trips) >= self._agent.max_trips:
            calls.skip_unanswered("no trip was left to use its result")
        else:
            await calls.run(state.unanswered, self._delegate)
        return None

    async def _delegate(
        self, call_id: str, share: int | None, limit: TimeLimit, agent: str, prompt: str
    ) -> str:
        """Answer a call with a nested run, or with the one that had begun before a takeover."""
        if not prompt.strip():
            raise ToolError("the prompt is blank; say what the agent should do")
        restored = self._state.nested.get(call_id)
        state = restored or RunState(parent=self._state)
        context = self._context._replace(
            state=state,
            recovery_cause=self._context.recovery_cause if restored else None,
            max_tokens=None if share is None else state.output_tokens + share,
            time_limits=(*self._context.time_limits, limit),
        )
        if context.is_out_of_tokens and not restored:
            raise ToolError("the agent was not run: too little of the run's maxTokens was left")
        settings = context.services.agents[agent]
        own_filters = filters_named(settings.filters, context.services.filters)
        context = context._replace(filters=context.filters.plus(own_filters))
        reporter = self._reporter.nested(
            state, chosen_by(settings.stream_chunks), restored=bool(restored)
        )
        inherited = {
            "estimateUsage": self._request.estimate_usage,
            "recover": self._request.recover,
        }
        fields = {"agent": agent, "prompt": prompt} | {k: v for k, v in inherited.items() if v}
        try:
            nested = Run(
                context, agent, settings.applied_to(Request.model_validate(fields)), reporter
            )
            origin = {"parentRunId": self._state.run_id, "callId": call_id}
            ending = await nested.run(self._reporter.emit, origin)
        except GatewayError as error:
            raise ToolError(f"the agent failed with {error.code}: {error.message}") from error
        if invalid := ending.get("invalidObject"):
            raise ToolError(f"the agent's answer does not fit its schema: {invalid['reason']}")
        if (reason := ending["finishReason"]) != "stop":
            raise ToolError(f"the agent did not finish its answer: it ended with {reason}")
        return state.answer

    # Reporting.

    def _report_latest_turn(self) -> None:
        """After a takeover, emit the events that were lost between a checkpoint and the log."""
        state = self._state
        if state.trips:
            self._reporter.trip_completed(state.trips[-1])
        for call in state.calls:
            if result := state.results.get(call["id"]):
                self._reporter.answered(call, result)

    def _completed(self, reason: FinishReason) -> AgentCompleted:
        state = self._state
        event = self._ending("agent.completed") | {
            "finishReason": reason,
            "usage": state.usage,
            "messages": state.messages(),
            **state.artifacts(),
        }
        if warnings := state.warnings():
            event["warnings"] = warnings
        if state.trips and (last := state.trips[-1])["finishReason"] == reason:
            event |= {
                key: value for key, value in last.items() if key in ("object", "invalidObject")
            }
        return cast(AgentCompleted, event)

    def _ending(self, kind: str) -> JsonObject:
        state = self._state
        return {
            "type": kind,
            "runId": state.run_id,
            "rootRunId": state.root_run_id,
        } | state.totals()


def _output_tokens(done: Done) -> int:
    """Give the provider's count, or else the size of what it wrote: no token is under a byte."""
    if (usage := done["usage"]) and usage["output"]:
        return usage["output"]
    return len(jsonio.dumps([done["message"], done.get("invalidToolCalls")]))


def _with_invalid_calls(done: Done, *, reasoned: bool) -> JsonObject:
    """Make the fields of a trip's checkpoint, so that the model hears of its invalid calls.

    Its turn holds only valid calls, and providers reject a result that answers no call. So an
    invalid call is put back into the turn, with an empty input. A signed turn cannot be changed, so
    there the model is told in a user's message instead. A turn that `reasoned` may have lost its
    signature together with its only call.
    """
    turn, results, notices = done["message"].copy(), [], []
    is_signed = blocks_hold_calls(turn["blocks"]["origin"]) if "blocks" in turn else reasoned
    for call in () if done["finishReason"] in _CUT_OFF else done.get("invalidToolCalls", ()):
        error = f"{call['reason']}. The arguments were: {call['arguments'][:_QUOTED_LENGTH]}"
        name = portable_name(call["name"]) or "unnamed"
        if is_signed:
            notices.append(f"Error: your call of the tool {name} was not run: {error}")
        else:
            turn["toolCalls"] = [
                *turn.get("toolCalls", ()),
                WholeCall(id=call["id"], name=name, input={}),
            ]
            results.append(error_result(call["id"], error))
    return {"done": {**done, "message": turn}, "results": results, "notices": notices}
