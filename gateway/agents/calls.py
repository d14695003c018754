"""The calls that a run's model makes. Each gets one result, or is left for the client to decide."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial

from gateway.agents.approvals import Approvals, Decision, Ticket
from gateway.agents.event_reporter import Reporter
from gateway.agents.run_context import AgentServices, RunContext
from gateway.agents.tools.base import AgentTool, Invocation, Outcome, ToolError, size_of
from gateway.agents.transcript import Transcript
from gateway.model.events import WholeCall
from gateway.model.messages import Message
from gateway.model.validation import unknown

_CALLS_AT_ONCE = 32
_FULL_RESULTS_A_TURN = 4
_NO_ROOM = "this turn's results are too large together (max_turn_result_bytes)"

Delegate = Callable[[str, int | None, str, str], Awaitable[str]]
"""Runs a nested agent. It takes the call's id, its share of tokens, the agent and the prompt."""


class Calls:
    def __init__(
        self,
        services: AgentServices,
        agent: str,
        scope: RunContext,
        transcript: Transcript,
        reporter: Reporter,
        clients_tools: Iterable[str],
    ) -> None:
        self.tools: dict[str, AgentTool] = {}
        self._services = services
        self._agent = services.agents[agent]
        self._scope = scope
        self._transcript = transcript
        self._reporter = reporter
        self._clients_tools = clients_tools
        self._approvals = Approvals(services.key_values, scope.caller_id, agent)
        self._tickets: dict[str, Ticket] = {}

    async def prepare(self, decisions: list[Decision], history: Sequence[Message]) -> None:
        """Finds the tools, and checks every decision before any of them is acted on."""
        for decision in decisions:
            self._tickets[decision.call["id"]] = await self._approvals.ticket(decision, history)
        self.tools = await self._services.tool_registry.tools(self._agent)

    async def need_approval(self, calls: list[WholeCall]) -> list[WholeCall]:
        """Nobody is asked about a call whose input does not fit: it fails here."""
        waiting = []
        for call in calls:
            if (tool := self.tools.get(call["name"])) and tool.needs_approval:
                try:
                    await tool.check(call["input"])
                    waiting.append(call)
                except ToolError as error:
                    self._services.observer.tool_ended(call["name"], error.code)
                    self._answer(call, Outcome(str(error), failed=True))
        return waiting

    async def ask_approval(self, calls: list[WholeCall], history: Sequence[Message]) -> None:
        for call in calls:
            await self._approvals.ask(call, history, self._agent.approval_seconds)
        for call in calls:  # only now: a client may answer the moment that it is asked
            self._reporter.needs_approval(call)

    async def run_decided(self, delegate: Delegate) -> None:
        await self.run([ticket.call for ticket in self._tickets.values()], delegate)
        self._tickets.clear()

    async def run(self, calls: list[WholeCall], delegate: Delegate) -> None:
        tools = filter(None, (self.tools.get(call["name"]) for call in calls))
        share = self._scope.allowance.share(sum(tool.settings.agent is not None for tool in tools))
        slots = asyncio.Semaphore(_CALLS_AT_ONCE)

        largest = max((tool.settings.max_result_bytes for tool in self.tools.values()), default=0)
        room = self._agent.max_turn_result_bytes or _FULL_RESULTS_A_TURN * largest

        async def run_one(call: WholeCall) -> None:
            nonlocal room
            async with slots:
                if room < 0:
                    outcome = Outcome(f"the tool was not run: {_NO_ROOM}", failed=True)
                else:
                    outcome = await self._outcome(call, partial(delegate, call["id"], share))
                if not outcome.failed and (room := room - size_of(outcome.content)) < 0:
                    outcome = Outcome(f"the tool ran, but {_NO_ROOM}", failed=True)
                self._answer(call, outcome)

        async with asyncio.TaskGroup() as group:
            for call in calls:
                group.create_task(run_one(call))

    def fail_unanswered(self, error: str) -> None:
        for call in self._transcript.unanswered:
            self._answer(call, Outcome(error, failed=True))

    async def _outcome(
        self, call: WholeCall, delegate: Callable[[str, str], Awaitable[str]]
    ) -> Outcome:
        perform = partial(self._perform, call, delegate)
        if ticket := self._tickets.get(call["id"]):
            tool = self.tools.get(call["name"])
            return await ticket.redeem(perform, tool.settings.timeout_seconds if tool else 0)
        return await perform()

    async def _perform(
        self, call: WholeCall, delegate: Callable[[str, str], Awaitable[str]]
    ) -> Outcome:
        self._reporter.calling(call)
        if (tool := self.tools.get(call["name"])) is None:
            known = [*self.tools, *self._clients_tools]
            return Outcome(unknown("tool", call["name"], known), failed=True)
        run_id, subject = self._reporter.run_id, self._scope.subject
        invocation = Invocation(call["id"], call["input"], run_id, subject, delegate)
        observer = self._services.observer
        with observer.tool_running(call["name"], call["id"]):
            try:
                output = await tool.call(invocation)
            except ToolError as error:
                observer.tool_ended(call["name"], error.code)
                return Outcome(str(error), failed=True)
            observer.tool_ended(call["name"])
            return Outcome(output)

    def _answer(self, call: WholeCall, outcome: Outcome) -> None:
        self._transcript.add_result(call["id"], outcome.content, failed=outcome.failed)
        report = self._reporter.failed if outcome.failed else self._reporter.called
        report(call, outcome.text)
