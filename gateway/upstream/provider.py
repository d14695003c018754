"""A configured provider: its adapter, with the connections that carry its requests."""

import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from gateway.auth.block_signing import BlockSigner
from gateway.model.limits import Limits
from gateway.model.request import Request
from gateway.providers.adapt.draft import Draft
from gateway.providers.parsing.parser import Parser
from gateway.providers.profiles.overrides import ProfileOverride
from gateway.providers.profiles.profile import Profile
from gateway.providers.registry import adapter_for
from gateway.providers.replay.recordings import Recorder
from gateway.providers.replay.replayer import Replayer, ReplaySettings
from gateway.providers.settings import ProviderSettings
from gateway.upstream.profile_override_cache import OverrideCache
from gateway.upstream.transport import JSON_HEADERS, Transport
from gateway.util import jsonio

_parsed = lru_cache(maxsize=256)(httpx.URL)


class Outgoing(NamedTuple):
    """A request as one target is sent it."""

    draft: Draft
    url: str
    body: bytes
    parser: type[Parser[Any]]


class Provider:
    """Encodes requests for one configured provider, and sends them."""

    def __init__(
        self, name: str, settings: ProviderSettings, limits: Limits, signer: BlockSigner
    ) -> None:
        self.name = name
        self.settings = settings
        self.limits = limits
        self.signer = signer
        self.adapter = adapter_for(name, settings)
        self.overrides = OverrideCache()
        self.secret_headers = {key: s.value for key, s in settings.secret_headers.items()}
        self._usual_headers = JSON_HEADERS | self.adapter.wire_headers
        configured = settings.headers | self.secret_headers
        self._configured_headers = {key.lower(): value for key, value in configured.items()}
        self._recorder = Recorder(Path(settings.record), settings) if settings.record else None
        self._transport = self._new_transport()

    def profile(
        self, request: Request, model: str, overrides: Sequence[ProfileOverride]
    ) -> Profile:
        """The model's profile, with the cached overrides and then this request's own."""
        profile = self.overrides.applied_to(self.adapter.profile(model), request, model)
        for override in overrides:
            profile = override.change(profile)
        return profile

    def encode(
        self,
        request: Request,
        model: str,
        overrides: Sequence[ProfileOverride] = (),
        prefill: str = "",
    ) -> Outgoing:
        """Adapt and serialize a request. Raises `unsupported` if the model cannot honour it."""
        profile = self.profile(request, model, overrides)
        draft = self.adapter.draft(request, model, profile, prefill)
        body = self.adapter.body(draft)
        if options := request.provider_options.get(self.adapter.settings.type):
            body = jsonio.deep_merge(body, options.body)
        url, parser = self.adapter.endpoint(draft)
        # A copy: orjson's own bytes keep a buffer of 4 KB or more, and these last the whole stream.
        return Outgoing(draft, url, bytes(memoryview(jsonio.dumps(body))), parser)

    async def post(self, outgoing: Outgoing, credentials: dict[str, str]) -> httpx.Response:
        model, body = outgoing.draft.model, outgoing.body
        headers = self._usual_headers | credentials | self._configured_headers
        headers |= self.adapter.headers(outgoing.draft)
        url, about = _parsed(outgoing.url), {"model": model}
        request = httpx.Request("POST", url, headers=headers, content=body, extensions=about)
        sent_at = time.monotonic()
        # An httpx client would add only cookies and redirects, and a redirect could take the key
        # to another host.
        response = await self._transport.handle_async_request(request)
        if self._recorder is None:
            return response
        secrets = *credentials.values(), *self.secret_headers.values()
        return self._recorder.recording(response, model, body, sent_at, secrets)

    async def aclose(self) -> None:
        await self._transport.aclose()

    def _new_transport(self) -> httpx.AsyncBaseTransport:
        settings = self.settings
        if isinstance(settings, ReplaySettings):
            return Replayer(settings)
        return self.adapter.own_transport() or Transport(
            self.adapter.base_url,
            settings.connect_timeout_seconds,
            ca_bundle=settings.ca_bundle,
            may_resend=True,
        )
