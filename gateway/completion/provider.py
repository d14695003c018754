"""A configured provider: its adapter, with the connections that carry its requests."""

from functools import lru_cache

import httpx

from gateway.completion.transport import JSON_HEADERS, Transport
from gateway.core import jsonio
from gateway.core.limits import Limits
from gateway.core.request import Request
from gateway.core.seals import Seals
from gateway.providers.registry import adapter_for
from gateway.providers.settings import ProviderSettings

_parsed = lru_cache(maxsize=256)(httpx.URL)


class Provider:
    def __init__(self, name: str, settings: ProviderSettings, limits: Limits, seals: Seals) -> None:
        self.name = name
        self.settings = settings
        self.limits = limits
        self.seals = seals
        self.adapter = adapter_for(name, settings)
        self.secret_headers = {key: s.value for key, s in settings.secret_headers.items()}
        self._usual_headers = JSON_HEADERS | self.adapter.wire_headers
        configured = settings.headers | self.secret_headers
        self._configured_headers = {key.lower(): value for key, value in configured.items()}
        self._transport = self.adapter.own_transport() or Transport(
            self.adapter.base_url, settings.connect_timeout_seconds, may_resend=True
        )

    def encode(self, request: Request, model: str) -> bytes:
        body = self.adapter.body(request, model)
        if options := request.provider_options.get(self.settings.type):
            body = jsonio.deep_merge(body, options.body)
        return jsonio.dumps(body)

    async def post(self, url: str, credentials: dict[str, str], body: bytes) -> httpx.Response:
        headers = self._usual_headers | credentials | self._configured_headers
        request = httpx.Request("POST", _parsed(url), headers=headers, content=body)
        # An httpx client would add only cookies and redirects, and a redirect could take the key
        # to another host.
        return await self._transport.handle_async_request(request)

    async def aclose(self) -> None:
        await self._transport.aclose()
