"""The keys of a provider of type `bedrock`."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Annotated, Self

from pydantic import Field, model_validator

from gateway.model.config_fields import one_of
from gateway.providers.bedrock import regions
from gateway.providers.bedrock.profiles import FAMILIES
from gateway.providers.profiles.profile import Families
from gateway.providers.settings import URL_WORD, ProviderSettings, section_if_set
from gateway.util.jsonio import JsonObject

_ENDPOINT_VARIABLE = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
_STYLES = ("adaptive", "budget", "reasoning", "reasoning_effort", "nova", "qwen", "none")


class BedrockSettings(ProviderSettings):
    key_variable = "AWS_BEARER_TOKEN_BEDROCK"
    vendor_hosts = r"bedrock-runtime\.[\w-]+\.amazonaws\.com"

    reasoning_style: Annotated[str, one_of(*_STYLES)] | None = None
    region: str | None = Field(None, pattern=URL_WORD)

    @property
    def families(self) -> Families:
        return FAMILIES

    @classmethod
    def usual_sections(cls, env: Mapping[str, str]) -> dict[str, JsonObject]:
        return section_if_set("bedrock", cls.key_variable, env, env.get(_ENDPOINT_VARIABLE))

    @classmethod
    def usual_keys(cls, section: JsonObject, env: Mapping[str, str]) -> JsonObject:
        region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION")
        if not region and "region" not in section:
            region = regions.configured_region(env)
        found = {
            "region": region,
            "base_url": env.get(_ENDPOINT_VARIABLE),
            "ca_bundle": env.get("AWS_CA_BUNDLE"),
        }
        return super().usual_keys(section, env) | {k: value for k, value in found.items() if value}

    @model_validator(mode="after")
    def _can_sign_in(self) -> Self:
        if not self.region and not (self.base_url and self.api_key):
            raise ValueError("bedrock needs a region; set `region` or export AWS_REGION")
        if not self.api_key and not find_spec("botocore"):
            raise ValueError("SigV4 needs the `bedrock` extra; install it, or set api_key_env")
        return self
