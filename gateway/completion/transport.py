"""An httpx transport on aiohttp's connections, for the addresses that the configuration names.

httpx's own transport costs much more for each token, and its pool does not cope with thousands of
connections. Unlike `httpx-aiohttp`, this one puts no generator between a read and its parser.
"""

import ssl
import urllib.request
from collections.abc import AsyncIterator
from functools import cache, cached_property
from typing import cast
from urllib.parse import urlsplit

import aiohttp.http
import httpx
from yarl import URL

from gateway.core.addresses import is_loopback

NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError)
JSON_HEADERS = {
    "content-type": "application/json",
    # A server that compresses holds tokens back until it has enough of them.
    "accept-encoding": "identity",
    "user-agent": "llm-stream-gateway",
}

_KEEP_ALIVE_SECONDS = 30


class Transport(httpx.AsyncBaseTransport):
    """A pool of any size, which keeps no cookies and follows no redirects."""

    def __init__(self, url: str, connect_timeout_seconds: float | None = None) -> None:
        self._proxy = _proxy_for(url)
        self._tls = _tls_context() if urlsplit(url).scheme == "https" else True
        self._timeout = aiohttp.ClientTimeout(connect=connect_timeout_seconds)

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=self._timeout,
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        response = await self._session.request(
            request.method,
            URL(str(request.url), encoded=True),  # or yarl would requote a signed path
            headers=request.headers.multi_items(),
            data=request.content,
            allow_redirects=False,
            proxy=self._proxy,
            ssl=self._tls,
        )
        # aiohttp inflates a body a bounded piece at a time. httpx would do so in one step, and a
        # megabyte of gzip can hold a gigabyte.
        headers = [pair for pair in response.raw_headers if pair[0].lower() != b"content-encoding"]
        return httpx.Response(response.status, headers=headers, stream=_Body(response))

    async def aclose(self) -> None:
        await self._session.close()


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._response.content.iter_any()

    async def aclose(self) -> None:
        self._response.release()  # which closes the connection if the body is unfinished


def chunks_of(response: httpx.Response) -> AsyncIterator[bytes]:
    """`aiter_bytes` would pass every chunk through three generators, to decode nothing."""
    return aiter(cast(httpx.AsyncByteStream, response.stream))


def _proxy_for(url: str) -> str | None:
    parts = urlsplit(url)
    proxy = urllib.request.getproxies().get(parts.scheme)
    if not proxy or is_loopback(parts.hostname or "") or urllib.request.proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


@cache  # reading the certificates takes longer than the rest of start-up
def _tls_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()
