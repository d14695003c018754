"""From a `JobSpec` to a job that is ready to run: a completion or an agent's run, in middleware."""

from functools import partial
from typing import NamedTuple

from gateway.agents.requests import check_tool_choice, refuse_what_an_agent_owns
from gateway.agents.run import start_run
from gateway.auth.block_signing import restrict_blocks
from gateway.auth.callers import Caller
from gateway.auth.permissions import check_granted, is_agent
from gateway.billing.account import BillingAccount, BillingContext
from gateway.billing.budgets import CostEstimate
from gateway.config.presets import Preset
from gateway.model.errors import GatewayError
from gateway.model.event_kinds import EventTypes, chosen_by, hidden_by
from gateway.model.job import Host, Job, Recovery
from gateway.model.request import Request
from gateway.service import agent_as_model, kept_turns
from gateway.service.conversation_store import ConversationStore
from gateway.service.filtering import filters_for
from gateway.service.job_spec import JobSpec
from gateway.service.middleware import (
    MiddlewareContext,
    MiddlewareFactory,
    RequestContext,
    WithWarnings,
)
from gateway.service.runtime import Runtime
from gateway.streams.store import Store
from gateway.telemetry.observer import Observer
from gateway.upstream.completion import Completion
from gateway.upstream.load_balancing import conversation_of
from gateway.util.offload import offload_if_large


class JobEnvironment(NamedTuple):
    """What a job runs with besides its `JobSpec`: all that belongs to the present process."""

    caller: Caller
    runtime: Runtime
    account: BillingAccount | None
    host: Host
    recovery: Recovery | None = None


class BuiltJob(NamedTuple):
    """A job that is ready to be admitted."""

    job: Job
    estimate: CostEstimate | None
    """What to reserve for its first attempt, if it is under a budget."""
    request_bytes: int
    """With the kept turns that were put back."""


class JobBuilder:
    """Builds jobs, and refuses a request that its caller may not make or no target can serve."""

    def __init__(self, store: Store, observer: Observer) -> None:
        self.middleware: dict[str, MiddlewareFactory] = {}
        self._store = store
        self._observer = observer

    async def build(self, spec: JobSpec, environment: JobEnvironment) -> BuiltJob:
        caller, runtime, _, host, recovery = environment
        options, config = spec.options, runtime.config
        context = RequestContext(spec.request, caller, options.warnings)
        key_values = self._store.private_values if options.is_private else self._store.key_values
        conversations = ConversationStore(key_values, caller, config)
        serves_agent = is_agent(spec.request.model, config)
        if options.keeps_turns:
            await kept_turns.restore(
                context, conversations, options.request_bytes, serves_agent=serves_agent
            )
        size = options.request_bytes + conversations.bytes_read

        def finish() -> BuiltJob:
            event_types = options.event_types
            if serves_agent:
                agent_as_model.address(context)
            check_granted(context.request, size, caller, config)
            request = _with_preset(context.request, caller, runtime)
            if event_types is None:
                event_types = chosen_by(request.stream_chunks)
            elif options.event_types and (
                request.recover or request.background or spec.may_come_back
            ):
                # A recovery withdraws a call that has begun, which a vendor's SDK cannot be told.
                event_types -= {"tool-args"}
            job, estimate = self._bare_job(request, environment, event_types, serves_agent)
            if context.warnings:
                context.middleware.append(partial(WithWarnings, context.warnings))
            for wrap in context.middleware:
                job = wrap(job)
            for name in options.middleware:
                logged = recovery.events if recovery else ()
                job = self.middleware[name](
                    job, MiddlewareContext(options, conversations, host, logged)
                )
            return BuiltJob(job, estimate, size)

        try:
            return await offload_if_large(size, finish)
        except GatewayError as error:
            error.field = context.original_path(error.field)
            raise

    def _bare_job(
        self,
        request: Request,
        environment: JobEnvironment,
        event_types: EventTypes,
        serves_agent: bool,
    ) -> tuple[Job, CostEstimate | None]:
        caller, runtime, account, host, recovery = environment
        grant = caller.grant
        billing = BillingContext(account, is_token=grant is not None)
        filters = filters_for(request, caller, runtime.config)
        if request.model is None:
            services = runtime.agent_services
            run = start_run(
                services,
                request,
                caller,
                billing,
                event_types,
                host=host,
                recovery=recovery,
                as_model=serves_agent,
                filters=filters,
            )
            return run, run.estimate
        if alias := runtime.config.alias(request.model):
            event_types -= hidden_by(alias.stream_chunks)
            check_tool_choice(request)  # the alias may force a tool that this request lacks
        targets = runtime.router.targets(request.model, conversation_of(caller.id, request))
        cap = grant.max_tokens if grant else None
        completion = Completion(
            request,
            targets,
            event_types,
            self._observer,
            billing,
            cap,
            filters=filters,
            host=host,
            recovery=recovery,
        )
        return completion, completion.estimate


def _with_preset(request: Request, caller: Caller, runtime: Runtime) -> Request:
    """Apply the options that the request's alias or agent sets."""
    if caller.grant:
        request = restrict_blocks(request, runtime.signer)
    preset: Preset | None
    if request.model is None:
        refuse_what_an_agent_owns(request)
        preset = runtime.agents.get(request.agent or "")
    else:
        preset = runtime.config.alias(request.model)
    if preset is None:
        return request
    if caller.grant:
        preset.check_locks(request)
    return preset.applied_to(request)
