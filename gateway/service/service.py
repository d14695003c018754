"""The gateway without its HTTP: its lasting state, and the rules for starting a stream."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from gateway.auth.callers import Caller
from gateway.auth.permissions import check_granted, end_user
from gateway.billing.account import BillingAccount
from gateway.billing.backends import no_totals, totals_for
from gateway.billing.budgets import Budgets, CostEstimate
from gateway.billing.report import Query, UsageLine, report
from gateway.billing.spend_tracker import SpendTracker
from gateway.config.reloading import taking_effect
from gateway.config.schema import Config
from gateway.model.errors import Code, GatewayError
from gateway.model.event_kinds import EventTypes, chosen_by
from gateway.model.job import Job
from gateway.model.request import Request
from gateway.service.admission import limits_of, rates_of
from gateway.service.runtime import Runtime, RuntimeReloader
from gateway.streams.log import Log, Retention
from gateway.streams.manager import GenerationManager, StreamOptions
from gateway.streams.memory_store import MemoryStore
from gateway.streams.records import FormatRecord
from gateway.streams.store import DuplicateRequestError, LookupKey, Store
from gateway.telemetry.logs import logger
from gateway.telemetry.observer import Observer
from gateway.util.offload import offload_if_large

if TYPE_CHECKING:
    from gateway.auth.rate_limits import RateLimit


class Delivery(NamedTuple):
    """How a route wants a stream kept and read."""

    event_types: EventTypes | None = None
    """In place of those that the request chose. With none, any failure can still be retried."""
    resumable: bool = True
    """If not, the generation is abandoned as soon as its reader leaves."""
    name: LookupKey | None = None
    """Lets this caller find the stream again."""
    capability: str | None = None
    """Lets anyone who holds it read and stop the stream."""
    note: FormatRecord | None = None
    once: Sequence[str] = ()
    """Names that only a repeat of this request has, if it came with an idempotency key."""
    request_bytes: int = 0
    trace_headers: Mapping[str, str] = {}
    wrappers: Sequence[Callable[[Job], Job]] = ()
    """Put around the job, innermost first, to change what it emits or to act before it ends."""


class Service:
    def __init__(self, config: Config) -> None:
        self.observer = Observer()
        self.store = _store(config)
        self._reloader = RuntimeReloader(self._runtime_of(config))
        self.manager = GenerationManager(self.store, self.observer)
        totals = totals_for(config, self.store.shared_connection())
        self._budgets = Budgets(SpendTracker(totals), self.observer) if totals else None

    @property
    def runtime(self) -> Runtime:
        return self._reloader.current

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.observer.running())
            stack.push_async_callback(self.store.aclose)
            await self.store.start()
            if self._budgets:
                await stack.enter_async_context(self._budgets.tracker.running())
            await stack.enter_async_context(self._reloader.connected())
            stack.push_async_callback(self.manager.drain, 0)
            stack.enter_context(self.manager.lag.measuring(self.manager.report_load))
            yield

    async def reload(self, config: Config) -> None:
        """New requests get `config`, and open streams finish as they began. Raises ConfigError."""
        config, unchanged = taking_effect(self.runtime.config, config)
        await self._reloader.replace(self._runtime_of(config))
        for key in unchanged:
            logger.warning("needs a restart", key=key)
        logger.info("reloaded")

    async def start(self, caller: Caller, request: Request, delivery: Delivery) -> Log:
        """A new stream, or the one that this caller has started under the same idempotency key."""
        repeats = [_scoped(caller, name) for name in delivery.once]
        stream_id = await self.store.resolve(repeats) if repeats else None
        if stream_id and (log := await self.store.find(stream_id)):
            return log  # like any resume, it is exempt from limits and drain
        try:
            return await self._start(caller, request, delivery)
        except DuplicateRequestError:  # a repeat of this request was admitted in the meantime
            return await self.find(caller, await self.store.resolve(repeats) or "")

    async def find(self, caller: Caller, stream_id: str) -> Log:
        log = await self.store.find(stream_id)
        if log is None:
            raise GatewayError(Code.NOT_FOUND, "this stream is unknown or has expired")
        caller.check_may_read(log.owner)
        return log

    async def find_named(self, caller: Caller, name: str) -> Log:
        """The latest stream that this caller started under `name`."""
        return await self.find(caller, await self.store.resolve([_scoped(caller, name)]) or "")

    async def usage(self, caller: Caller, query: Query) -> list[UsageLine]:
        if not (self._budgets and self.runtime.config.keeps_totals):
            raise no_totals()
        tracker = self._budgets.tracker
        await tracker.sync()
        return await report(tracker.totals, query, None if caller.is_admin else caller.key_name)

    async def report_budgets(self) -> None:
        if self._budgets:
            await self._budgets.report(self.runtime.config.keys)

    async def _start(self, caller: Caller, request: Request, delivery: Delivery) -> Log:
        size = delivery.request_bytes
        caller.check_current()
        user = end_user(caller, request)
        self.manager.check_room(self.runtime.config.limits, size)
        # What is taken for the stream is given back when it ends, or now if it never starts.
        with ExitStack() as taken:
            runtime, release = self._reloader.hold()
            taken.callback(release)
            account = (
                BillingAccount(user, runtime.prices, self._budgets) if runtime.prices else None
            )
            with self.store.memory_limiter.holding(size):
                job, estimate, terms = await offload_if_large(
                    size, lambda: _prepare(runtime, caller, user, account, request, delivery)
                )
                for name, per_minute in rates_of(caller, user, runtime.config.limits):
                    await self._rates.spend(name, per_minute, shared_is_ready=self.store.is_ready)
                if account and estimate:
                    await account.open(estimate)
                    taken.callback(account.close)
            return await self.manager.start(job, terms, taken)

    @cached_property
    def _rates(self) -> "RateLimit":
        from gateway.auth.rate_limits import RateLimit  # slow to import, and off by default

        return RateLimit(self.store.shared_counters())

    def _runtime_of(self, config: Config) -> Runtime:
        return Runtime(config, self.observer, self.store.key_values)


def _prepare(
    runtime: Runtime,
    caller: Caller,
    user: Caller,
    account: BillingAccount | None,
    request: Request,
    delivery: Delivery,
) -> tuple[Job, CostEstimate | None, StreamOptions]:
    config = runtime.config
    check_granted(request, delivery.request_bytes, caller, config)
    request = runtime.with_options(caller, request)
    event_types = delivery.event_types
    if event_types is None:
        event_types = chosen_by(request.stream_chunks)
    job, estimate = runtime.job(user, account, request, event_types)
    for wrap in delivery.wrappers:
        job = wrap(job)
    return job, estimate, _terms(config, caller, user, request, delivery)


def _terms(
    config: Config, caller: Caller, user: Caller, request: Request, delivery: Delivery
) -> StreamOptions:
    """The stream is its `user`'s, but its names are those that `caller` will ask by."""
    streams = config.streams
    names = [LookupKey(_scoped(caller, name), once=True) for name in delivery.once]
    if delivery.name:
        names.append(LookupKey(_scoped(caller, delivery.name.text)))
    may_come_back = delivery.resumable or delivery.once
    retention = Retention(streams.retention_seconds)
    if request.background:
        retention = Retention(streams.background_retention_seconds, is_background=True)
    return StreamOptions(
        owner=user.as_owner(delivery.capability),
        limits=limits_of(caller, config.limits),
        grace_seconds=streams.disconnect_grace_seconds if may_come_back else 0,
        retention=retention,
        names=names,
        note=delivery.note,
        request_bytes=delivery.request_bytes,
        trace_headers=delivery.trace_headers,
    )


def _scoped(caller: Caller, name: str) -> str:
    return f"{caller.id}\n{name}"


def _store(config: Config) -> Store:
    if config.streams.redis_url is None:
        return MemoryStore(config.streams)
    from gateway.streams.redis.store import RedisStore  # the `redis` extra

    return RedisStore(config.streams)
