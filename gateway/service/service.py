"""The gateway without its HTTP. Routes use these methods, and nothing that stands behind them."""

from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager
from typing import Literal, NoReturn

from gateway.auth.browser_tokens import MintedToken, TokenRequest
from gateway.auth.callers import Caller, SignedInUser
from gateway.auth.jwks import JwtVerifier
from gateway.auth.permissions import check_mintable
from gateway.billing.billing import Billing
from gateway.config.reloading import taking_effect
from gateway.config.schema import Config
from gateway.model.errors import Code, GatewayError
from gateway.model.owner import DEFAULT_KEY
from gateway.model.validation import unknown
from gateway.service.admission import Admission
from gateway.service.conversation_store import ConversationStore
from gateway.service.end_hooks import Hooks
from gateway.service.job_builder import JobBuilder
from gateway.service.job_spec import JobSpec
from gateway.service.launcher import CHAT, REQUEST, RESPONSE, HasLeft, Launcher, lookup_key
from gateway.service.load_shedding import LoadShedder, Upload
from gateway.service.middleware import MiddlewareFactory
from gateway.service.runtime import Runtime, RuntimeReloader
from gateway.service.suspensions import Suspension, Suspensions
from gateway.streams.backends.base import DuplicateRequestError
from gateway.streams.listing import StreamQuery
from gateway.streams.log import Log
from gateway.streams.manager import GenerationManager
from gateway.streams.store import Store
from gateway.telemetry.logs import logger
from gateway.telemetry.observer import Observer
from gateway.upstream.routing import Target, TargetHealth
from gateway.util.clock import SYSTEM_CLOCK, Clock
from gateway.util.jsonio import JsonObject

_PAGE = 1000


class Service:
    """One process's gateway: its configuration, its stores and the streams that it runs."""

    def __init__(self, config: Config, clock: Clock = SYSTEM_CLOCK) -> None:
        self._observer = Observer()
        self._jwts = JwtVerifier()
        self._store = store = Store(config.streams, self._observer, clock)
        self._reloader = RuntimeReloader(self._runtime_of(config))
        self._manager = GenerationManager(
            store, self._observer, lambda *lost: self._reloader.current.hooks.on_lost(*lost)
        )
        self._shedder = LoadShedder(self._manager, store.memory_limiter, self._observer)
        self.billing = Billing(lambda: self.config, store.shared_connection(), self._observer)
        self._builder = JobBuilder(store, self._observer)
        self._suspensions = Suspensions(store.key_values)
        admission = Admission(self._builder, self._shedder, store, self.billing, self._suspensions)
        self._launcher = Launcher(self._reloader, admission, self._manager, store)

    # The process.

    @property
    def config(self) -> Config:
        return self._reloader.current.config

    @property
    def readiness(self) -> Literal["ready", "draining", "redis unreachable"]:
        if self._manager.draining:
            return "draining"
        return "ready" if self._store.is_ready else "redis unreachable"

    def add_middleware(self, name: str, factory: MiddlewareFactory) -> None:
        """Register middleware, which a `JobSpec` can then ask for by name."""
        self._builder.middleware[name] = factory

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Connect to the stores, providers and tools, and end open streams on the way out."""
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._observer.running())
            stack.push_async_callback(self._store.aclose)
            await self._store.start()
            await stack.enter_async_context(self.billing.running())
            await stack.enter_async_context(self._reloader.connected())
            stack.push_async_callback(self.drain, 0)
            stack.enter_context(self._shedder.lag.measuring(self._report_load))
            await stack.enter_async_context(
                self._manager.recovering(self._launcher.resume, self._has_room)
            )
            yield

    async def reload(self, config: Config) -> None:
        """Give new requests `config`, while open streams finish as they began."""
        config, unchanged = taking_effect(self.config, config)
        await self._reloader.replace(self._runtime_of(config))
        for key in unchanged:
            logger.warning("needs a restart", key=key)
        logger.info("reloaded")

    async def drain(self, seconds: float) -> None:
        """Refuse new streams, and give the open ones and their readers `seconds` to finish."""
        await self._manager.drain(seconds)

    # Callers.

    async def authenticate(
        self,
        authorization: str | None,
        url_token: str | None,
        route: str,
        user: SignedInUser | None,
    ) -> Caller:
        """Say who holds a credential. `route` is for the log line about a bad one."""
        authenticator = self._reloader.current.authenticator
        try:
            return await authenticator.authenticate(authorization, url_token, self._jwts, user)
        except GatewayError as error:
            self._observer.credential_refused(route, error.reason)
            raise

    async def mint_token(self, caller: Caller, request: TokenRequest) -> MintedToken:
        await self._suspensions.check(caller)
        tokens = self._reloader.current.authenticator.tokens
        check_mintable(request, caller, self.config)
        return tokens.mint(request, caller.key_name)

    def conversations(self, caller: Caller) -> ConversationStore:
        """Give one request access to what its caller's earlier requests have stored."""
        return ConversationStore(self._store.key_values, caller, self.config)

    # Starting a stream.

    def receiving(self) -> AbstractContextManager[Upload]:
        """Count a request's memory while it is read and decoded."""
        return self._shedder.receiving(self.config.limits)

    async def start(
        self, spec: JobSpec, age_seconds: float = 0, has_left: HasLeft | None = None
    ) -> Log:
        """Start a stream, or return the one that has the same caller and idempotency key.

        `age_seconds` is how long ago a repeated request was first sent. Past the retention, it may
        have been answered and forgotten, so starting it could pay for it twice.
        """
        caller = self._reloader.current.authenticator.caller_for(spec.caller)
        digest = spec.options.request_digest
        if digest and (log := await self._look_up(caller, REQUEST + digest)):
            return log  # like any resume, it is exempt from limits and from a drain
        if digest and age_seconds > self.config.streams.retention_seconds:
            reason = "this request was first sent too long ago to be repeated safely"
            raise GatewayError(Code.NOT_FOUND, f"{reason}, and no stream of it is kept; ask again")
        try:
            return await self._launcher.start(spec, caller, has_left)
        except DuplicateRequestError:  # a repeat of this request was admitted in the meantime
            return await self._look_up(caller, f"{REQUEST}{digest}") or _not_found()

    # Streams that have started.

    async def find(self, caller: Caller, stream_id: str, *, is_watching: bool = False) -> Log:
        """Find a stream by its id. It is logged when an operator looks at someone's stream."""
        log = await self._store.find(stream_id) or _not_found()
        caller.check_may_read(log.owner)
        if is_watching or not caller.owns(log.owner):
            logger.info("stream watched", id=log.id, key=log.owner.key_name, by=caller.key_name)
        return log

    async def find_chat(self, caller: Caller, chat_id: str) -> Log | None:
        """Find this caller's latest stream in a chat."""
        return await self._look_up(caller, CHAT + chat_id)

    async def find_response(self, caller: Caller, response_id: str) -> Log | None:
        return await self._look_up(caller, RESPONSE + response_id)

    async def ending_of(self, log: Log) -> bytes | None:
        """Return a stream's last record if it has ended, without reading the others."""
        return await self._store.ending_of(log)

    async def stop(self, log: Log) -> None:
        """Stop a stream's generation, in whichever process that runs."""
        await self._store.stop(log)

    def count_resume(self) -> None:
        self._observer.stream_resumed()

    # For operators.

    async def list_streams(self, query: StreamQuery) -> tuple[list[JsonObject], str | None]:
        """Return a page of streams' summaries, and the cursor of the next page."""
        return await self._store.list(query)

    async def timeline(self, caller: Caller, stream_id: str) -> JsonObject:
        """Return a stream's summary with its timeline."""
        summary = await self._store.summary(stream_id) or _not_found()
        is_own = summary["key"] == caller.key_name and caller.subject in (None, summary["subject"])
        if not (is_own or caller.is_admin):
            raise GatewayError(Code.FORBIDDEN, "this stream belongs to someone else")
        return summary

    async def suspensions(self) -> list[Suspension]:
        return await self._suspensions.current()

    async def suspend(self, admin: Caller, key_name: str, subject: str | None) -> None:
        """Refuse the new streams of a key or of one of its users, and stop the running ones."""
        if key_name not in (known := self.config.all_keys or [DEFAULT_KEY]):
            raise GatewayError(Code.NOT_FOUND, unknown("key", key_name, known))
        await self._suspensions.change(key_name, subject, is_suspended=True)
        logger.info("suspended", key=key_name, subject=subject, by=admin.key_name)
        query: StreamQuery | None = StreamQuery("running", key_name, subject, limit=_PAGE)
        while query:
            summaries, cursor = await self._store.list(query)
            for summary in summaries:
                if log := await self._store.find(summary["id"]):
                    await self._store.stop(log)
            query = query._replace(after=cursor) if cursor else None

    async def lift_suspension(self, admin: Caller, key_name: str, subject: str | None) -> None:
        await self._suspensions.change(key_name, subject, is_suspended=False)
        logger.info("suspension lifted", key=key_name, subject=subject, by=admin.key_name)

    def target_health(self) -> list[TargetHealth]:
        return self._reloader.current.router.health()

    # Reports.

    def listed_models(self) -> list[str]:
        return self._reloader.current.router.listed_models()

    def targets(self, model: str) -> list[Target]:
        return self._reloader.current.router.targets(model)

    async def metrics(self) -> bytes:
        """Render the metrics in Prometheus's text format."""
        await self.billing.update_metrics()
        self._report_load()
        return self._observer.render_metrics()

    async def _look_up(self, caller: Caller, name: str) -> Log | None:
        stream_id = await self._store.resolve([lookup_key(scope, name) for scope in caller.scopes])
        log = await self._store.find(stream_id) if stream_id else None
        if log is None or not caller.owns(log.owner):
            return None
        caller.check_may_read(log.owner)
        return log

    def _runtime_of(self, config: Config) -> Runtime:
        store = self._store
        hooks = Hooks(config.hooks, store)
        return Runtime(config, self._observer, store.key_values, hooks)

    def _has_room(self) -> bool:
        return self._shedder.shortage(self.config.limits) is None

    def _report_load(self) -> None:
        store = self._store
        self._observer.load(self._shedder.lag.seconds, store.memory_limiter.size, store.is_up)


def _not_found() -> NoReturn:
    raise GatewayError(Code.NOT_FOUND, "this stream is unknown or has expired")
