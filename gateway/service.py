"""The gateway without its HTTP: the parts wired together, and the rules for starting a stream."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from gateway.access.callers import Authenticator, Caller
from gateway.access.grants import check_granted
from gateway.agents.budget import Budget
from gateway.agents.run import Run, Runtime, Scope
from gateway.agents.toolbox import Toolbox
from gateway.completion.completion import Completion
from gateway.completion.routing import Router
from gateway.config.schema import Config
from gateway.core.errors import Code, GatewayError
from gateway.core.job import Job
from gateway.core.request import Request
from gateway.streams.hub import Hub
from gateway.streams.log import Log
from gateway.streams.store import MemoryStore, Name, NameTakenError
from gateway.telemetry import Metrics

if TYPE_CHECKING:
    from gateway.access.rate import RateLimit


class Service:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.metrics = Metrics()
        self.authenticator = Authenticator(config.auth)
        self.router = Router(config)
        self.store = _store(config, self.metrics)
        self.hub = Hub(config, self.store, self.metrics)
        self._runtime = Runtime(config.agents, Toolbox(config), self.router, self.metrics)
        self._rate_limit = _rate_limit(config, self.store)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.router.aclose)
            stack.push_async_callback(self.store.aclose)
            await self.store.start()
            stack.push_async_callback(self._runtime.toolbox.aclose)
            self._runtime.toolbox.start()
            stack.push_async_callback(self.hub.drain, 0)
            yield

    async def start(
        self,
        caller: Caller,
        request: Request,
        *,
        live: bool = True,
        resumable: bool = True,
        name: str | None = None,
        once: bool = False,
        capability: str | None = None,
    ) -> Log:
        """Check the request against every rule, and start its generation.

        A stream that is not `live` has only its ending, so any failure can still be retried.
        `name` lets this caller find it again, and `capability` lets anyone who holds that.
        """
        caller.check_current()
        self.hub.check_room()
        if caller.grant:
            check_granted(request, caller.grant, may_use_urls=self.config.auth.tokens_may_use_urls)
        job = self._job(caller, request, live=live)
        if self._rate_limit:
            await self._rate_limit.spend(caller.id, shared_is_ready=self.store.is_ready)
        scoped = Name(_scoped(caller, name), once) if name else None
        return await self.hub.start(
            job, caller.as_owner(capability), name=scoped, resumable=resumable
        )

    async def start_once(self, caller: Caller, request: Request, name: str) -> Log:
        """The stream that this caller started under `name`, or else a new one."""
        stream_id = await self.store.resolve(_scoped(caller, name))
        if stream_id and (log := await self.store.find(stream_id)):
            return log  # like any resume, it is exempt from limits and drain
        try:
            return await self.start(caller, request, name=name, once=True)
        except NameTakenError:  # by a repeat that overtook this one
            return await self.find_named(caller, name)

    async def find(self, caller: Caller, stream_id: str) -> Log:
        log = await self.store.find(stream_id)
        if log is None:
            raise GatewayError(Code.NOT_FOUND, "this stream is unknown or has expired")
        caller.check_may_read(log.owner)
        return log

    async def find_named(self, caller: Caller, name: str) -> Log:
        """The latest stream that this caller started under `name`."""
        return await self.find(caller, await self.store.resolve(_scoped(caller, name)) or "")

    def _job(self, caller: Caller, request: Request, *, live: bool) -> Job:
        grant = caller.grant
        cap, subject = (grant.max_tokens, grant.subject) if grant else (None, None)
        event_types = request.stream_chunks.event_types if live else frozenset()
        if request.model is None:  # a run spreads the cap over its trips
            scope = Scope(event_types, Budget(cap), subject)
            return Run(self._runtime, request.agent or "", request, scope)
        targets = self.router.targets(request.model)
        return Completion(request.capped(cap), targets, event_types, self.metrics)


def _scoped(caller: Caller, name: str) -> str:
    return f"{caller.id}\n{name}"


def _store(config: Config, metrics: Metrics) -> MemoryStore:
    if config.streams.redis_url is None:
        return MemoryStore(config.streams, metrics)
    from gateway.streams.redis.store import RedisStore  # the `redis` extra

    return RedisStore(config.streams, metrics)


def _rate_limit(config: Config, store: MemoryStore) -> "RateLimit | None":
    if config.limits.requests_per_minute is None:
        return None
    from gateway.access.rate import RateLimit  # slow to import, and off by default

    return RateLimit(config.limits.requests_per_minute, store.shared_counters())
