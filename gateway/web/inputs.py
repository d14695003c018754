"""Reading what an HTTP request says: who sent it, its JSON, and where it wants to resume."""

import hashlib
from typing import Any
from urllib.parse import quote

from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest

from gateway.access.callers import Caller
from gateway.config.schema import Config
from gateway.core import jsonio
from gateway.core.errors import Code, GatewayError, invalid
from gateway.core.request import Request, parse
from gateway.core.validation import unknown
from gateway.service import Service
from gateway.streams.records import Position, position_after
from gateway.streams.store import Name

_REQUEST_PARAMETERS = ("model", "agent", "prompt", "system")
_QUERY_PARAMETERS = (
    *_REQUEST_PARAMETERS,
    "request",
    "token",
    "lastEventId",
    "idempotencyKey",
    "ping",
)


def service_of(http: HttpRequest) -> Service:
    service: Service = http.app.state.service
    return service


def config_of(http: HttpRequest) -> Config:
    return service_of(http).snapshot.config


def prefix_of(http: HttpRequest) -> str:
    """The path that the gateway is mounted under, for the URLs that it hands out."""
    return quote(http.scope.get("root_path", "").rstrip("/"))


def caller_of(http: HttpRequest) -> Caller:
    authenticator = service_of(http).snapshot.authenticator
    return authenticator.authenticate(
        http.headers.get("authorization"), http.query_params.get("token")
    )


async def read_json(http: HttpRequest) -> Any:
    """The body, whatever its `Content-Type`: a bare `curl -d` calls it a form."""
    return _decode(await _read_body(http), "the body")


async def request_from_body(http: HttpRequest) -> Request:
    return parse(Request, await read_json(http))


async def repeatable_request(http: HttpRequest) -> tuple[Request, Name | None]:
    """With an idempotency key, also a name that only a repeat of this request has."""
    if http.method == "POST":
        text = await _read_body(http)
        data = _decode(text, "the body")
    else:
        data = _data_from_query(http)
        text = jsonio.dumps(data)
    key = http.headers.get("idempotency-key") or http.query_params.get("idempotencyKey")
    name = (
        Name(f"once/{hashlib.sha256(text + key.encode()).hexdigest()}", once=True) if key else None
    )
    return parse(Request, data), name


async def _read_body(http: HttpRequest) -> bytes:
    limit = config_of(http).limits.max_request_bytes
    too_large = f"the request is over {limit} bytes (limits.max_request_bytes); send less"
    if int(http.headers.get("content-length", 0)) > limit:
        raise GatewayError(Code.TOO_LARGE, too_large)
    chunks, size = [], 0
    try:
        async for chunk in http.stream():
            size += len(chunk)
            if size > limit:
                raise GatewayError(Code.TOO_LARGE, too_large)
            chunks.append(chunk)
    except ClientDisconnect:
        raise GatewayError(Code.INVALID_REQUEST, "the body was cut short") from None
    return b"".join(chunks)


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
