"""HTTP clients for the addresses that the configuration names."""

import ipaddress
import ssl
import urllib.request
from functools import cache
from urllib.parse import urlsplit

import aiohttp.http
import httpx
from httpx_aiohttp import AiohttpTransport

# The transport translates most of aiohttp's errors, but not those for a reply that is not HTTP.
NETWORK_ERRORS = (httpx.RequestError, aiohttp.ClientError, aiohttp.http.HttpProcessingError)

_LOOPBACK = ipaddress.ip_network("127.0.0.0/8"), ipaddress.ip_network("::1")


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host.lower() == "localhost" or host.lower().endswith(".localhost")
    # Not `is_loopback`, which can include ::ffff:127.0.0.1. Browsers tell that one no origin.
    return any(address in network for network in _LOOPBACK)


def transport_to(url: str) -> httpx.AsyncBaseTransport:
    """A pool of any size, which keeps no cookies and follows no redirects.

    aiohttp's parser costs half as much a token as httpx's own, and its pool stays quick with
    thousands of connections.
    """
    parts = urlsplit(url)
    proxy = (
        None if is_loopback(parts.hostname or "") else urllib.request.getproxies().get(parts.scheme)
    )
    if proxy and urllib.request.proxy_bypass(parts.netloc):
        proxy = None
    return AiohttpTransport(
        verify=_tls_context() if parts.scheme == "https" or proxy else False,
        limits=httpx.Limits(max_connections=None, keepalive_expiry=30),
        proxy=httpx.Proxy(proxy) if proxy else None,
    )


@cache  # reading the certificates takes longer than the rest of start-up
def _tls_context() -> ssl.SSLContext:
    return httpx.create_ssl_context()
