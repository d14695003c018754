"""What a client format supplies: it decodes, encodes, refuses and describes.

Everything between decoding and encoding is the gateway's one path, so access rules, limits,
fallback and metrics hold for a format without its knowing of them. The seam does two more
things for every format: an agent that is named as the `model` answers with the events of a model
(`agents.py`), and signed thinking that a client has dropped is put back (`turns.py`).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Self

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from gateway.auth.callers import Caller
from gateway.http.requests import caller_of, config_of, read_posted, service_of
from gateway.model.errors import FieldPath, GatewayError
from gateway.model.request import Request, parse
from gateway.service import agent_as_model, kept_turns
from gateway.service.conversation_store import ConversationStore
from gateway.service.middleware import WithWarnings
from gateway.service.request_context import RequestContext
from gateway.service.service import Delivery
from gateway.streams.log import Log
from gateway.util.jsonio import JsonObject
from gateway.util.offload import offload_if_large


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
    def client_field(self, field: FieldPath) -> FieldPath:
        """Where a field of the unified request stands in what the client posted."""

    @abstractmethod
    async def respond(self, log: Log) -> Response: ...

    async def recall(self, conversations: ConversationStore) -> None:  # noqa: B027 - few formats have any need
        """Fetches what the request only refers to, before `decode`."""

    @classmethod
    async def endpoint(cls, http: HttpRequest) -> Response:
        caller = caller_of(http)
        caller.check_current()
        # A function of its own, so that the unified request is not held while a response waits.
        translation, log = await cls._start(http, caller)
        return await translation.respond(log)

    @classmethod
    async def _start(cls, http: HttpRequest, caller: Caller) -> tuple[Self, Log]:
        service, conversations = service_of(http), conversation_store_of(http, caller)
        posted = await read_posted(http, partial(cls, http))
        translation = posted.value
        with service.store.memory_limiter.holding(posted.size):
            await translation.recall(conversations)
            size = posted.size + conversations.recalled_bytes
            passage, delivery = await offload_if_large(size, translation._translate)
            is_served_agent = agent_as_model.names_an_agent(passage.request, config_of(http))
            await kept_turns.restore(passage, conversations, size, is_served_agent=is_served_agent)
        posted = posted._replace(size=posted.size + conversations.recalled_bytes)
        with translation._in_its_words(passage):
            if is_served_agent:
                agent_as_model.address(passage, caller, delivery.event_types or frozenset())
            if passage.warnings:
                passage.wrappers.append(partial(WithWarnings, passage.warnings))
            delivery = delivery._replace(wrappers=[*passage.wrappers, *delivery.wrappers])
            log = await service.start(caller, passage.request, posted.delivered(delivery))
        return translation, log

    def _translate(self) -> tuple[RequestContext, Delivery]:
        """For a large body this runs in a thread."""
        unified = self.decode()
        with self._in_its_words():
            return RequestContext(parse(Request, unified)), self.delivery()

    @contextmanager
    def _in_its_words(self, passage: RequestContext | None = None) -> Iterator[None]:
        try:
            yield
        except GatewayError as error:
            error.field = self.client_field(
                passage.as_decoded(error.field) if passage else error.field
            )
            raise


def conversation_store_of(http: HttpRequest, caller: Caller) -> ConversationStore:
    config = config_of(http)
    seconds, max_bytes = config.streams.turn_retention_seconds, config.limits.max_request_bytes
    return ConversationStore(service_of(http).store.key_values, caller.id, seconds, max_bytes)
