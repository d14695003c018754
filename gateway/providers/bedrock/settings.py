"""The keys of a provider of type `bedrock`."""

import re
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Annotated, Self

from pydantic import Field, model_validator

from gateway.model.config_fields import one_of
from gateway.providers.bedrock.profiles import FAMILIES
from gateway.providers.profiles.profile import Families
from gateway.providers.settings import URL_WORD, ProviderSettings, section_if_set
from gateway.util.extras import needs_extra
from gateway.util.jsonio import JsonObject

_ENDPOINT_VARIABLE = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"
_STYLES = ("adaptive", "budget", "reasoning", "reasoning_effort", "nova", "qwen", "none")


class BedrockSettings(ProviderSettings):
    """The section of Bedrock in one region."""

    key_variable = "AWS_BEARER_TOKEN_BEDROCK"
    vendor_hosts = r"bedrock-runtime\.[\w-]+\.amazonaws\.com"

    reasoning_style: Annotated[str, one_of(*_STYLES)] | None = None
    """How thinking is asked for, where a model's id does not tell: `adaptive`, `budget`,
    `reasoning`, `reasoning_effort`, `nova`, `qwen` or `none`."""
    region: str | None = Field(None, pattern=URL_WORD)
    """The AWS region; by default that of `AWS_REGION`, or of AWS's own configuration."""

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
            region = _configured_region(env)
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
            raise ValueError(needs_extra("SigV4", "bedrock") + ", or set api_key_env")
        return self


def _configured_region(env: Mapping[str, str]) -> str | None:
    """The region of the profile in AWS's own configuration file, if botocore is installed."""
    if not find_spec("botocore"):
        return None
    from botocore.configloader import load_config
    from botocore.exceptions import BotoCoreError

    try:
        profiles = load_config(env.get("AWS_CONFIG_FILE", "~/.aws/config"))["profiles"]
    except BotoCoreError:
        return None
    region: str | None = profiles.get(env.get("AWS_PROFILE", "default"), {}).get("region")
    return region


def domain_of(region: str) -> str:
    """A region's domain. China and the sovereign clouds have their own, which botocore knows."""
    if find_spec("botocore"):
        from botocore.loaders import create_loader

        for partition in create_loader().load_data("partitions")["partitions"]:
            if re.match(partition["regionRegex"], region):
                return str(partition["outputs"]["dnsSuffix"])
    return "amazonaws.com"
