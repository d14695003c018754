"""The keys of a provider of type `openai-responses`."""

from collections.abc import Mapping
from typing import Annotated

from gateway.core.jsonio import JsonObject
from gateway.core.settings import one_of
from gateway.providers.openai import OpenAISettings
from gateway.providers.openai_responses.families import FAMILIES
from gateway.providers.profile import Families
from gateway.providers.settings import section_if_set


class ResponsesSettings(OpenAISettings):
    dialect: Annotated[str, one_of("openai", "azure")] | None = None

    @property
    def families(self) -> Families:
        return FAMILIES

    @classmethod
    def usual_sections(cls, env: Mapping[str, str]) -> dict[str, JsonObject]:
        return section_if_set("openai", cls.key_variable, env)
