"""What a client format supplies: it decodes, encodes, refuses and describes.

Everything between decoding and encoding is the gateway's one path, so access rules, limits,
fallback and metrics hold for a format without its knowing of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Self

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from gateway.core.errors import FieldPath, GatewayError
from gateway.core.jsonio import JsonObject
from gateway.core.request import Request, parse
from gateway.service import Delivery
from gateway.streams.log import Log
from gateway.web.inputs import caller_of, read_posted, service_of


class Format(NamedTuple):
    routes: Sequence[Route]
    refuse: Callable[[HttpRequest, GatewayError], Response]
    """The response to any error on those routes, in the form that their clients read."""
    paths: JsonObject
    """Those routes, for the OpenAPI document."""


class Translation(ABC):
    """One request in a client's format, from its body to its response."""

    @abstractmethod
    def __init__(self, http: HttpRequest, posted: Any) -> None: ...

    @abstractmethod
    def decode(self) -> JsonObject:
        """The unified request, as JSON."""

    @abstractmethod
    def delivery(self) -> Delivery: ...

    @abstractmethod
    def spell(self, field: FieldPath) -> FieldPath:
        """Where a field of the unified request stands in what the client posted."""

    @abstractmethod
    async def respond(self, log: Log) -> Response: ...

    @classmethod
    async def endpoint(cls, http: HttpRequest) -> Response:
        caller = caller_of(http)
        caller.check_current()
        posted = await read_posted(http, partial(cls._translate, http))
        translation, request, delivery = posted.value
        with translation._in_its_words():
            log = await service_of(http).start(caller, request, posted.delivered(delivery))
        return await translation.respond(log)

    @classmethod
    def _translate(cls, http: HttpRequest, posted: Any) -> tuple[Self, Request, Delivery]:
        """For a large body this runs in a thread."""
        translation = cls(http, posted)
        unified = translation.decode()
        with translation._in_its_words():
            return translation, parse(Request, unified), translation.delivery()

    @contextmanager
    def _in_its_words(self) -> Iterator[None]:
        try:
            yield
        except GatewayError as error:
            error.field = self.spell(error.field)
            raise
