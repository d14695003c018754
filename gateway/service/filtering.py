"""Choosing a request's filters, and redacting the request before any of it is stored."""

from functools import partial

from gateway.auth.callers import Caller
from gateway.auth.permissions import is_agent
from gateway.config.filters import filters_named
from gateway.config.schema import Config
from gateway.model.filters import Filters, Redactor
from gateway.model.messages import AssistantMessage
from gateway.model.request import Request
from gateway.model.rewriting import rewrite_message, rewrite_text
from gateway.service.job_spec import JobSpec
from gateway.util.offload import offload_if_large


def filters_for(request: Request, caller: Caller, config: Config) -> Filters:
    """Gather the filters of the caller's key, the request's agent, and its or the agent's alias."""
    agent = config.agents.get(_agent_name(request, config))
    alias = config.alias(agent.model if agent else request.model or "")
    names = [name for section in (caller.key, agent, alias) if section for name in section.filters]
    return filters_named(names, config.filters)


async def redacted(spec: JobSpec, caller: Caller, config: Config) -> JobSpec:
    """Apply the input filters to all that is kept of a request, so that no store holds a match."""
    if not config.filters:
        return spec
    filters = filters_for(spec.request, caller, config)
    if not filters.input:
        return spec
    work = partial(_redacted, spec, filters, serves_agent=is_agent(spec.request.model, config))
    return await offload_if_large(spec.options.request_bytes, work)


def _redacted(spec: JobSpec, filters: Filters, *, serves_agent: bool) -> JobSpec:
    (identity, original, options), redactor = spec, filters.input
    request = rewrite_text(original, redactor.text)
    # An approved call, or a turn that stands for an agent's hidden steps, is recognised by what the
    # client was shown. So it gets only the rules that output has too, and each trip adds the rest.
    shown = Redactor(tuple(rule for rule in redactor.rules if rule in filters.output.rules))
    decided = {approval.call_id for approval in original.approvals}
    messages = list(request.messages)
    for position, message in enumerate(original.messages):
        calls = message.tool_calls if isinstance(message, AssistantMessage) else ()
        if any(call.id in decided or (serves_agent and options.keeps_turns) for call in calls):
            messages[position] = rewrite_message(message, shown.text)
    if messages != request.messages:
        request = request.model_copy(update={"messages": messages})
    if (grant := identity.grant) and grant.context:
        identity = identity._replace(grant=grant._replace(context=redactor.text(grant.context)))
    record = options.format_record
    options = options._replace(
        format_record=record and record._replace(value=redactor.blocks(record.value)),
        middleware=redactor.blocks(dict(options.middleware)),
    )
    return JobSpec(identity, request, options)


def _agent_name(request: Request, config: Config) -> str:
    return (request.model if is_agent(request.model, config) else request.agent) or ""
