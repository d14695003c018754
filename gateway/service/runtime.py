"""The runtime, which is everything that is built from one configuration, and its reload.

A request takes the current runtime once, and its generation keeps that one until it ends. What must
outlast a configuration, such as the streams and the metrics, is in the `Service`.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

from gateway.agents.run_context import AgentServices
from gateway.agents.tools.registry import ToolRegistry
from gateway.auth.block_signing import BlockSigner
from gateway.auth.callers import Authenticator
from gateway.billing.price_list import Prices, load_library
from gateway.config.schema import Config
from gateway.service.end_hooks import Hooks
from gateway.storage.key_value import KeyValueStore
from gateway.telemetry.observer import Observer
from gateway.upstream.routing import Router


class Runtime:
    """One configuration, with its authenticator, router, prices, agents and tools."""

    def __init__(
        self, config: Config, observer: Observer, key_values: KeyValueStore, hooks: Hooks
    ) -> None:
        self.config = config
        self.hooks = hooks
        self.authenticator = Authenticator(config)
        secret = config.auth.token_secret
        self.signer = BlockSigner(secret.value if secret else None)
        self.router = Router(config.providers, config.models, config.limits, self.signer)
        adapters = {name: provider.adapter for name, provider in self.router.providers.items()}
        self.prices = Prices(config.prices or {}, adapters) if config.counts_cost else None
        self._tool_registry = ToolRegistry(config.agents, config.tools)
        self.agents = {
            name: agent.over(alias) if (alias := config.alias(agent.model)) else agent
            for name, agent in config.agents.items()
        }
        self.agent_services = AgentServices(
            self.agents, self._tool_registry, self.router, observer, key_values, config.filters
        )

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        """Hold the connections to providers and tools, and run the hooks."""
        if self.prices:
            await load_library()
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.router.aclose)
            stack.push_async_callback(self._tool_registry.aclose)
            self._tool_registry.start()
            await stack.enter_async_context(self.hooks.running())
            yield


class RuntimeReloader:
    """Holds the current runtime, and keeps earlier ones connected while streams run on them."""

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

    @contextmanager
    def using_current(self) -> Iterator[Runtime]:
        """Give the current runtime, which stays connected until the block ends."""
        self._holders[runtime := self.current] += 1
        try:
            yield runtime
        finally:
            self._holders[runtime] -= 1
            self._close_if_unused(runtime)

    async def _connect(self, runtime: Runtime) -> None:
        self._connections[runtime] = stack = AsyncExitStack()
        await stack.enter_async_context(runtime.connected())

    def _close_if_unused(self, runtime: Runtime) -> None:
        if runtime is not self.current and not self._holders[runtime]:
            del self._holders[runtime]
            self._close(runtime)

    def _close(self, runtime: Runtime) -> None:
        if stack := self._connections.pop(runtime, None):
            self._closing.add(task := asyncio.create_task(stack.aclose()))
            task.add_done_callback(self._closing.discard)
