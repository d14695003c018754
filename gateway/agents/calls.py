"""The calls that a run's model makes. Each gets one result, or is left for the client to decide.

A tool starts only once the store knows that it is about to. So a successor can tell a call that
never started from one whose outcome is not known, and it repeats the second only if that is safe.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from gateway.agents.approvals import Approvals, decisions_in
from gateway.agents.reporters import Reporter
from gateway.agents.run_context import RunContext
from gateway.agents.tools.base import (
    AgentTool,
    Content,
    Invocation,
    Outcome,
    TimeLimit,
    ToolError,
    check_size,
    size_of,
    time_limit,
)
from gateway.model.errors import GatewayError
from gateway.model.events import ToolResult, WholeCall
from gateway.model.messages import Message
from gateway.model.request import Request
from gateway.model.validation import unknown
from gateway.util.offload import offload_if_large

_CALLS_AT_ONCE = 32
_FULL_RESULTS_A_TURN = 4
_NO_ROOM = "this turn's results are too large together (max_turn_result_bytes)"
_INTERRUPTED = Outcome(
    "the tool was interrupted, and its outcome is not known; it was not run again", failed=True
)

Delegate = Callable[[str, int | None, TimeLimit, str, str], Awaitable[str]]
"""Runs a nested agent, given the call's id, tokens and time limit, the agent and the prompt."""


class Calls:
    """Checks, runs and answers the calls of one run."""

    def __init__(self, context: RunContext, agent: str, request: Request, reporter: Reporter):
        services = context.services
        self.tools: dict[str, AgentTool] = {}
        self.client_tools = {tool.name: tool for tool in request.tools}
        self.decisions = {decision.call["id"]: decision for decision in decisions_in(request)}
        self._context = context
        self._state = context.state
        self._agent = services.agents[agent]
        self._request = request
        self._reporter = reporter
        self._approvals = Approvals(services.key_values, context.caller, agent, self._state.run_id)

    @property
    def has_unverified_decisions(self) -> bool:
        return bool(self.decisions) and not (self._state.calls or self._state.trips)

    async def prepare(self) -> None:
        """Find the tools, and verify every decision before any of them is acted on.

        A failure here gives no call a result, so that the client can send its decisions again.
        """
        decisions = self.decisions.values() if self.has_unverified_decisions else ()
        calls = [await self._approvals.verified_call(d, self._request.history) for d in decisions]
        self.tools = await self._context.services.tool_registry.tools(self._agent)
        if calls:
            self._context.checkpoint("decided", calls=calls)

    async def need_approval(self) -> list[WholeCall]:
        """List the turn's calls that must wait. One with wrong input fails here, unasked."""
        waiting = []
        for call in self._state.unanswered:
            tool = self.tools.get(call["name"])
            if tool and tool.needs_approval and call["id"] not in self._state.started:
                try:
                    await tool.check(call["input"])
                    waiting.append(call)
                except ToolError as error:
                    self._context.services.observer.tool_ended(call["name"], error.code)
                    self._answer(call, Outcome(str(error), failed=True))
        return waiting

    async def ask_approval(self, calls: list[WholeCall], history: Sequence[Message]) -> None:
        if not self._state.awaits_approval:  # a second record could reopen a decided call
            for call in calls:
                await self._approvals.ask(call, history, self._agent.approval_seconds)
            self._context.checkpoint("waiting")
        for call in calls:  # only now, since a client may answer the moment that it is asked
            self._reporter.needs_approval(call)

    async def run(self, calls: list[WholeCall], delegate: Delegate) -> None:
        share = self._share_of_tokens(calls)
        slots = asyncio.Semaphore(_CALLS_AT_ONCE)
        room = self._room_for_results()

        async def run_one(call: WholeCall) -> None:
            nonlocal room
            async with slots, self._step_for(call):
                if room < 0:
                    outcome = self._not_run(call, _NO_ROOM)
                else:
                    outcome = await self._outcome(call, partial(delegate, call["id"], share))
                if not outcome.failed and (room := room - size_of(outcome.content)) < 0:
                    outcome = Outcome(f"the tool ran, but {_NO_ROOM}", failed=True)
                self._answer(call, outcome)

        try:
            async with asyncio.TaskGroup() as group:
                for call in calls:
                    group.create_task(run_one(call))
        except* GatewayError as failures:  # a filter failed, which ends the run
            raise failures.exceptions[0] from None

    def skip_unanswered(self, reason: str) -> None:
        """Fail the turn's remaining calls without running them."""
        for call in self._state.unanswered:
            self._answer(call, self._not_run(call, reason))

    def close(self) -> None:
        """Fail the calls that have no result when the run ends."""
        for call in self._state.unanswered:
            self._record(call, self._state.result_at_end(call))

    @asynccontextmanager
    async def _step_for(self, call: WholeCall) -> AsyncIterator[None]:
        """Wait until a call may start. A nested run then opens steps of its own."""
        async with AsyncExitStack() as step:
            await step.enter_async_context(self._context.step(needs_reader=True))
            if self._is_to_agent(call):
                await step.aclose()
            yield

    def _is_to_agent(self, call: WholeCall) -> bool:
        tool = self.tools.get(call["name"])
        return bool(tool and tool.settings.agent)

    def _share_of_tokens(self, calls: list[WholeCall]) -> int | None:
        """Divide what is left between the nested runs, and this one, which uses their answers."""
        left = self._context.tokens_left
        return None if left is None else left // (sum(map(self._is_to_agent, calls)) + 1)

    def _room_for_results(self) -> int:
        largest = max((tool.settings.max_result_bytes for tool in self.tools.values()), default=0)
        results = self._state.results.values()
        used = sum(size_of(result["content"]) for result in results if not result.get("isError"))
        return (self._agent.max_turn_result_bytes or _FULL_RESULTS_A_TURN * largest) - used

    def _not_run(self, call: WholeCall, reason: str) -> Outcome:
        if call["id"] in self._state.started:
            return _INTERRUPTED
        return Outcome(f"the tool was not run: {reason}", failed=True)

    async def _outcome(self, call: WholeCall, delegate: Callable[..., Awaitable[str]]) -> Outcome:
        tool = self.tools.get(call["name"])
        perform = partial(self._perform, call, tool, delegate)
        if not self._state.trips and (decision := self.decisions.get(call["id"])):
            seconds = tool.settings.timeout_seconds if tool else 0
            return await self._approvals.settle(decision, self._request.history, perform, seconds)
        return await perform()

    async def _perform(
        self, call: WholeCall, tool: AgentTool | None, delegate: Callable[..., Awaitable[str]]
    ) -> Outcome:
        self._reporter.calling(call)
        # A nested run goes on from its own checkpoints.
        may_repeat = tool and (tool.is_idempotent or call["id"] in self._state.nested)
        if call["id"] in self._state.started and not may_repeat:
            return _INTERRUPTED
        if tool is None:
            known = [*self.tools, *self.client_tools]
            return Outcome(unknown("tool", call["name"], known), failed=True)
        observer = self._context.services.observer
        with observer.tool_running(call["name"], call["id"]):
            try:
                await tool.check(call["input"])
                output = await self._invoke(call, tool, delegate)
            except ToolError as error:
                observer.tool_ended(call["name"], error.code)
                return Outcome(await self._redacted(str(error)), failed=True)
            observer.tool_ended(call["name"])
            return Outcome(await self._redacted(output))

    async def _redacted(self, content: Content) -> Content:
        """Apply the output filters to a result, before the client or any store can have it."""
        if not (redactor := self._context.filters.output):
            return content
        redact: Callable[[], Content] = partial(redactor.blocks, content)
        return await offload_if_large(size_of(content), redact)

    async def _invoke(
        self, call: WholeCall, tool: AgentTool, delegate: Callable[..., Awaitable[str]]
    ) -> Content:
        context, caller = self._context, self._context.caller
        if not tool.settings.agent:  # a nested run's first checkpoint says that it has started
            context.checkpoint("call", callId=call["id"])
        if not (tool.settings.agent or tool.is_idempotent):
            try:
                await context.host.flush()
            except GatewayError:
                reason = "the tool was not run: the gateway cannot reach its store"
                raise ToolError(reason, "store_unreachable") from None
        subject = caller.grant.subject if caller.grant else caller.subject
        async with time_limit(tool.settings.timeout_seconds) as limit:
            invocation = Invocation(
                call["id"], call["input"], self._state.run_id, subject, partial(delegate, limit)
            )
            output = await tool.perform(invocation)
        check_size(size_of(output), tool.settings)
        return output

    def _answer(self, call: WholeCall, outcome: Outcome) -> None:
        result = ToolResult(role="tool", callId=call["id"], content=outcome.content)
        if outcome.failed:
            result["isError"] = True
        self._record(call, result)

    def _record(self, call: WholeCall, result: ToolResult) -> None:
        self._context.checkpoint("result", result=result)
        self._reporter.answered(call, result)
