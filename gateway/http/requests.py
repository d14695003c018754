"""Reading what an HTTP request says: who sent it, its JSON, and where it wants to resume."""

import hashlib
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar
from urllib.parse import quote

from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest

from gateway.auth.callers import Caller
from gateway.config.schema import Config
from gateway.model.errors import Code, GatewayError, invalid
from gateway.model.validation import unknown
from gateway.service.service import Delivery, Service
from gateway.streams.records import Position, position_after
from gateway.util import jsonio
from gateway.util.offload import offload_if_large

_REQUEST_PARAMETERS = ("model", "agent", "prompt", "system")
_QUERY_PARAMETERS = (
    *_REQUEST_PARAMETERS,
    "request",
    "token",
    "lastEventId",
    "idempotencyKey",
    "ping",
)
_TRACE_HEADERS = ("traceparent", "tracestate")

_T = TypeVar("_T")


def service_of(http: HttpRequest) -> Service:
    service: Service = http.app.state.service
    return service


def config_of(http: HttpRequest) -> Config:
    return service_of(http).runtime.config


def prefix_of(http: HttpRequest) -> str:
    """The path that the gateway is mounted under, for the URLs that it hands out."""
    return quote(http.scope.get("root_path", "").rstrip("/"))


def route_path(http: HttpRequest) -> str:
    path: str = http.scope["path"]
    return path.removeprefix(http.scope.get("root_path", ""))


def caller_of(http: HttpRequest) -> Caller:
    service, headers = service_of(http), http.headers
    # Anthropic's SDKs send their key in a header of its own.
    authorization = headers.get("authorization") or f"Bearer {headers.get('x-api-key', '')}"
    try:
        return service.runtime.authenticator.authenticate(
            authorization, http.query_params.get("token")
        )
    except GatewayError as error:
        service.observer.credential_refused(http.scope["route"].path, error.reason)
        raise


class Posted(NamedTuple, Generic[_T]):
    """A request for a new stream, as a route has made sense of it."""

    value: _T
    once: list[str]
    size: int
    trace_headers: dict[str, str]

    def delivered(self, delivery: Delivery) -> Delivery:
        return delivery._replace(
            once=self.once, request_bytes=self.size, trace_headers=self.trace_headers
        )


async def read_json(http: HttpRequest) -> Any:
    """The body, whatever its `Content-Type`: a bare `curl -d` calls it a form."""
    body = await _read_body(http)
    return await offload_if_large(len(body), lambda: _decode(body, "the body"))


async def read_posted(http: HttpRequest, understand: Callable[[Any], _T]) -> Posted[_T]:
    """`understand` is given the JSON of the body, or of the query if the request has no body."""
    service = service_of(http)
    key = http.headers.get("idempotency-key") or http.query_params.get("idempotencyKey")
    text = await _read_body(http) if http.method == "POST" else jsonio.dumps(_data_from_query(http))
    if not key:  # a refusal is cheapest before parsing, but a repeat must be let through
        service.manager.check_room(config_of(http).limits, len(text))

    trace = {name: http.headers[name] for name in _TRACE_HEADERS if name in http.headers}

    def work() -> Posted[_T]:
        data = _decode(text, "the body")
        return Posted(
            understand(data), _once(http, key, text, data) if key else [], len(text), trace
        )

    with service.store.memory_limiter.holding(len(text)):
        return await offload_if_large(len(text), work)


def _once(http: HttpRequest, key: str, text: bytes, data: Any) -> list[str]:
    """The names of a request with an idempotency key: the same however its JSON is written."""
    path = route_path(http)
    # `useChat` may choose its model in the URL. A GET's query is in `data` already.
    chosen = [http.query_params.get(name) for name in ("model", "agent") if name not in data]
    canonical = jsonio.dumps([path, chosen, data], sort_keys=True)
    # A released replica, which may be sharing Redis, knows a request only by its exact bytes.
    forms = [canonical, text] if path == "/v1/stream" else [canonical]
    return [f"once/{hashlib.sha256(form + key.encode()).hexdigest()}" for form in forms]


async def _read_body(http: HttpRequest) -> bytes:
    service, limits = service_of(http), config_of(http).limits
    limit = limits.max_request_bytes
    too_large = f"the request is over {limit} bytes (limits.max_request_bytes); send less"
    if int(http.headers.get("content-length", 0)) > limit:
        raise GatewayError(Code.TOO_LARGE, too_large)
    chunks, size = [], 0
    try:
        async for chunk in http.stream():
            chunks.append(chunk)
            size += len(chunk)
            service.store.memory_limiter.change_for_request(len(chunk))
            if size > limit:
                raise GatewayError(Code.TOO_LARGE, too_large)
            if size > jsonio.LARGE_BYTES:  # many uploads at once could take any amount of memory
                service.manager.check_upload(size)
        return b"".join(chunks)
    except ClientDisconnect:
        raise GatewayError(Code.INVALID_REQUEST, "the body was cut short") from None
    finally:
        service.store.memory_limiter.change_for_request(-size)


def _data_from_query(http: HttpRequest) -> Any:
    query = http.query_params
    for name in query:
        if name not in _QUERY_PARAMETERS:
            advice = "put other fields in `request=<JSON>`"
            problem = unknown("query parameter", name, _QUERY_PARAMETERS)
            raise GatewayError(Code.INVALID_REQUEST, f"{problem}; {advice}")
        if len(query.getlist(name)) > 1:
            raise invalid(name, "given more than once in the query")
    data = _decode(query["request"], "`request`") if "request" in query else {}
    for name in _REQUEST_PARAMETERS:
        if name in query and isinstance(data, dict):
            if name in data:
                raise invalid(name, "given both in the query and in `request`")
            data[name] = query[name]
    return data


def resume_position(http: HttpRequest) -> Position | None:
    event_id = http.headers.get("last-event-id") or http.query_params.get("lastEventId")
    return position_after(event_id) if event_id else None


def _decode(text: bytes | str, what: str) -> Any:
    try:
        return jsonio.loads(text)
    except ValueError as error:
        raise GatewayError(Code.INVALID_REQUEST, f"{what} is not valid JSON: {error}") from None
