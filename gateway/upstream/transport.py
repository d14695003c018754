"""An httpx transport on aiohttp's connections, for the addresses that the configuration names.

httpx's own transport costs much more for each token, and its pool does not cope with thousands of
connections. Unlike `httpx-aiohttp`, this one puts no generator between a read and its parser.
"""

import asyncio
import io
import math
import socket
import ssl
import time
import urllib.request
from collections.abc import AsyncIterator
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any, Self, cast
from urllib.parse import urlsplit

import aiohttp.http
import httpx
import httpx2
from yarl import URL

from gateway.model.errors import ConfigError
from gateway.util.addresses import is_loopback
from gateway.util.jsonio import LARGE_BYTES

NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError)
JSON_HEADERS = {
    "content-type": "application/json",
    # A server that compresses holds tokens back until it has enough of them.
    "accept-encoding": "identity",
    "user-agent": "llm-stream-gateway",
}

_KEEP_ALIVE_SECONDS = 30
_KEEPALIVE_OPTIONS = {
    "TCP_KEEPIDLE": 60,
    "TCP_KEEPALIVE": 60,
    "TCP_KEEPINTVL": 15,
    "TCP_KEEPCNT": 4,
}
_STALE_WITHIN_SECONDS = 2  # after longer, the server may have been working on the request
_SLICE_BYTES = 16 * 1024
_TURN_SECONDS = 0.0005


class Transport(httpx.AsyncBaseTransport):
    """A connection pool of any size, which keeps no cookies and follows no redirects."""

    def __init__(
        self,
        url: str,
        connect_timeout_seconds: float | None = None,
        *,
        ca_bundle: str | None = None,
        may_resend: bool = False,
    ) -> None:
        """With `may_resend`, a request that meets a stale connection is sent again.

        That is not for a tool: one that hangs up may already have acted.
        """
        self._may_resend = may_resend
        self._proxy = proxy_for(url)
        self._tls = _tls_context(ca_bundle) if urlsplit(url).scheme == "https" else True
        self._timeout = aiohttp.ClientTimeout(connect=connect_timeout_seconds)

    @cached_property
    def _pool(self) -> aiohttp.ClientSession:
        tracing = aiohttp.TraceConfig()
        tracing.on_connection_reuseconn.append(_note_reuse)
        return self._session([tracing], keepalive_timeout=_KEEP_ALIVE_SECONDS)

    @cached_property
    def _unpooled(self) -> aiohttp.ClientSession:
        return self._session([], force_close=True)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        reuse: dict[str, float] = {}
        try:
            response = await self._send(self._pool, request, reuse)
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError):
            # A load balancer that has dropped an idle connection resets it at its next use. The
            # rest of the pool is as old, so the request goes again on a new connection.
            is_stale = time.monotonic() - reuse.get("at", -math.inf) < _STALE_WITHIN_SECONDS
            if not (is_stale and self._may_resend):
                raise
            response = await self._send(self._unpooled, request, reuse)
        # aiohttp inflates a body a bounded piece at a time. httpx would do so in one step, and a
        # megabyte of gzip can hold a gigabyte.
        headers = [pair for pair in response.raw_headers if pair[0].lower() != b"content-encoding"]
        return httpx.Response(response.status, headers=headers, stream=_Body(response))

    async def aclose(self) -> None:
        await self._pool.close()
        await self._unpooled.close()

    def _session(self, tracing: list[aiohttp.TraceConfig], **pooling: Any) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=_new_socket, **pooling),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=self._timeout,
            trace_configs=tracing,
        )

    async def _send(
        self, session: aiohttp.ClientSession, request: httpx.Request, reuse: dict[str, float]
    ) -> aiohttp.ClientResponse:
        body = request.content
        return await session.request(
            request.method,
            URL(str(request.url), encoded=True),  # or yarl would requote a signed path
            headers=request.headers.multi_items(),
            data=io.BytesIO(body) if len(body) > LARGE_BYTES else body,  # written in pieces
            allow_redirects=False,
            proxy=self._proxy,
            ssl=self._tls,
            trace_request_ctx=reuse,
        )


class _Body(httpx.AsyncByteStream):
    """A response's chunks, with a backlog cut into slices so that other streams get their turn.

    Without that, a full core reads ever larger backlogs in ever longer turns of the loop, and
    health checks, Stop and Redis all wait for seconds.
    """

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self._read = response.content.readany
        self._backlog = memoryview(b"")
        self._turn_began_at = 0.0

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if not self._backlog:
            chunk = await self._read()
            if not chunk:
                raise StopAsyncIteration
            if len(chunk) <= _SLICE_BYTES:
                return chunk
            self._backlog = memoryview(chunk)
        if time.monotonic() - self._turn_began_at > _TURN_SECONDS:
            await asyncio.sleep(0)
            self._turn_began_at = time.monotonic()
        chunk = bytes(self._backlog[:_SLICE_BYTES])
        self._backlog = self._backlog[_SLICE_BYTES:] or memoryview(b"")  # lets go of its buffer
        return chunk

    async def aclose(self) -> None:
        self._response.release()  # which closes the connection if the body is unfinished


async def _note_reuse(session: object, context: SimpleNamespace, params: object) -> None:
    context.trace_request_ctx["at"] = time.monotonic()


def _new_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Make a socket with TCP keepalive, or a NAT would forget it while a model thinks silently."""
    new = socket.socket(*address[:3])
    new.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    for name, value in _KEEPALIVE_OPTIONS.items():
        if hasattr(socket, name):  # each system has some of them
            new.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return new


def chunks_of(response: httpx.Response) -> AsyncIterator[bytes]:
    """The body's chunks, without the three generators that `aiter_bytes` would put between."""
    return aiter(cast(httpx.AsyncByteStream, response.stream))


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for `url`, unless `NO_PROXY` exempts it."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(urlsplit(url).scheme) or proxies.get("all")
    if not proxy or is_loopback(urlsplit(url).hostname or ""):
        return None
    from requests.utils import should_bypass_proxies  # slow to import, and seldom needed

    if should_bypass_proxies(url, no_proxy=proxies.get("no", "").replace("*.", ".")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if (scheme := urlsplit(proxy).scheme) not in ("http", "https"):
        raise ConfigError(
            f"the proxy for {urlsplit(url).hostname} is {scheme}, which is not supported; "
            "set HTTPS_PROXY to an HTTP proxy, or add the host to NO_PROXY"
        )
    return proxy


@cache  # reading the certificates takes longer than the rest of start-up
def _tls_context(ca_bundle: str | None) -> ssl.SSLContext:
    """Trust `ca_bundle`, or else `SSL_CERT_FILE`, or else the system's own store."""
    try:
        return (
            ssl.create_default_context(cafile=ca_bundle)
            if ca_bundle
            else httpx2.create_ssl_context()
        )
    except OSError as error:
        raise ConfigError(
            f"{ca_bundle or 'SSL_CERT_FILE'}: no certificates there: {error.strerror}"
        ) from None
