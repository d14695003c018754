"""One configuration, with everything that is built from it.

A request takes the service's snapshot once, and its generation keeps to that one until it ends.
What must outlast a configuration, such as the streams and the metrics, is in the `Service`.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from gateway.access.blocks import for_token
from gateway.access.callers import Authenticator, Caller
from gateway.agents.budget import OutputBudget
from gateway.agents.requests import check_tool_choice, refuse_what_an_agent_owns
from gateway.agents.run import Run
from gateway.agents.scope import Runtime, Scope
from gateway.agents.toolbox import Toolbox
from gateway.completion.completion import Completion
from gateway.completion.routing import Router
from gateway.completion.spreading import conversation_of
from gateway.config.presets import Preset
from gateway.config.schema import Config
from gateway.core.job import Job
from gateway.core.kinds import EventTypes, chosen_by
from gateway.core.request import Request
from gateway.core.seals import Seals
from gateway.core.shelf import Shelf
from gateway.core.tab import Payer, Quote, Tab
from gateway.telemetry.observer import Observer
from gateway.usage.prices import Prices, load_library


class Snapshot:
    def __init__(self, config: Config, observer: Observer, shelf: Shelf) -> None:
        self.config = config
        self.authenticator = Authenticator(config)
        secret = config.auth.token_secret
        self._seals = Seals(secret.value if secret else None)
        self.router = Router(config.providers, config.models, config.limits, self._seals)
        self.prices = (
            Prices(config.prices or {}, self.router.providers) if config.counts_cost else None
        )
        self._observer = observer
        self._toolbox = Toolbox(config.agents, config.tools)
        self._agents = {
            name: agent.over(alias) if (alias := config.models.get(agent.model)) else agent
            for name, agent in config.agents.items()
        }
        self._runtime = Runtime(self._agents, self._toolbox, self.router, observer, shelf)

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        """Holds the connections to providers and tools."""
        if self.prices:
            await load_library()
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.router.aclose)
            stack.push_async_callback(self._toolbox.aclose)
            self._toolbox.start()
            yield

    def with_options(self, caller: Caller, request: Request) -> Request:
        """The request as its alias or agent would have it."""
        if caller.grant:
            request = for_token(request, self._seals)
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
        self, caller: Caller, tab: Tab | None, request: Request, event_types: EventTypes
    ) -> tuple[Job, Quote | None]:
        """With what to reserve for its first attempt, if it is under a budget."""
        grant = caller.grant
        payer = Payer(tab, is_page=grant is not None)
        cap, subject = (grant.max_tokens, grant.subject) if grant else (None, caller.subject)
        if request.model is None:  # an agent spreads a token's `maxTokens` over its trips
            context = grant.context if grant else request.context
            scope = Scope(event_types, OutputBudget(cap), [], caller.id, subject, context, payer)
            run = Run(self._runtime, request.agent or "", request, scope)
            return run, run.quote
        if alias := self.config.models.get(request.model):
            event_types &= chosen_by(alias.stream_chunks)
            check_tool_choice(request)  # the alias may force a tool that this request lacks
        targets = self.router.targets(request.model, conversation_of(caller.id, request))
        completion = Completion(request, targets, event_types, self._observer, payer, cap)
        return completion, completion.quote
