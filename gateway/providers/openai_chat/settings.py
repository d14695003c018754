"""The keys of a provider of type `openai-chat`."""

from collections.abc import Mapping
from typing import Annotated, Literal
from urllib.parse import urlsplit

from gateway.model.config_fields import one_of
from gateway.providers.openai_chat.dialects import DIALECTS, Dialect, dialect_of
from gateway.providers.openai_common import OpenAISettings
from gateway.providers.profiles.profile import Families
from gateway.providers.settings import section_if_set
from gateway.util.jsonio import JsonObject

_WELL_KNOWN_HOSTS = {
    "deepseek": "https://api.deepseek.com",
    "groq": "https://api.groq.com/openai/v1",
    "mistral": "https://api.mistral.ai/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "xai": "https://api.x.ai/v1",
}


class ChatSettings(OpenAISettings):
    """The section of a provider that speaks Chat Completions."""

    dialect: Annotated[str, one_of(*DIALECTS)] | None = None
    """The kind of server: `openai`, `azure`, `deepseek`, `groq`, `kimi`, `mistral`, `openrouter`,
    `qwen`, `vllm`, `xai` or `generic`; by default, as the host of `base_url` suggests."""
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    """The name for the output limit, `max_tokens` or `max_completion_tokens`; by default, the
    dialect's."""

    @property
    def spoken_dialect(self) -> Dialect:
        if self.dialect:
            return DIALECTS[self.dialect]
        return dialect_of(urlsplit(self.base_url).hostname or "" if self.base_url else "openai.com")

    @property
    def families(self) -> Families:
        return self.spoken_dialect.families

    @classmethod
    def usual_sections(cls, env: Mapping[str, str]) -> dict[str, JsonObject]:
        sections: dict[str, JsonObject] = {}
        for name, base_url in _WELL_KNOWN_HOSTS.items():
            sections |= section_if_set(name, f"{name.upper()}_API_KEY", env, base_url)
        return sections
