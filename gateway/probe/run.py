"""Runs the checks in turn, on a service of their own."""

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Literal, NamedTuple

import structlog

from gateway.config.schema import Config
from gateway.model.errors import ConfigError, GatewayError
from gateway.model.events import RequestWarning
from gateway.model.request import Request, parse
from gateway.probe.checks import CHECKS
from gateway.probe.session import CheckError, Session
from gateway.providers.adapt.draft import Draft
from gateway.service.service import Service


class Result(NamedTuple):
    """How one check went."""

    check: str
    status: Literal["ok", "adapted", "failed", "skipped"]
    notes: list[str]
    code: str | None = None
    warnings: list[RequestWarning] = []
    first_token_seconds: float | None = None
    input_tokens: int = 0
    output_tokens: int = 0


async def run_checks(
    config: Config, model: str, record: Path | None = None
) -> AsyncIterator[Result]:
    """Give each check's result, and save the provider's exchanges in the folder `record`.

    If the first check gets no answer at all, the others are skipped: they would repeat its error.
    """
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())  # the results say it all
    service = Service(_standalone(config, record))
    alias = config.alias(model)
    async with service.running():
        try:
            service.targets(model)
        except GatewayError as error:
            raise ConfigError(error.reason) from None
        first, *others = CHECKS
        yield (basic := await _run(first, Session(service, model, alias)))
        for name in others:
            if basic.code:
                yield Result(name, "skipped", [])
            elif name == "search" and not _has_search(service, model):
                yield Result(name, "skipped", ["this model has no search"])
            else:
                yield await _run(name, Session(service, model, alias))


def _has_search(service: Service, model: str) -> bool:
    request = parse(Request, {"model": model, "prompt": "Hello"})
    for target in service.targets(model):
        adapter = target.provider.adapter
        draft = Draft(request, target.model, adapter.profile(target.model))
        if "web_search" in adapter.offers(draft):
            return True
    return False


def _standalone(config: Config, record: Path | None) -> Config:
    """Leave out a deployment's stores, tools and rate limit, which a probe does not need."""
    recording = {"record": str(record)} if record else {}
    changes = {
        "providers": {n: each.model_copy(update=recording) for n, each in config.providers.items()},
        "streams": type(config.streams).model_validate({"store": "memory"}),
        "limits": config.limits.model_copy(update={"requests_per_minute": None}),
        "agents": {},
        "tools": {},
        "usage": None,
    }
    return config.model_copy(update=changes)


async def _run(name: str, session: Session) -> Result:
    try:
        remark = await CHECKS[name](session)
        result = Result(name, "adapted" if session.warnings else "ok", [remark] if remark else [])
    except CheckError as error:
        result = Result(name, "failed", [str(error)], error.code)
    except GatewayError as error:  # refused before any request was sent
        result = Result(name, "failed", [error.message], str(error.code))
    for ending in session.endings:  # or an alias's fallback would hide a broken first target
        result.notes.extend(
            f"an attempt on {attempt['provider']}/{attempt['model']} failed with {attempt['code']}"
            for attempt in ending.get("attempts", ())
            if ending["type"] == "done"
        )
    usages = [usage for ending in session.endings if (usage := ending.get("usage"))]
    return result._replace(
        warnings=session.warnings,
        first_token_seconds=session.first_token_seconds,
        input_tokens=sum(usage["input"] for usage in usages),
        output_tokens=sum(usage["output"] for usage in usages),
    )
