"""The keys of a provider of type `openai-responses`."""

from collections.abc import Mapping
from typing import Annotated

from gateway.model.config_fields import one_of
from gateway.providers.adapt.thinking import EFFORTS
from gateway.providers.openai_common import OpenAISettings
from gateway.providers.profiles import gpt
from gateway.providers.profiles.profile import (
    OPENAI_HINTS,
    REASONING_HINTS,
    TOOL_SWITCHES,
    Families,
    Profile,
)
from gateway.providers.settings import section_if_set
from gateway.util.jsonio import JsonObject

_UNKNOWN = Profile(
    thinking="effort",
    efforts=EFFORTS,
    default_effort="medium",
    hints=TOOL_SWITCHES
    | OPENAI_HINTS
    | REASONING_HINTS
    | {"temperature", "top_p", "verbosity", "phase"},
    min_output_tokens=16,
    takes_stop=False,
    cache="automatic",
    patterns="portable",
    schema_subset="openai",
    takes_images_in_results=True,
)

FAMILIES = {**gpt.grok_families(_UNKNOWN), **gpt.families(_UNKNOWN, on_chat=False)}


class ResponsesSettings(OpenAISettings):
    """The section of a provider that speaks the Responses API."""

    dialect: Annotated[str, one_of("openai", "azure")] | None = None
    """The kind of server, `openai` or `azure`; by default, as the host of `base_url` suggests."""

    @property
    def families(self) -> Families:
        return FAMILIES

    @classmethod
    def usual_sections(cls, env: Mapping[str, str]) -> dict[str, JsonObject]:
        return section_if_set("openai", cls.key_variable, env)
