"""HTTP responses that are not a running stream: JSON, and errors that any client can read."""

import math
from collections.abc import Mapping

from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from gateway.model.errors import Code, GatewayError
from gateway.streams import records
from gateway.util import jsonio

EVENT_STREAM = "text/event-stream"
UNBUFFERED = {"cache-control": "no-store, no-transform", "x-accel-buffering": "no"}


def json_response(
    value: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    headers = {"cache-control": "no-store", **(headers or {})}
    return Response(jsonio.dumps(value), status, headers, "application/json")


def short_stream(body: bytes) -> Response:
    """Make an event stream whose whole body is already known."""
    return Response(body, headers=UNBUFFERED, media_type=EVENT_STREAM)


def naming_stream(stream_id: str, response: Response) -> Response:
    """Add the header by which a client finds its stream in the log and the console."""
    response.headers["x-stream-id"] = stream_id
    return response


def error_headers(code: Code, retry_after_seconds: float | None = None) -> dict[str, str]:
    if code is Code.UNAUTHORIZED:
        return {"www-authenticate": "Bearer"}
    if code.http_status in (429, 503):
        return {"retry-after": str(max(1, math.ceil(retry_after_seconds or 0)))}
    return {}


def error_response(http: HttpRequest, error: GatewayError) -> Response:
    status = error.code.http_status
    headers = error_headers(error.code, error.retry_after_seconds)
    is_event_source = http.method == "GET" and EVENT_STREAM in http.headers.get("accept", "")
    if not is_event_source or status in (401, 403):
        return json_response({"error": error.failure()}, status, headers)
    # EventSource can read neither a status nor its body. The id is an ending's, so that its
    # reconnect gets the 204 that stops it.
    event = records.encode_ending(b"refused", {"type": "error", **error.failure()})
    response = short_stream(records.RETRY + event)
    response.headers.update(headers)
    return response
