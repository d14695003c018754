"""One check's requests, sent through the service as a client's would be, and what they cost."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import closing
from typing import cast

from gateway.auth.callers import LOCAL
from gateway.billing.account import BillingContext
from gateway.config.aliases import AliasSettings
from gateway.model.errors import GatewayError
from gateway.model.event_kinds import KINDS
from gateway.model.events import Done, Error, Event, RequestWarning
from gateway.model.job import Recovery
from gateway.model.request import Request, parse
from gateway.service.job_spec import JobOptions, JobSpec
from gateway.service.service import Service
from gateway.streams import records
from gateway.streams.log import Log, Reader
from gateway.telemetry.observer import Observer
from gateway.upstream.completion import Completion
from gateway.util.jsonio import JsonObject

_MAX_TOKENS = 4096  # room for a model that thinks although it was not asked to
_CONTENT = ("delta", "reasoning", "tool-args", "tool-call")


class CheckError(Exception):
    """Says why a check failed: in the provider's own words, if it gave any."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


class Session:
    """Sends one check's requests, and keeps their endings."""

    def __init__(self, service: Service, model: str, alias: AliasSettings | None) -> None:
        self.endings: list[Done | Error] = []
        self.first_token_seconds: float | None = None  # of the first request
        self.saw_reasoning = False
        self._service = service
        self._model = model
        self._alias = alias

    @property
    def is_sandbox(self) -> bool:
        targets = self._service.targets(self._model)
        return all(target.provider.settings.type == "sandbox" for target in targets)

    @property
    def warnings(self) -> list[RequestWarning]:
        """The endings' warnings, without repeats."""
        every = (warning for ending in self.endings for warning in ending.get("warnings", ()))
        return list({(w["field"], w["message"]): w for w in every}.values())

    async def ask(self, fields: JsonObject, *, stop_early: bool = False) -> Done:
        """Send a request. With `stop_early`, Stop is pressed at the first token."""
        request = self._request(fields)
        started_at = time.monotonic()
        log = await self._service.start(JobSpec(LOCAL, request, JobOptions(resumable=False)))
        async for event in _events(log):
            self.saw_reasoning |= event["type"] == "reasoning"
            if event["type"] in _CONTENT:
                if self.first_token_seconds is None:
                    self.first_token_seconds = time.monotonic() - started_at
                if stop_early:
                    stop_early = False
                    await self._service.stop(log)
        return self._kept(cast(Done | Error, records.decode(log.records[-1])))

    async def go_on(self, fields: JsonObject, text: str) -> Done:
        """Continue an answer from `text`, as a process does that takes its stream over."""
        request = self._request(fields)
        completion = Completion(
            self._alias.applied_to(request) if self._alias else request,
            self._service.targets(self._model),
            frozenset(KINDS),
            Observer(),
            BillingContext(),
            cap=None,
            recovery=Recovery("crash", [{"type": "delta", "content": text}]),
        )
        completion.lost.clear()  # no attempt was really lost, so none is reported
        try:
            done = await completion.run(lambda _: None)
        except GatewayError as error:
            self.endings.append(completion.failed(error))
            raise CheckError("the model did not go on from the middle of its answer") from None
        return self._kept(done)

    def _request(self, fields: JsonObject) -> Request:
        return parse(Request, {"model": self._model, "maxTokens": _MAX_TOKENS} | fields)

    def _kept(self, ending: Done | Error) -> Done:
        self.endings.append(ending)
        if ending["type"] == "error":
            raise CheckError(ending["message"], ending["code"])
        return ending


async def _events(log: Log) -> AsyncIterator[Event]:
    news = asyncio.Event()
    with closing(Reader(log)) as reader:
        reader.on_news = news.set
        while not reader.is_over:
            news.clear()
            batch = reader.take()
            for record in batch:
                yield records.decode(record)
            if not batch:
                await news.wait()
