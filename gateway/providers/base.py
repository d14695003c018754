"""The seam between the gateway and a wire format."""

import hashlib
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar
from urllib.parse import urlsplit

import httpx

from gateway.model.errors import unsupported
from gateway.model.passthrough import Passthrough
from gateway.model.request import Request
from gateway.providers.adapt.draft import Draft
from gateway.providers.adapt.history import Conversation, prepare
from gateway.providers.adapt.provider_tools import Offers, adapt_provider_tools
from gateway.providers.adapt.request import adapt_request
from gateway.providers.parsing.parser import Parser
from gateway.providers.profiles.profile import Profile, family_of
from gateway.providers.settings import ProviderSettings
from gateway.util.json_shapes import Shape
from gateway.util.jsonio import JsonObject

SettingsT = TypeVar("SettingsT", bound=ProviderSettings)


class Adapter(ABC, Generic[SettingsT]):
    """One configured provider: how to ask it, and which parser reads its answer."""

    settings_type: ClassVar[type[ProviderSettings]]
    parser: ClassVar[type[Parser[Any]]]
    default_base_url: ClassVar[str]
    request_id_header: ClassVar[str] = "x-request-id"
    wire_headers: ClassVar[dict[str, str]] = {}
    takes_passthrough: ClassVar[bool] = False
    block_fields: ClassVar[Shape]
    """The fields that the parser writes in the blocks that `is_inline` allows."""
    blocks_hold_calls: ClassVar[bool] = True
    """Whether a turn's blocks stand in for its calls, so that no call can be added beside them."""

    def __init__(self, name: str, settings: SettingsT) -> None:
        self.name = name
        self.settings = settings
        self.base_url = self.api_root((settings.base_url or self.vendor_url()).rstrip("/"))
        self.host = urlsplit(self.base_url).hostname or ""
        self._host_digest = hashlib.sha256(self.host.encode()).hexdigest()[:8]

    def vendor_url(self) -> str:
        return self.default_base_url

    def api_root(self, base_url: str) -> str:
        """Other tools want more or less of the path in their `base_url`, and people copy it."""
        return base_url

    def own_transport(self) -> httpx.AsyncBaseTransport | None:
        """For a provider that is not reached over the network."""
        return None

    def describe(self) -> list[str]:
        """What `gateway check` says of this provider."""
        key = self.settings.api_key
        return [self.settings.type, self.base_url, f"key from {key.variable}" if key else "no key"]

    def origin(self, model: str) -> str:
        """Names who can read this provider's blocks. Saved histories hold it: never change it."""
        return f"{self.settings.type}/{self.name}/{self._host_digest}"

    def known_as(self, model: str) -> str:
        """The id that tells this model's family."""
        profiles = self.settings.profiles
        return profiles.get(model) or profiles.get("*") or model

    def profile(self, model: str) -> Profile:
        families = self.settings.families
        return families[family_of(self.known_as(model), families)]

    def draft(self, request: Request, model: str, profile: Profile) -> Draft:
        """Raises `unsupported` for whatever the model cannot honour."""
        draft = Draft(request, model, profile)
        if request.passthrough and not self.takes_passthrough:
            _do_without(request.passthrough, draft)
        if request.provider_tools:
            adapt_provider_tools(draft, self.offers(draft))
        adapt_request(draft)
        return draft

    def offers(self, draft: Draft) -> Offers:
        """The tools that the provider would run itself for this request."""
        return {}

    def conversation(self, draft: Draft) -> Conversation:
        return prepare(draft, self.origin(draft.model))

    def endpoint(self, draft: Draft) -> tuple[str, type[Parser[Any]]]:
        """Where to send it, and what reads the answer."""
        return self.url(draft.model), self.parser

    def headers(self, draft: Draft) -> dict[str, str]:
        """Those of this request alone. They replace any others of their names."""
        return {}

    async def credentials(self, url: str, body: bytes) -> dict[str, str]:
        """The headers that say who is asking."""
        key = self.settings.api_key
        return {"authorization": f"Bearer {key.value}"} if key else {}

    @abstractmethod
    def url(self, model: str) -> str: ...

    @abstractmethod
    def body(self, draft: Draft) -> JsonObject:
        """Raises `unsupported` for content that the wire cannot carry."""

    @staticmethod
    @abstractmethod
    def is_inline(block: JsonObject) -> bool:
        """Whether a block is of a kind that cannot point at stored or remote content."""


def _do_without(passthrough: Passthrough, draft: Draft) -> None:
    if passthrough.essential:
        raise unsupported(
            ("passthrough", *passthrough.essential), "only Anthropic's API takes this"
        )
    if passthrough.has_extras:
        draft.warn("model", "fields and tools that only Anthropic's API takes were left out")
    draft.betas = passthrough.betas
    draft.change(passthrough=None)


def drop_empty(**fields: Any) -> JsonObject:
    """The fields that have a value, since a provider may refuse even a default."""
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}
