"""One check's requests, sent through the service as a client's would be, and what they cost."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import closing
from typing import cast

from gateway.auth.callers import LOCAL
from gateway.model.events import Done, Error, Event, RequestWarning
from gateway.model.request import Request, parse
from gateway.service.job_spec import JobOptions, JobSpec
from gateway.service.service import Service
from gateway.streams import records
from gateway.streams.log import Log, Reader
from gateway.util.jsonio import JsonObject

_MAX_TOKENS = 4096  # room for a model that thinks although it was not asked to
_CONTENT = ("delta", "reasoning", "tool-args", "tool-call")


class CheckError(Exception):
    """Says why a check failed: in the provider's own words, if it gave any."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


class Session:
    def __init__(self, service: Service, model: str) -> None:
        self.endings: list[Done | Error] = []
        self.first_token_seconds: float | None = None  # of the first request
        self.saw_reasoning = False
        self._service = service
        self._model = model

    @property
    def is_sandbox(self) -> bool:
        targets = self._service.targets(self._model)
        return all(target.provider.settings.type == "sandbox" for target in targets)

    @property
    def warnings(self) -> list[RequestWarning]:
        """Each once, though every request of a check may have it."""
        every = (warning for ending in self.endings for warning in ending.get("warnings", ()))
        return list({(w["field"], w["message"]): w for w in every}.values())

    async def ask(self, fields: JsonObject, *, stop_early: bool = False) -> Done:
        """With `stop_early`, Stop is pressed at the first token."""
        request = parse(Request, {"model": self._model, "maxTokens": _MAX_TOKENS} | fields)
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
        ending = cast(Done | Error, records.decode(log.records[-1]))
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
