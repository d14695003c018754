"""What botocore knows of regions, where the `bedrock` extra is installed."""

import re
from collections.abc import Mapping
from importlib.util import find_spec


def configured_region(env: Mapping[str, str]) -> str | None:
    """That of the profile in AWS's own configuration file."""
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
    """China and the sovereign clouds have domains of their own."""
    if find_spec("botocore"):
        from botocore.loaders import create_loader

        for partition in create_loader().load_data("partitions")["partitions"]:
            if re.match(partition["regionRegex"], region):
                return str(partition["outputs"]["dnsSuffix"])
    return "amazonaws.com"
