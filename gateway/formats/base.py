"""What a client format supplies: it decodes requests, encodes events, and describes its routes.

Everything between decoding and encoding is the gateway's one path. A format's `Exchange` turns an
HTTP request into a `JobSpec`, and the service does the rest, so permissions, limits, fallback,
agents and metrics hold for every format without its knowing of them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Self

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from gateway.auth.callers import Caller
from gateway.auth.permissions import end_user
from gateway.http.requests import Posted, caller_of, read_posted, repeat_age_seconds, service_of
from gateway.http.responses import naming_stream
from gateway.model.errors import FieldPath, GatewayError
from gateway.model.request import Request, parse
from gateway.service.job_spec import JobOptions, JobSpec
from gateway.service.middleware import MiddlewareFactory
from gateway.streams.log import Log
from gateway.util.jsonio import JsonObject
from gateway.util.offload import offload_if_large


class Format(NamedTuple):
    """A client format, as the application registers it."""

    routes: Sequence[Route]
    refuse: Callable[[HttpRequest, GatewayError], Response]
    """Makes the response to any error on those routes, in the form that their clients read."""
    paths: JsonObject
    """Those routes, for the OpenAPI document."""
    middleware: Mapping[str, MiddlewareFactory] = {}
    """What its `JobOptions` may ask to have run around a job."""


class Exchange(ABC):
    """One request for an answer in a client's format, from its body to its response.

    A subclass reads the posted JSON in its constructor. For a large body, the constructor, `decode`
    and `options` run in a thread.
    """

    def __init__(self, http: HttpRequest, caller: Caller, posted: Posted) -> None:
        self.http = http
        self.caller = caller

    async def load_references(self) -> int:
        """Fetch the stored things that the request refers to, and return their size in bytes."""
        return 0

    @abstractmethod
    def decode(self) -> Any:
        """Return the unified request, as JSON."""

    def complete(self, request: Request) -> Request:
        """Add to the validated request what JSON cannot carry."""
        return request

    @abstractmethod
    def options(self) -> JobOptions:
        """Say how the stream is to be logged and kept."""

    def client_field(self, field: FieldPath) -> FieldPath:
        """Say where a field of the unified request stands in what the client posted."""
        return field

    @abstractmethod
    async def respond(self, log: Log) -> Response:
        """Answer from the stream, which for a repeated request is the first one's."""

    @classmethod
    async def endpoint(cls, http: HttpRequest) -> Response:
        exchange, spec = await cls.read(http)
        with exchange._naming_client_fields():
            log = await service_of(http).start(spec, repeat_age_seconds(http), http.is_disconnected)
        del spec  # the response may last for minutes, and needs none of it
        return naming_stream(log.id, await exchange.respond(log))

    @classmethod
    async def read(cls, http: HttpRequest) -> tuple[Self, JobSpec]:
        """Authenticate, read and decode a request, and start nothing."""
        caller = await caller_of(http)
        caller.check_current()
        with service_of(http).receiving() as upload:
            exchange, posted = await read_posted(http, upload, partial(cls, http, caller))
            size = upload.size + await exchange.load_references()
            request, options = await offload_if_large(size, exchange._translate)
        options = options._replace(
            request_digest=posted.digest, request_bytes=size, trace_headers=posted.trace_headers
        )
        with exchange._naming_client_fields():
            return exchange, JobSpec(end_user(caller, request.user).identity, request, options)

    def _translate(self) -> tuple[Request, JobOptions]:
        unified = self.decode()
        with self._naming_client_fields():
            return self.complete(parse(Request, unified)), self.options()

    @contextmanager
    def _naming_client_fields(self) -> Iterator[None]:
        try:
            yield
        except GatewayError as error:
            error.field = self.client_field(error.field)
            raise
