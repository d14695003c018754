"""Reading what an HTTP request says: who sent it, its JSON, and where it wants to resume."""

import hashlib
import re
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest

from gateway.auth.callers import Caller
from gateway.auth.permissions import end_user
from gateway.config.schema import Config
from gateway.http.identify import signed_in_user
from gateway.model.errors import Code, GatewayError, invalid
from gateway.model.validation import unknown
from gateway.service.load_shedding import Upload
from gateway.service.service import Service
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
    "repeatAfter",
    "ping",
    "user",
)
_TRACE_HEADERS = ("traceparent", "tracestate")

_T = TypeVar("_T")


def service_of(http: HttpRequest) -> Service:
    service: Service = http.app.state.service
    return service


def config_of(http: HttpRequest) -> Config:
    return service_of(http).config


def prefix_of(http: HttpRequest) -> str:
    """Return the path that the gateway is mounted under, for the URLs that it hands out."""
    return quote(http.scope.get("root_path", "").rstrip("/"))


def route_path(http: HttpRequest) -> str:
    path: str = http.scope["path"]
    return path.removeprefix(http.scope.get("root_path", ""))


async def caller_of(http: HttpRequest) -> Caller:
    """Authenticate a request, as the end user whom its header or its query names, if any."""
    headers, query = http.headers, http.query_params
    # Anthropic's SDKs send their key in a header of its own.
    authorization = headers.get("authorization") or f"Bearer {headers.get('x-api-key', '')}"
    route = http.scope["route"].path
    config = config_of(http)
    user = partial(signed_in_user, http, config) if config.auth.identify else None
    caller = await service_of(http).authenticate(authorization, query.get("token"), route, user)
    if (name := caller.key.subject_header) and not caller.is_end_user:
        # Starlette reads a header as Latin-1, and clients write a user's name in UTF-8.
        named = headers.get(name, "").encode("latin-1").decode(errors="backslashreplace")
        caller = end_user(caller, named.strip())
    return end_user(caller, query.get("user"))


class Posted(NamedTuple):
    """What a request for a new stream says, before any format has read it."""

    data: Any
    digest: str | None
    """Of the request and its idempotency key, if it has one."""
    trace_headers: dict[str, str]


async def read_json(http: HttpRequest) -> Any:
    """Read the body as JSON, whatever its `Content-Type`: a bare `curl -d` calls it a form."""
    with service_of(http).receiving() as upload:
        body = await _read_body(http, upload)
        return await offload_if_large(len(body), lambda: _decode(body, "the body"))


async def read_posted(
    http: HttpRequest, upload: Upload, understand: Callable[[Posted], _T]
) -> tuple[_T, Posted]:
    """Give `understand` the JSON of the body, or of the query if the request has no body."""
    key = http.headers.get("idempotency-key") or http.query_params.get("idempotencyKey")
    if http.method == "POST":
        text = await _read_body(http, upload)
    else:
        upload.grow(len(text := jsonio.dumps(_data_from_query(http))))
    if not key:  # a repeat must be let through, and only its JSON tells whether this is one
        upload.shed_early()
    trace = {name: http.headers[name] for name in _TRACE_HEADERS if name in http.headers}

    def work() -> tuple[_T, Posted]:
        data = _decode(text, "the body")
        posted = Posted(data, _request_digest(http, key, data) if key else None, trace)
        return understand(posted), posted

    return await offload_if_large(len(text), work)


def _request_digest(http: HttpRequest, key: str, data: Any) -> str:
    """Hash a request with its idempotency key, in the same way however its JSON is written."""
    # `useChat` may choose its model in the URL. A GET's query is in `data` already.
    given = data if isinstance(data, dict) else ()
    chosen = [http.query_params.get(name) for name in ("model", "agent") if name not in given]
    canonical = jsonio.dumps([route_path(http), chosen, data], sort_keys=True)
    return hashlib.sha256(canonical + key.encode()).hexdigest()


async def _read_body(http: HttpRequest, upload: Upload) -> bytes:
    upload.check_size(int(http.headers.get("content-length", 0)))
    chunks = []
    try:
        async for chunk in http.stream():
            chunks.append(chunk)
            upload.grow(len(chunk))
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


def check_query(http: HttpRequest, known: Collection[str]) -> None:
    """Refuse a query parameter that the route does not take."""
    for name in http.query_params:
        if name not in known:
            raise invalid((), unknown("query parameter", name, known))


def query_switch(http: HttpRequest, name: str) -> bool:
    match http.query_params.get(name, "false").lower():
        case "true" | "1":
            return True
        case "false" | "0":
            return False
    raise invalid(name, "should be true or false")


def repeat_age_seconds(http: HttpRequest) -> float:
    """Read how long ago a request with an idempotency key was first sent, if its client says."""
    text = http.query_params.get("repeatAfter", "0")
    if not re.fullmatch(r"[0-9]{1,20}(\.[0-9]{1,20})?", text):
        raise invalid("repeatAfter", "should be a number of seconds")
    return float(text)


def resume_position(http: HttpRequest) -> Position | None:
    event_id = http.headers.get("last-event-id") or http.query_params.get("lastEventId")
    return position_after(event_id) if event_id else None


def _decode(text: bytes | str, what: str) -> Any:
    try:
        return jsonio.loads(text)
    except ValueError as error:
        raise GatewayError(Code.INVALID_REQUEST, f"{what} is not valid JSON: {error}") from None
