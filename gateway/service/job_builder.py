"""From a `JobSpec` to a job that is ready to run: a completion or an agent's run, in middleware."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gateway.agents.requests import check_tool_choice, refuse_what_an_agent_owns
from gateway.agents.run import start_run
from gateway.auth.block_signing import restrict_blocks
from gateway.auth.callers import Caller
from gateway.auth.permissions import check_granted, is_agent
from gateway.billing.account import BillingAccount, Payer
from gateway.billing.budgets import CostEstimate
from gateway.config.presets import Preset
from gateway.model.errors import GatewayError
from gateway.model.event_kinds import EventTypes, chosen_by
from gateway.model.job import Job
from gateway.model.request import Request
from gateway.service import agent_as_model, kept_turns
from gateway.service.conversation_store import ConversationStore
from gateway.service.job_spec import JobSpec
from gateway.service.middleware import RequestContext, WithWarnings
from gateway.service.runtime import Runtime
from gateway.storage.key_value import KeyValueStore
from gateway.telemetry.observer import Observer
from gateway.upstream.completion import Completion
from gateway.upstream.load_balancing import conversation_of
from gateway.util.offload import offload_if_large

MiddlewareFactory = Callable[[Job, JobSpec, ConversationStore], Job]


class BuiltJob(NamedTuple):
    job: Job
    estimate: CostEstimate | None
    """What to reserve for its first attempt, if it is under a budget."""
    request_bytes: int
    """With the kept turns that were put back."""


class JobBuilder:
    """Builds jobs, and refuses a request that its caller may not make or no target can serve."""

    def __init__(self, key_values: KeyValueStore, observer: Observer) -> None:
        self.middleware: dict[str, MiddlewareFactory] = {}
        self._key_values = key_values
        self._observer = observer

    async def build(
        self, spec: JobSpec, caller: Caller, runtime: Runtime, account: BillingAccount | None
    ) -> BuiltJob:
        options, config = spec.options, runtime.config
        context = RequestContext(spec.request, caller, options.warnings)
        conversations = ConversationStore(self._key_values, caller, config)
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
            job, estimate = self._bare_job(
                request, caller, runtime, account, event_types, serves_agent
            )
            if context.warnings:
                context.middleware.append(partial(WithWarnings, context.warnings))
            for wrap in context.middleware:
                job = wrap(job)
            for name in options.middleware:
                job = self.middleware[name](job, spec, conversations)
            return BuiltJob(job, estimate, size)

        try:
            return await offload_if_large(size, finish)
        except GatewayError as error:
            error.field = context.original_path(error.field)
            raise

    def _bare_job(
        self,
        request: Request,
        caller: Caller,
        runtime: Runtime,
        account: BillingAccount | None,
        event_types: EventTypes,
        serves_agent: bool,
    ) -> tuple[Job, CostEstimate | None]:
        grant = caller.grant
        payer = Payer(account, is_page=grant is not None)
        if request.model is None:
            services = runtime.agent_services
            run = start_run(services, request, caller, payer, event_types, as_model=serves_agent)
            return run, run.estimate
        if alias := runtime.config.models.get(request.model):
            event_types &= chosen_by(alias.stream_chunks)
            check_tool_choice(request)  # the alias may force a tool that this request lacks
        targets = runtime.router.targets(request.model, conversation_of(caller.id, request))
        cap = grant.max_tokens if grant else None
        completion = Completion(request, targets, event_types, self._observer, payer, cap)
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
        preset = runtime.config.models.get(request.model)
    if preset is None:
        return request
    if caller.grant:
        preset.check_locks(request)
    return preset.applied_to(request)
