"""The base class of the adapters, which write a unified request in a provider's wire format."""

import hashlib
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar
from urllib.parse import urlsplit

import httpx

from gateway.model.errors import unsupported
from gateway.model.messages import MediaPart
from gateway.model.request import Request
from gateway.providers.adapt.draft import Draft
from gateway.providers.adapt.history import Conversation, adapt_history, add_prefill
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
        """Normalise a `base_url`, which people copy from tools that want more or less of it."""
        return base_url

    def own_transport(self) -> httpx.AsyncBaseTransport | None:
        """The transport of a provider that is not reached over the network."""
        return None

    def describe(self) -> list[str]:
        """What `gateway check` says of this provider."""
        key = self.settings.api_key
        return [self.settings.type, self.base_url, f"key from {key.variable}" if key else "no key"]

    def origin(self, model: str) -> str:
        """Name who can read this provider's blocks. Saved histories hold it: never change it."""
        return f"{self.settings.type}/{self.name}/{self._host_digest}"

    def known_as(self, model: str) -> str:
        """The id that tells this model's family."""
        profiles = self.settings.profiles
        return profiles.get(model) or profiles.get("*") or model

    def profile(self, model: str) -> Profile:
        families = self.settings.families
        return families[family_of(self.known_as(model), families)]

    def draft(self, request: Request, model: str, profile: Profile, prefill: str = "") -> Draft:
        """Adapt a request to a model, or raise `unsupported` for what the model cannot honour.

        With a `prefill`, the model is asked to go on from that start of its answer.
        """
        draft = Draft(request, model, profile)
        self._decide_passthrough(draft)
        if prefill:
            add_prefill(draft, prefill)
        self.adapt(draft)
        draft.output_limit = self.output_limit(draft)
        return draft

    def adapt(self, draft: Draft) -> None:
        if draft.request.provider_tools:
            adapt_provider_tools(draft, self.offers(draft))
        adapt_request(draft)

    def output_limit(self, draft: Draft) -> int | None:
        """The limit to send for an adapted request."""
        return draft.request.max_tokens

    def offers(self, draft: Draft) -> Offers:
        """The tools that the provider would run itself for this request."""
        return {}

    def conversation(self, draft: Draft) -> Conversation:
        """Adapt the history. An earlier file that the wire cannot carry is only named."""
        return adapt_history(draft, self.origin(draft.model), self.check_media)

    def check_media(self, part: MediaPart) -> None:
        """Raise `unsupported` if the wire cannot carry this image or file."""
        return

    def endpoint(self, draft: Draft) -> tuple[str, type[Parser[Any]]]:
        """Where to send it, and what reads the answer."""
        return self.url(draft.model), self.parser

    def headers(self, draft: Draft) -> dict[str, str]:
        """The headers of this request alone. They replace any others of their names."""
        return {}

    async def credentials(self, url: str, body: bytes) -> dict[str, str]:
        """The headers that say who is asking."""
        key = self.settings.api_key
        return {"authorization": f"Bearer {key.value}"} if key else {}

    @abstractmethod
    def url(self, model: str) -> str: ...

    @abstractmethod
    def body(self, draft: Draft) -> JsonObject:
        """Write the request's body, or raise `unsupported` for what the wire cannot carry."""

    @staticmethod
    @abstractmethod
    def is_inline(block: JsonObject) -> bool:
        """Whether a block is of a kind that cannot point at stored or remote content."""

    def _decide_passthrough(self, draft: Draft) -> None:
        """Decide whether the request goes as it was written. Nothing else sets that on a draft."""
        passthrough = draft.request.passthrough
        if passthrough is None or self.takes_passthrough:
            draft.passthrough = passthrough
            return
        if passthrough.essential:
            field = ("passthrough", *passthrough.essential)
            raise unsupported(field, "only Anthropic's API takes this")
        if passthrough.has_extras:
            draft.warn("model", "fields and tools that only Anthropic's API takes were left out")
        draft.betas = passthrough.betas


def drop_empty(**fields: Any) -> JsonObject:
    """The fields that have a value, since a provider may refuse even a default."""
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}
