"""The keys that every `[providers.<name>]` section has. Each provider's subclass adds its own."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeInt, ValidationInfo, model_validator

from gateway.model.config_fields import (
    FromEnv,
    HeaderName,
    HeaderValue,
    HttpUrl,
    PositiveSeconds,
    environment,
)
from gateway.model.errors import FieldError
from gateway.model.request import ProviderType
from gateway.model.validation import Model
from gateway.providers.profiles.profile import ANY, Families, Profile, family_of
from gateway.util.jsonio import JsonObject

URL_WORD = r"^[a-z0-9][a-z0-9.:-]*$"
"""The pattern for a setting, such as a region, that becomes part of an address."""

_ROUTE = re.compile(r"/(chat/completions|responses|v1/messages|api/chat)/?$")


class ProviderSettings(Model):
    """One `[providers.<name>]` section."""

    key_variable: ClassVar[str | None] = None
    """The variable that usually holds the key."""
    vendor_hosts: ClassVar[str] = ""
    """A pattern for the hosts that may be sent that key without the operator saying so."""
    is_free: ClassVar[bool] = False
    """Whether anyone may use this provider at no cost to the operator."""

    type: ProviderType
    """The API that the provider speaks, such as `anthropic`, `openai-chat` or `ollama`."""
    base_url: HttpUrl | None = None
    """Where that API is; by default, at its vendor."""
    api_key: FromEnv | None = Field(None, alias="api_key_env")
    """The variable that holds the key; at the vendor, its usual one is the default."""
    headers: dict[HeaderName, HeaderValue] = {}
    """Further headers to send with every request."""
    secret_headers: dict[HeaderName, FromEnv] = Field({}, alias="headers_env")
    """Further headers, each given by the variable that holds its value."""
    ca_bundle: str | None = None
    """A file of certificates to trust in place of the usual ones."""
    record: str | None = None
    """A folder in which to save each exchange with this provider."""
    models: list[str] = []
    """The ids for `/v1/models` to list, although other ids work too."""
    profiles: dict[str, str] = {}
    """For a model's id, or `*` for all, the id of a known model that it behaves like."""

    retries: NonNegativeInt = 2
    """How often a target is asked again after a temporary failure."""
    max_retry_wait_seconds: PositiveSeconds = 20
    """The longest wait before a retry, in seconds."""
    connect_timeout_seconds: PositiveSeconds = 10
    """How long a connection may take to open, in seconds."""
    first_token_seconds: PositiveSeconds | None = None
    """How long a target may give no content, in seconds; by default 80, or 600 for a request
    with reasoning, and no limit for the last target."""
    idle_timeout_seconds: PositiveSeconds = 600
    """How long the provider may send no bytes at all, in seconds."""
    total_timeout_seconds: PositiveSeconds = 3600
    """How long one request to the provider may take, in seconds."""

    @classmethod
    def usual_sections(cls, env: Mapping[str, str]) -> dict[str, JsonObject]:
        """By name, the sections that `env` switches on when no file names a provider."""
        return {}

    @classmethod
    def usual_keys(cls, section: JsonObject, env: Mapping[str, str]) -> JsonObject:
        """What `env` gives for keys that `section` may leave out."""
        base_url = section.get("base_url")
        at_vendor = not base_url or re.fullmatch(
            rf"https://{cls.vendor_hosts}(/.*)?", str(base_url)
        )
        has_key = cls.key_variable and env.get(cls.key_variable, "").strip()
        return {"api_key_env": cls.key_variable} if has_key and at_vendor else {}

    @property
    def families(self) -> Families:
        return {ANY: Profile()}

    @property
    def listed_models(self) -> Sequence[str]:
        """The ids that `/v1/models` lists. Other ids work too."""
        return self.models

    def why_no_model(self, model: str) -> str | None:
        """Say why the provider lacks `model`, if that can be told without a request."""
        return None

    @model_validator(mode="before")
    @classmethod
    def _with_usual_keys(cls, data: Any, info: ValidationInfo) -> Any:
        return cls.usual_keys(data, environment(info)) | data if isinstance(data, dict) else data

    @model_validator(mode="after")
    def _base_url_is_a_base(self) -> Self:
        if self.base_url and (urlsplit(self.base_url).query or "#" in self.base_url):
            raise ValueError("base_url should have no query or fragment")
        if self.base_url and (route := _ROUTE.search(self.base_url)):
            raise ValueError(f"base_url should end before {route[0]}, which the gateway adds")
        return self

    @model_validator(mode="after")
    def _profiles_are_known(self) -> Self:
        for model, like in self.profiles.items():
            if family_of(like, self.families) == ANY:
                reason = f"{like!r} is of no family known here; give the vendor's own id of a model"
                raise FieldError(("profiles", model), reason)
        return self


def section_if_set(
    name: str, variable: str | None, env: Mapping[str, str], base_url: str | None = None
) -> dict[str, JsonObject]:
    """The section for a well-known provider, if `variable` holds its key."""
    if not env.get(variable or "", "").strip():
        return {}
    # The vendors' SDKs read OPENAI_BASE_URL and its kin. With one set, the key is a proxy's.
    base_url = env.get(f"{name.upper()}_BASE_URL") or base_url
    return {name: {"api_key_env": variable, "base_url": base_url}}
