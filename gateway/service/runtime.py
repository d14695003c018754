"""The runtime, which is everything that is built from one configuration, and its reload.

A request takes the current runtime once, and its generation keeps that one until it ends. What must
outlast a configuration, such as the streams and the metrics, is in the `Service`.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from gateway.agents.requests import check_tool_choice, refuse_what_an_agent_owns
from gateway.agents.run import Run
from gateway.agents.run_context import AgentServices, OutputAllowance, RunContext
from gateway.agents.tools.registry import ToolRegistry
from gateway.auth.block_signing import BlockSigner, restrict_blocks
from gateway.auth.callers import Authenticator, Caller
from gateway.billing.account import BillingAccount, Payer
from gateway.billing.budgets import CostEstimate
from gateway.billing.price_list import Prices, load_library
from gateway.config.presets import Preset
from gateway.config.schema import Config
from gateway.model.event_kinds import EventTypes, chosen_by
from gateway.model.job import Job
from gateway.model.request import Request
from gateway.storage.key_value import KeyValueStore
from gateway.telemetry.observer import Observer
from gateway.upstream.completion import Completion
from gateway.upstream.load_balancing import conversation_of
from gateway.upstream.routing import Router


class Runtime:
    def __init__(self, config: Config, observer: Observer, key_values: KeyValueStore) -> None:
        self.config = config
        self.authenticator = Authenticator(config)
        secret = config.auth.token_secret
        self._signer = BlockSigner(secret.value if secret else None)
        self.router = Router(config.providers, config.models, config.limits, self._signer)
        adapters = {name: provider.adapter for name, provider in self.router.providers.items()}
        self.prices = Prices(config.prices or {}, adapters) if config.counts_cost else None
        self._observer = observer
        self._tool_registry = ToolRegistry(config.agents, config.tools)
        self._agents = {
            name: agent.over(alias) if (alias := config.models.get(agent.model)) else agent
            for name, agent in config.agents.items()
        }
        self._services = AgentServices(
            self._agents, self._tool_registry, self.router, observer, key_values
        )

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        """Holds the connections to providers and tools."""
        if self.prices:
            await load_library()
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.router.aclose)
            stack.push_async_callback(self._tool_registry.aclose)
            self._tool_registry.start()
            yield

    def with_options(self, caller: Caller, request: Request) -> Request:
        """The request as its alias or agent would have it."""
        if caller.grant:
            request = restrict_blocks(request, self._signer)
        preset: Preset | None
        if request.model is None:
            refuse_what_an_agent_owns(request)
            preset = self._agents.get(request.agent or "")
        else:
            preset = self.config.models.get(request.model)
        if preset is None:
            return request
        if caller.grant:
            preset.check_locks(request)
        return preset.applied_to(request)

    def job(
        self,
        caller: Caller,
        account: BillingAccount | None,
        request: Request,
        event_types: EventTypes,
    ) -> tuple[Job, CostEstimate | None]:
        """With what to reserve for its first attempt, if it is under a budget."""
        grant = caller.grant
        payer = Payer(account, is_page=grant is not None)
        cap, subject = (grant.max_tokens, grant.subject) if grant else (None, caller.subject)
        if request.model is None:  # an agent spreads a token's `maxTokens` over its trips
            context = grant.context if grant else request.context
            scope = RunContext(
                event_types, OutputAllowance(cap), [], caller.id, subject, context, payer
            )
            run = Run(self._services, request.agent or "", request, scope)
            return run, run.estimate
        if alias := self.config.models.get(request.model):
            event_types &= chosen_by(alias.stream_chunks)
            check_tool_choice(request)  # the alias may force a tool that this request lacks
        targets = self.router.targets(request.model, conversation_of(caller.id, request))
        completion = Completion(request, targets, event_types, self._observer, payer, cap)
        return completion, completion.estimate


class RuntimeReloader:
    def __init__(self, first: Runtime) -> None:
        self.current = first
        self._connections: dict[Runtime, AsyncExitStack] = {}
        self._holders: Counter[Runtime] = Counter()
        self._closing: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        await self._connect(self.current)
        try:
            yield
        finally:
            for runtime in list(self._connections):
                self._close(runtime)
            await asyncio.gather(*self._closing)

    async def replace(self, new: Runtime) -> None:
        await self._connect(new)
        old, self.current = self.current, new
        self._close_if_unused(old)

    def hold(self) -> tuple[Runtime, Callable[[], None]]:
        """The current one, which stays connected until the function has been called."""
        self._holders[self.current] += 1
        return self.current, partial(self._release, self.current)

    async def _connect(self, runtime: Runtime) -> None:
        self._connections[runtime] = stack = AsyncExitStack()
        await stack.enter_async_context(runtime.connected())

    def _release(self, runtime: Runtime) -> None:
        self._holders[runtime] -= 1
        self._close_if_unused(runtime)

    def _close_if_unused(self, runtime: Runtime) -> None:
        if runtime is not self.current and not self._holders[runtime]:
            del self._holders[runtime]
            self._close(runtime)

    def _close(self, runtime: Runtime) -> None:
        if stack := self._connections.pop(runtime, None):
            self._closing.add(task := asyncio.create_task(stack.aclose()))
            task.add_done_callback(self._closing.discard)
