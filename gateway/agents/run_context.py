"""What a run is given, besides its request."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from typing import NamedTuple

from gateway.agents.tools.base import TimeLimit
from gateway.agents.tools.registry import ToolRegistry
from gateway.auth.callers import Caller
from gateway.billing.account import BillingContext
from gateway.config.agents import AgentSettings
from gateway.config.filters import FilterSettings
from gateway.model.agent_run_state import RunState
from gateway.model.events import RecoveryCause
from gateway.model.filters import NO_FILTERS, Filters
from gateway.model.job import Host
from gateway.storage.key_value import KeyValueStore
from gateway.telemetry.observer import Observer
from gateway.upstream.completion import SMALLEST_ANSWER
from gateway.upstream.routing import Router
from gateway.util.jsonio import JsonObject


class AgentServices(NamedTuple):
    """What all runs share."""

    agents: dict[str, AgentSettings]
    tool_registry: ToolRegistry
    router: Router
    observer: Observer
    key_values: KeyValueStore
    filters: Mapping[str, FilterSettings] = {}


class RunContext(NamedTuple):
    """One run's state and surroundings. A nested run's differs only from `state` on."""

    services: AgentServices
    caller: Caller
    billing: BillingContext
    host: Host
    user_context: str | None
    """What the application says about its user, for the system prompt of every run."""
    state: RunState
    recovery_cause: RecoveryCause | None
    """Why the run has come to this process, if it began in another."""
    max_tokens: int | None
    """The limit on the output of all its trips and nested runs together."""
    time_limits: tuple[TimeLimit, ...] = ()
    """Those of the calls that it is nested in."""
    filters: Filters = NO_FILTERS
    """Its own, and those of the key and of the runs that it is nested in."""

    @property
    def tokens_left(self) -> int | None:
        return None if self.max_tokens is None else self.max_tokens - self.state.output_tokens

    @property
    def is_out_of_tokens(self) -> bool:
        """A token's own tiny `maxTokens` still gets its first trip. A tiny remainder gets none."""
        is_remainder = bool(self.state.parent or self.state.output_tokens)
        return is_remainder and self.tokens_left is not None and self.tokens_left < SMALLEST_ANSWER

    def checkpoint(self, kind: str, **fields: object) -> None:
        """Change the run's state, and have the change stored."""
        checkpoint = {"type": kind, "runId": self.state.run_id, **fields}
        self.state.apply(checkpoint)
        self.host.checkpoint(checkpoint)

    @asynccontextmanager
    async def step(self, *, needs_reader: bool = False) -> AsyncIterator[None]:
        """Open one of the host's steps. The wait for it counts against no time limit."""
        async with AsyncExitStack() as step:
            with ExitStack() as pauses:
                for limit in self.time_limits:
                    pauses.enter_context(limit.paused())
                await step.enter_async_context(self.host.step(needs_reader=needs_reader))
            yield


class TripHost(Host):
    """Keeps a completion's checkpoints with those of its run, apart from other trips'."""

    def __init__(self, context: RunContext) -> None:
        self._context = context

    def checkpoint(self, entry: JsonObject) -> None:
        self._context.checkpoint("attempt", entry=entry)
