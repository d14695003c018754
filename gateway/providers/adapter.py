"""The seam between the gateway and a wire format."""

import hashlib
import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar
from urllib.parse import urlsplit

import httpx

from gateway.core.errors import unsupported
from gateway.core.jsonio import JsonObject
from gateway.core.request import Reasoning, Request
from gateway.providers.history import Conversation, prepare
from gateway.providers.parsing.parser import Parser
from gateway.providers.settings import ProviderSettings

_EFFORT_BUDGETS = {
    "minimal": 1024,
    "low": 2048,
    "medium": 8192,
    "high": 16_384,
    "xhigh": 24_576,
    "max": 24_576,
}

SettingsT = TypeVar("SettingsT", bound=ProviderSettings)


class Adapter(ABC, Generic[SettingsT]):
    """One configured provider: how to ask it, and which parser reads its answer."""

    settings_type: ClassVar[type[ProviderSettings]]
    parser: ClassVar[type[Parser[Any]]]
    default_base_url: ClassVar[str]
    request_id_header: ClassVar[str] = "x-request-id"
    wire_headers: ClassVar[dict[str, str]] = {}
    blocks_hold_calls: ClassVar[bool] = True
    """Whether a turn's blocks stand in for its calls, so that no call can be added beside them."""
    call_id_pattern = re.compile(r"[A-Za-z0-9_-]{1,64}")

    def __init__(self, name: str, settings: SettingsT) -> None:
        self.name = name
        self.settings = settings
        self.base_url = (settings.base_url or self.vendor_url()).rstrip("/")
        self.host = urlsplit(self.base_url).hostname or ""
        self._host_digest = hashlib.sha256(self.host.encode()).hexdigest()[:8]

    def vendor_url(self) -> str:
        return self.default_base_url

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

    def conversation(self, request: Request, model: str) -> Conversation:
        return prepare(request, self.origin(model), self.call_id_pattern)

    async def credentials(self, url: str, body: bytes) -> dict[str, str]:
        """The headers that say who is asking."""
        key = self.settings.api_key
        return {"authorization": f"Bearer {key.value}"} if key else {}

    @abstractmethod
    def url(self, model: str) -> str: ...

    @abstractmethod
    def body(self, request: Request, model: str) -> JsonObject:
        """Raises `unsupported` for whatever the provider cannot honour."""

    @staticmethod
    @abstractmethod
    def is_inline(block: JsonObject) -> bool:
        """Whether a block is of a kind that cannot point at stored or remote content."""


def given(**fields: Any) -> JsonObject:
    """The fields that have a value, since a provider may refuse even a default."""
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}


def thinking_budget(reasoning: Reasoning, max_tokens: int | None) -> int:
    """The budget given, or else one for the effort that leaves room for an answer."""
    for_effort = _EFFORT_BUDGETS[reasoning.effort or "medium"]
    return reasoning.budget_tokens or min(for_effort, max_tokens // 2 if max_tokens else for_effort)


def refuse_budget(reasoning: Reasoning) -> None:
    if reasoning.budget_tokens:
        raise unsupported(
            ("reasoning", "budgetTokens"), "this provider has no budget; give an `effort`"
        )
