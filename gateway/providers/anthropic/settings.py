"""The keys of a provider of type `anthropic`."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

from pydantic import PositiveInt

from gateway.core.jsonio import JsonObject
from gateway.core.settings import one_of
from gateway.providers import claude
from gateway.providers.anthropic.families import FAMILIES
from gateway.providers.profile import Families
from gateway.providers.settings import ProviderSettings, section_if_set


class AnthropicSettings(ProviderSettings):
    key_variable: ClassVar[str | None] = "ANTHROPIC_API_KEY"
    vendor_hosts = r"api\.anthropic\.com"

    reasoning_style: Annotated[str, one_of(*claude.STYLES)] | None = None
    default_max_tokens: PositiveInt = claude.DEFAULT_MAX_TOKENS
    eager_tool_streaming: bool = True

    @property
    def families(self) -> Families:
        return FAMILIES

    @classmethod
    def usual_sections(cls, env: Mapping[str, str]) -> dict[str, JsonObject]:
        return section_if_set("anthropic", cls.key_variable, env)
