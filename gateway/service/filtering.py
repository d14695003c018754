"""Choosing a request's filters, and redacting the request before any of it is stored."""

from gateway.auth.callers import Caller
from gateway.auth.permissions import is_agent
from gateway.config.filters import filters_named
from gateway.config.schema import Config
from gateway.model.filters import Filters, Redactor
from gateway.model.request import Request
from gateway.model.rewriting import rewrite_text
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
    redactor, output = filters_for(spec.request, caller, config)
    if _agent_name(spec.request, config):
        # An approved call must come back as it was shown, which only these rules are sure to leave
        # it. The others still apply to each trip.
        redactor = Redactor(tuple(rule for rule in redactor.rules if rule in output.rules))
    if not redactor:
        return spec
    return await offload_if_large(spec.options.request_bytes, lambda: _redacted(spec, redactor))


def _redacted(spec: JobSpec, redactor: Redactor) -> JobSpec:
    record = spec.options.format_record
    options = spec.options._replace(
        format_record=record and record._replace(value=redactor.blocks(record.value)),
        middleware=redactor.blocks(dict(spec.options.middleware)),
    )
    return spec._replace(request=rewrite_text(spec.request, redactor.text), options=options)


def _agent_name(request: Request, config: Config) -> str:
    return (request.model if is_agent(request.model, config) else request.agent) or ""
