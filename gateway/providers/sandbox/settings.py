"""The keys of a provider of type `sandbox`."""

from collections.abc import Mapping, Sequence

from pydantic import PositiveInt

from gateway.core.jsonio import JsonObject
from gateway.core.validation import unknown
from gateway.providers.anthropic.settings import AnthropicSettings
from gateway.providers.sandbox.script import MODELS


class SandboxSettings(AnthropicSettings):
    key_variable = None
    is_free = True

    tokens_per_second: PositiveInt = 30

    @classmethod
    def usual_sections(cls, env: Mapping[str, str]) -> dict[str, JsonObject]:
        return {"sandbox": {}}

    @property
    def listed_models(self) -> Sequence[str]:
        return MODELS

    def why_no_model(self, model: str) -> str | None:
        return None if model in MODELS else unknown("sandbox model", model, MODELS)
