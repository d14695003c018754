"""The keys of a provider of type `sandbox`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pydantic import PositiveInt

from gateway.model.validation import unknown
from gateway.providers.anthropic.settings import AnthropicSettings
from gateway.providers.profiles import claude
from gateway.providers.profiles.profile import ANY, Families
from gateway.providers.sandbox.script import MODELS
from gateway.util.jsonio import JsonObject

# A script takes any schema and any sampling, and thinks the same beside any of them.
_PROFILE = replace(
    claude.UNKNOWN,
    budgets=range(1, 2**31),
    budget_is_below_limit=False,
    not_while_thinking=frozenset(),
    max_temperature=2,
    forced_tool="always",
    tool_names=re.compile(r".+"),
    takes_choice_at_root=True,
    schema_subset=None,
    has_json_mode=True,
    prefill="continues",
)


class SandboxSettings(AnthropicSettings):
    """The section of the scripted provider."""

    key_variable = None
    is_free = True

    tokens_per_second: PositiveInt = 30
    """How fast the scripted models write, in tokens a second."""

    @classmethod
    def usual_sections(cls, env: Mapping[str, str]) -> dict[str, JsonObject]:
        return {"sandbox": {}}

    @property
    def families(self) -> Families:
        return {ANY: _PROFILE}

    @property
    def listed_models(self) -> Sequence[str]:
        return MODELS

    def why_no_model(self, model: str) -> str | None:
        return None if model in MODELS else unknown("sandbox model", model, MODELS)
