"""The gateway without its HTTP: its lasting state, and the rules for starting a stream."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from gateway.access.callers import Caller
from gateway.access.grants import check_granted, end_user
from gateway.access.limits import limits_of, rates_of
from gateway.config.changes import taking_effect
from gateway.config.schema import Config
from gateway.core.errors import Code, GatewayError
from gateway.core.job import Job
from gateway.core.kinds import EventTypes, chosen_by
from gateway.core.offloading import aside_if_large
from gateway.core.request import Request
from gateway.core.tab import Quote, Tab
from gateway.snapshot import Snapshot
from gateway.snapshots import Snapshots
from gateway.streams.hub import Hub, Terms
from gateway.streams.log import Keeping, Log
from gateway.streams.memory import MemoryStore
from gateway.streams.records import Note
from gateway.streams.store import Name, NameTakenError, Store
from gateway.telemetry.logs import logger
from gateway.telemetry.observer import Observer
from gateway.usage.books import Books
from gateway.usage.budgets import Budgets
from gateway.usage.report import Query, UsageLine, report
from gateway.usage.stores import no_totals, totals_for
from gateway.usage.tabs import StreamTab

if TYPE_CHECKING:
    from gateway.access.rate import RateLimit


class Delivery(NamedTuple):
    """How a route wants a stream kept and read."""

    event_types: EventTypes | None = None
    """In place of those that the request chose. With none, any failure can still be retried."""
    resumable: bool = True
    """If not, the generation is abandoned as soon as its reader leaves."""
    name: Name | None = None
    """Lets this caller find the stream again."""
    capability: str | None = None
    """Lets anyone who holds it read and stop the stream."""
    note: Note | None = None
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
        self._snapshots = Snapshots(self._snapshot_of(config))
        self.hub = Hub(self.store, self.observer)
        totals = totals_for(config, self.store.shared_link())
        self._budgets = Budgets(Books(totals), self.observer) if totals else None

    @property
    def snapshot(self) -> Snapshot:
        return self._snapshots.current

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.observer.running())
            stack.push_async_callback(self.store.aclose)
            await self.store.start()
            if self._budgets:
                await stack.enter_async_context(self._budgets.books.running())
            await stack.enter_async_context(self._snapshots.connected())
            stack.push_async_callback(self.hub.drain, 0)
            stack.enter_context(self.hub.lag.measuring(self.hub.report_load))
            yield

    async def reload(self, config: Config) -> None:
        """New requests get `config`, and open streams finish as they began. Raises ConfigError."""
        config, unchanged = taking_effect(self.snapshot.config, config)
        await self._snapshots.replace(self._snapshot_of(config))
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
        except NameTakenError:  # a repeat of this request was admitted in the meantime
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
        if not (self._budgets and self.snapshot.config.keeps_totals):
            raise no_totals()
        books = self._budgets.books
        await books.sync()
        return await report(books.totals, query, None if caller.is_admin else caller.key_name)

    async def report_budgets(self) -> None:
        if self._budgets:
            await self._budgets.report(self.snapshot.config.keys)

    async def _start(self, caller: Caller, request: Request, delivery: Delivery) -> Log:
        size = delivery.request_bytes
        caller.check_current()
        user = end_user(caller, request)
        self.hub.check_room(self.snapshot.config.limits, size)
        # What is taken for the stream is given back when it ends, or now if it never starts.
        with ExitStack() as taken:
            snapshot, release = self._snapshots.hold()
            taken.callback(release)
            tab = StreamTab(user, snapshot.prices, self._budgets) if snapshot.prices else None
            with self.store.allowance.holding(size):
                job, quote, terms = await aside_if_large(
                    size, lambda: _prepare(snapshot, caller, user, tab, request, delivery)
                )
                for name, per_minute in rates_of(caller, user, snapshot.config.limits):
                    await self._rates.spend(name, per_minute, shared_is_ready=self.store.is_ready)
                if tab and quote:
                    await tab.open(quote)
                    taken.callback(tab.close)
            return await self.hub.start(job, terms, taken)

    @cached_property
    def _rates(self) -> "RateLimit":
        from gateway.access.rate import RateLimit  # slow to import, and off by default

        return RateLimit(self.store.shared_counters())

    def _snapshot_of(self, config: Config) -> Snapshot:
        return Snapshot(config, self.observer, self.store.shelf)


def _prepare(
    snapshot: Snapshot,
    caller: Caller,
    user: Caller,
    tab: Tab | None,
    request: Request,
    delivery: Delivery,
) -> tuple[Job, Quote | None, Terms]:
    config = snapshot.config
    check_granted(request, delivery.request_bytes, caller, config)
    request = snapshot.with_options(caller, request)
    event_types = delivery.event_types
    if event_types is None:
        event_types = chosen_by(request.stream_chunks)
    job, quote = snapshot.job(user, tab, request, event_types)
    for wrap in delivery.wrappers:
        job = wrap(job)
    return job, quote, _terms(config, caller, user, request, delivery)


def _terms(
    config: Config, caller: Caller, user: Caller, request: Request, delivery: Delivery
) -> Terms:
    """The stream is its `user`'s, but its names are those that `caller` will ask by."""
    streams = config.streams
    names = [Name(_scoped(caller, name), once=True) for name in delivery.once]
    if delivery.name:
        names.append(Name(_scoped(caller, delivery.name.text)))
    may_come_back = delivery.resumable or delivery.once
    keeping = Keeping(streams.retention_seconds)
    if request.background:
        keeping = Keeping(streams.background_retention_seconds, is_background=True)
    return Terms(
        owner=user.as_owner(delivery.capability),
        limits=limits_of(caller, config.limits),
        grace_seconds=streams.disconnect_grace_seconds if may_come_back else 0,
        keeping=keeping,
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
