"""From a `JobSpec` to a running stream: a new one, or one that is taken over from another process.

Both go through admission and run under the configuration of this process. What is reserved for a
stream is given back when it ends, or at once if it never runs.
"""

from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from functools import partial

from gateway.auth.callers import LOCAL, Caller
from gateway.config.schema import Config
from gateway.model.errors import Code, GatewayError
from gateway.service import filtering
from gateway.service.admission import Admission
from gateway.service.job_spec import JobOptions, JobSpec
from gateway.service.runtime import Runtime, RuntimeReloader
from gateway.streams.generation import StreamHost
from gateway.streams.header import LookupKey
from gateway.streams.log import Log, Retention
from gateway.streams.manager import GenerationManager, Orphan, StreamOptions
from gateway.streams.store import Persistence, Store
from gateway.telemetry.activity import StreamActivity, StreamLabels
from gateway.util.offload import offload_if_large

# How each kind of lookup key begins. Stores hold these, so they cannot change.
CHAT, RESPONSE, REQUEST = "ai-sdk/", "responses/", "once/"
_MAX_LABEL_LENGTH = 256

HasLeft = Callable[[], Awaitable[bool]]
"""Says whether the client that asked for a stream has disconnected."""


class Launcher:
    """Has a job admitted, and gives it to the generation manager."""

    def __init__(
        self,
        reloader: RuntimeReloader,
        admission: Admission,
        manager: GenerationManager,
        store: Store,
    ) -> None:
        self._reloader = reloader
        self._admission = admission
        self._manager = manager
        self._store = store

    async def start(self, spec: JobSpec, caller: Caller, has_left: HasLeft | None) -> Log:
        with ExitStack() as resources:
            runtime = resources.enter_context(self._reloader.using_current())
            spec, host = await filtering.redacted(spec, caller, runtime.config), StreamHost()
            job, size = await self._admission.admit(spec, caller, runtime, host, resources)
            # A request may have waited seconds for its budget, which must not pay for nobody.
            may_be_dropped = caller.key.has_budget and not spec.request.background
            if may_be_dropped and has_left and await has_left():
                raise GatewayError(Code.UNAVAILABLE, "the client left before its stream began")
            options = _stream_options(
                spec, caller, runtime.config, size, StreamActivity(_labels(spec))
            )
            stored_spec = None
            if self._may_be_taken_over(spec, runtime.config):
                stored_spec = await offload_if_large(size, spec.to_json)
            options = _with_hooks(options._replace(host=host, spec=stored_spec), spec, runtime)
            return await self._manager.start(job, options, resources)

    async def resume(self, orphan: Orphan) -> None:
        """Go on with a stream whose process is gone, under the rights that its caller has now."""
        spec = await offload_if_large(len(orphan.spec), partial(JobSpec.from_json, orphan.spec))
        with ExitStack() as resources:
            runtime = resources.enter_context(self._reloader.using_current())
            try:
                caller = _present_caller(spec, runtime)
                job, size, refusal = await self._admission.readmit(spec, caller, runtime, orphan)
            except GatewayError as error:
                hooks = runtime.hooks.for_stream(spec)
                self._manager.end(orphan, error, hooks.on_end if hooks else None)
                return
            activity = StreamActivity(_labels(spec), orphan.activity)
            activity.taken_over(orphan.recovery.cause)
            options = _stream_options(spec, caller, runtime.config, size, activity)
            self._manager.resume(
                orphan, job, _with_hooks(options, spec, runtime), resources, refusal
            )

    def _may_be_taken_over(self, spec: JobSpec, config: Config) -> bool:
        """Whether to store the request: only if its client could read on, and it has no secret."""
        passthrough = spec.request.passthrough
        return (
            self._store.keeps_requests
            and config.streams.recover
            and spec.may_come_back
            and not spec.options.is_private
            and not (passthrough and passthrough.holds_credential)
        )


def lookup_key(scope: str, name: str) -> str:
    return f"{scope}\n{name}"


def _present_caller(spec: JobSpec, runtime: Runtime) -> Caller:
    if runtime.config.has_keys and spec.caller.credential_id == LOCAL.credential_id:
        reason = "the stream began without a key, and the gateway now needs one"
        raise GatewayError(Code.UNAUTHORIZED, reason)
    return runtime.authenticator.caller_for(spec.caller)


def _stream_options(
    spec: JobSpec, caller: Caller, config: Config, size: int, activity: StreamActivity
) -> StreamOptions:
    options, streams, limits = spec.options, config.streams, config.limits
    if own_limit := caller.key.concurrent_streams:
        limits = limits.model_copy(update={"concurrent_streams": own_limit})
    retention = Retention(streams.retention_seconds)
    if spec.request.background:
        retention = Retention(streams.background_retention_seconds, is_background=True)
    return StreamOptions(
        owner=caller.as_owner(options.capability_digest),
        limits=limits,
        grace_seconds=streams.disconnect_grace_seconds if spec.may_come_back else 0,
        retention=retention,
        lookup_keys=_lookup_keys(options, caller),
        format_record=options.format_record,
        request_bytes=size,
        trace_headers=options.trace_headers,
        activity=activity,
        persistence=_persistence(spec),
    )


def _with_hooks(options: StreamOptions, spec: JobSpec, runtime: Runtime) -> StreamOptions:
    if hooks := runtime.hooks.for_stream(spec):
        return options._replace(before_end=hooks.before_end, on_end=hooks.on_end)
    return options


def _persistence(spec: JobSpec) -> Persistence:
    if spec.options.is_private:
        return "private"
    return "durable" if spec.may_come_back or spec.options.response_id else "transient"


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
    if digest := options.request_digest:
        keys.append(LookupKey(lookup_key(caller.scope, REQUEST + digest), is_unique=True))
    if options.chat_id:
        keys.append(LookupKey(lookup_key(caller.scope, CHAT + options.chat_id)))
    if options.response_id:
        keys.append(LookupKey(lookup_key(caller.key_scope, RESPONSE + options.response_id)))
    return keys
