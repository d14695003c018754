"""Requests from a page on another origin, in a form that needs no CORS preflight.

A browser sends a preflight before a DELETE, and before any request with `Authorization`. Chromium
keeps a preflight open even after its request is aborted, so a few retries during a stall use up the
browser's six connections to the gateway for good. A URL is no place for the credential, since
proxies log it. The browser client therefore sends what CORS calls a simple request:

    POST /v1/streams/s_Zk3vQ?_method=DELETE
    Content-Type: text/plain

    <the credential, or nothing>
    <the request's own body, if it has one>

This middleware turns that into the ordinary request, so that no route knows the difference.
"""

from collections.abc import Collection
from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request as HttpRequest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.http.responses import error_response
from gateway.model.errors import Code, GatewayError, invalid

_PARAMETER = "_method"
_METHODS = ("GET", "POST", "DELETE")
_MAX_CREDENTIAL_BYTES = 64 * 1024  # This much is read before the caller is known.


class SimpleRequestMiddleware:
    """Unwraps a POST that has `?_method=`, if it comes from one of the allowed origins."""

    def __init__(self, app: ASGIApp, origins: Collection[str]) -> None:
        self._app = app
        self._origins = origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope.get("method") == "POST" and scope["query_string"]:
            http = HttpRequest(scope, receive)
            if _PARAMETER in http.query_params:
                try:
                    scope, receive = await self._unwrap(http)
                except GatewayError as error:
                    app = error_response(http, error)
        await app(scope, receive, send)

    async def _unwrap(self, http: HttpRequest) -> tuple[Scope, Receive]:
        # This is the check that the preflight would have made.
        if "*" not in self._origins and http.headers.get("origin") not in self._origins:
            message = "this page's origin may not use the gateway; add it to server.cors_origins"
            raise GatewayError(Code.FORBIDDEN, message)
        if (method := http.query_params[_PARAMETER]) not in _METHODS:
            raise invalid(_PARAMETER, f"should be one of {', '.join(_METHODS)}")
        credential, rest = await _split_first_line(http.receive)

        query = [item for item in http.query_params.multi_items() if item[0] != _PARAMETER]
        scope = {**http.scope, "method": method, "query_string": urlencode(query).encode()}
        headers = MutableHeaders(scope=scope)
        if credential:
            headers["authorization"] = f"Bearer {credential.decode('latin-1')}"
        if "content-length" in headers:
            headers["content-length"] = str(int(headers["content-length"]) - len(credential) - 1)
        unread = [rest]

        async def receive() -> Message:
            return unread.pop() if unread else await http.receive()

        return scope, receive


async def _split_first_line(receive: Receive) -> tuple[bytes, Message]:
    """Read the body's first line. Return it, and a message with whatever came after it."""
    line = bytearray()
    while True:
        message = await receive()
        start, newline, rest = message.get("body", b"").partition(b"\n")
        line += start
        if len(line) > _MAX_CREDENTIAL_BYTES or not (newline or message.get("more_body")):
            reason = "the body should begin with a line that is empty or holds the credential"
            raise invalid(_PARAMETER, reason)
        if newline:
            return bytes(line), {**message, "body": rest}
