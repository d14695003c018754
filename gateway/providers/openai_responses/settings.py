"""The keys of a provider of type `openai-responses`."""

from collections.abc import Mapping
from typing import Annotated

from gateway.model.config_fields import one_of
from gateway.providers.adapt.thinking import EFFORTS
from gateway.providers.openai_common import OpenAISettings
from gateway.providers.profiles import gpt
from gateway.providers.profiles.profile import TOOL_SWITCHES, Families, Profile
from gateway.providers.settings import section_if_set
from gateway.util.jsonio import JsonObject

_UNKNOWN = Profile(
    thinking="effort",
    efforts=EFFORTS,
    default_effort="medium",
    hints=TOOL_SWITCHES | {"temperature", "top_p", "verbosity"},
    min_output_tokens=16,
    takes_stop=False,
    cache="automatic",
    schema_subset="openai",
    takes_images_in_results=True,
)

FAMILIES = {**gpt.grok_families(_UNKNOWN), **gpt.families(_UNKNOWN, on_chat=False)}


class ResponsesSettings(OpenAISettings):
    dialect: Annotated[str, one_of("openai", "azure")] | None = None

    @property
    def families(self) -> Families:
        return FAMILIES

    @classmethod
    def usual_sections(cls, env: Mapping[str, str]) -> dict[str, JsonObject]:
        return section_if_set("openai", cls.key_variable, env)
