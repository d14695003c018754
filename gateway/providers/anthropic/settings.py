"""The keys of a provider of type `anthropic`."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, ClassVar

from pydantic import PositiveInt

from gateway.model.config_fields import one_of
from gateway.providers.profiles import claude
from gateway.providers.profiles.profile import Families
from gateway.providers.settings import ProviderSettings, section_if_set
from gateway.util.jsonio import JsonObject

FAMILIES = {
    pattern: replace(
        profile,
        tool_names=re.compile(r"[A-Za-z0-9_-]{1,128}"),
        service_tiers=("default",),
        text_files=frozenset({"text/plain", "text/markdown", "text/csv", "text/html"}),
    )
    for pattern, profile in claude.FAMILIES.items()
}


class AnthropicSettings(ProviderSettings):
    """The section of a provider that speaks Anthropic's format."""

    key_variable: ClassVar[str | None] = "ANTHROPIC_API_KEY"
    vendor_hosts = r"api\.anthropic\.com"

    reasoning_style: Annotated[str, one_of(*claude.STYLES)] | None = None
    """How thinking is asked for, `adaptive` or `budget`; by default, as the model's id suggests."""
    default_max_tokens: PositiveInt = claude.DEFAULT_MAX_TOKENS
    """The output limit, in tokens, for a request that has none, since Claude needs one."""
    eager_tool_streaming: bool = True
    """Whether Claude is asked to stream a call's arguments as it writes them."""

    @property
    def families(self) -> Families:
        return FAMILIES

    @classmethod
    def usual_sections(cls, env: Mapping[str, str]) -> dict[str, JsonObject]:
        return section_if_set("anthropic", cls.key_variable, env)
