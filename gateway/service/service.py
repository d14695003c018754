"""The gateway without its HTTP. Routes use these methods, and nothing that stands behind them."""

from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack, asynccontextmanager
from typing import Literal, NoReturn

from gateway.auth.browser_tokens import MintedToken, TokenRequest
from gateway.auth.callers import Caller, SignedInUser
from gateway.auth.jwks import JwtVerifier
from gateway.auth.permissions import check_mintable
from gateway.billing.billing import Billing
from gateway.config.reloading import taking_effect
from gateway.config.schema import Config
from gateway.model.errors import Code, GatewayError
from gateway.service import filtering
from gateway.service.admission import Admission
from gateway.service.conversation_store import ConversationStore
from gateway.service.job_builder import JobBuilder
from gateway.service.job_spec import JobOptions, JobSpec
from gateway.service.load_shedding import LoadShedder, Upload
from gateway.service.middleware import MiddlewareFactory
from gateway.service.runtime import Runtime, RuntimeReloader
from gateway.streams.backends.base import DuplicateRequestError
from gateway.streams.header import LookupKey
from gateway.streams.log import Log, Retention
from gateway.streams.manager import GenerationManager, StreamOptions
from gateway.streams.store import Store
from gateway.telemetry.activity import StreamActivity, StreamLabels
from gateway.telemetry.logs import logger
from gateway.telemetry.observer import Observer
from gateway.upstream.routing import Target
from gateway.util.clock import SYSTEM_CLOCK, Clock

# How each kind of lookup key begins. Stores hold these, so they cannot change.
_CHAT, _RESPONSE, _REQUEST = "ai-sdk/", "responses/", "once/"
_MAX_LABEL_LENGTH = 256


class Service:
    """One process's gateway: its configuration, its stores and the streams that it runs."""

    def __init__(self, config: Config, clock: Clock = SYSTEM_CLOCK) -> None:
        self._observer = Observer()
        self._jwts = JwtVerifier()
        self._store = store = Store(config.streams, self._observer, clock)
        self._reloader = RuntimeReloader(self._runtime_of(config))
        self._manager = GenerationManager(store, self._observer)
        self._shedder = LoadShedder(self._manager, store.memory_limiter, self._observer)
        self.billing = Billing(lambda: self.config, store.shared_connection(), self._observer)
        self._builder = JobBuilder(store, self._observer)
        self._admission = Admission(self._builder, self._shedder, store, self.billing)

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

    def mint_token(self, caller: Caller, request: TokenRequest) -> MintedToken:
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

    async def start(self, spec: JobSpec, age_seconds: float = 0) -> Log:
        """Start a stream, or return the one that has the same caller and idempotency key.

        `age_seconds` is how long ago a repeated request was first sent. Past the retention, it may
        have been answered and forgotten, so starting it could pay for it twice.
        """
        caller = self._reloader.current.authenticator.caller_for(spec.caller)
        digest = spec.options.request_digest
        if digest and (log := await self._look_up(caller, _REQUEST + digest)):
            return log  # like any resume, it is exempt from limits and from a drain
        if digest and age_seconds > self.config.streams.retention_seconds:
            reason = "this request was first sent too long ago to be repeated safely"
            raise GatewayError(Code.NOT_FOUND, f"{reason}, and no stream of it is kept; ask again")
        try:
            return await self._start(spec, caller)
        except DuplicateRequestError:  # a repeat of this request was admitted in the meantime
            return await self._look_up(caller, f"{_REQUEST}{digest}") or _not_found()

    # Streams that have started.

    async def find(self, caller: Caller, stream_id: str) -> Log:
        log = await self._store.find(stream_id) or _not_found()
        caller.check_may_read(log.owner)
        return log

    async def find_chat(self, caller: Caller, chat_id: str) -> Log | None:
        """Find this caller's latest stream in a chat."""
        return await self._look_up(caller, _CHAT + chat_id)

    async def find_response(self, caller: Caller, response_id: str) -> Log | None:
        return await self._look_up(caller, _RESPONSE + response_id)

    async def ending_of(self, log: Log) -> bytes | None:
        """Return a stream's last record if it has ended, without reading the others."""
        return await self._store.ending_of(log)

    async def stop(self, log: Log) -> None:
        """Stop a stream's generation, in whichever process that runs."""
        await self._store.stop(log)

    def count_resume(self) -> None:
        self._observer.stream_resumed()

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

    async def _start(self, spec: JobSpec, caller: Caller) -> Log:
        # What is reserved for the stream is given back when it ends, or now if it never starts.
        with ExitStack() as resources:
            runtime = resources.enter_context(self._reloader.using_current())
            spec = await filtering.redacted(spec, caller, runtime.config)
            job, size = await self._admission.admit(spec, caller, runtime, resources)
            options = _stream_options(spec, caller, runtime.config, size)
            return await self._manager.start(job, options, resources)

    async def _look_up(self, caller: Caller, name: str) -> Log | None:
        stream_id = await self._store.resolve([_scoped(scope, name) for scope in caller.scopes])
        log = await self._store.find(stream_id) if stream_id else None
        if log is None or not caller.owns(log.owner):
            return None
        caller.check_may_read(log.owner)
        return log

    def _runtime_of(self, config: Config) -> Runtime:
        return Runtime(config, self._observer, self._store.key_values)

    def _report_load(self) -> None:
        store = self._store
        self._observer.load(self._shedder.lag.seconds, store.memory_limiter.size, store.is_up)


def _stream_options(spec: JobSpec, caller: Caller, config: Config, size: int) -> StreamOptions:
    options, streams, limits = spec.options, config.streams, config.limits
    if own_limit := caller.key.concurrent_streams:
        limits = limits.model_copy(update={"concurrent_streams": own_limit})
    retention = Retention(streams.retention_seconds)
    if spec.request.background:
        retention = Retention(streams.background_retention_seconds, is_background=True)
    may_come_back = options.resumable or options.request_digest
    return StreamOptions(
        owner=caller.as_owner(options.capability_digest),
        limits=limits,
        grace_seconds=streams.disconnect_grace_seconds if may_come_back else 0,
        retention=retention,
        lookup_keys=_lookup_keys(options, caller),
        format_record=options.format_record,
        request_bytes=size,
        trace_headers=options.trace_headers,
        activity=StreamActivity(_labels(spec)),
    )


def _labels(spec: JobSpec) -> StreamLabels:
    caller, request, options = spec
    chat_id = options.chat_id and options.chat_id[:_MAX_LABEL_LENGTH]
    model = request.model and request.model[:_MAX_LABEL_LENGTH]
    return StreamLabels(
        caller.key_name, caller.subject, model, request.agent, chat_id, request.metadata or None
    )


def _lookup_keys(options: JobOptions, caller: Caller) -> list[LookupKey]:
    """List the keys that find a stream besides its id.

    Clients choose chat ids and idempotency keys, so each end user has their own. A response's id is
    ours and is the whole key's, because the SDKs name no user when they retrieve a response.
    """
    keys = []
    if options.request_digest:
        keys.append(
            LookupKey(_scoped(caller.scope, _REQUEST + options.request_digest), is_unique=True)
        )
    if options.chat_id:
        keys.append(LookupKey(_scoped(caller.scope, _CHAT + options.chat_id)))
    if options.response_id:
        keys.append(LookupKey(_scoped(caller.key_scope, _RESPONSE + options.response_id)))
    return keys


def _scoped(scope: str, name: str) -> str:
    return f"{scope}\n{name}"


def _not_found() -> NoReturn:
    raise GatewayError(Code.NOT_FOUND, "this stream is unknown or has expired")
