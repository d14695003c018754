"""Environment variables that look meant for the gateway, but that it does not read."""

import difflib
import re
from collections.abc import Iterator, Mapping

from gateway.config.schema import Config
from gateway.core.settings import Secret
from gateway.core.validation import Model

_READ = (
    *("GATEWAY_API_KEYS", "GATEWAY_TOKEN_SECRET", "GATEWAY_CONFIG"),
    *("GATEWAY_HOST", "GATEWAY_HTTP_PORT", "GATEWAY_WORKERS"),
)
_SECTIONS = "|".join(name.upper() for name in Config.model_fields)
_KEY_OF_A_SECTION = re.compile(rf"GATEWAY_({_SECTIONS})_+(.+)")


def likely_typos(config: Config, env: Mapping[str, str]) -> Iterator[str]:
    """A sentence for each. Only near misses count: operators have GATEWAY_ names of their own."""
    named = {secret.variable for secret in _secrets_in(config)}
    for name in sorted(env):
        if name.startswith("GATEWAY_") and name not in named and (meant := _meant(name, env[name])):
            yield f"{name} is set but not read; did you mean {meant}?"


def _secrets_in(value: object) -> Iterator[Secret]:
    if isinstance(value, Secret):
        yield value
    elif isinstance(value, Model | dict):
        for child in (value if isinstance(value, dict) else vars(value)).values():
            yield from _secrets_in(child)


def _meant(name: str, value: str) -> str | None:
    if name in _READ or name.startswith("GATEWAY__"):
        return None
    if name == "GATEWAY_PORT":  # Kubernetes sets it to a URL when a Service is named `gateway`
        return "GATEWAY_HTTP_PORT" if value.isdigit() else None
    if name.endswith("_FILE") and name.removesuffix("_FILE") in _READ[:2]:  # Docker's custom
        return name.replace("GATEWAY_", "GATEWAY__AUTH__")
    if found := _KEY_OF_A_SECTION.fullmatch(name):
        return f"GATEWAY__{found[1]}__{found[2]}"
    rests = [known.removeprefix("GATEWAY_") for known in _READ]
    near = difflib.get_close_matches(name.removeprefix("GATEWAY_"), rests, 1, 0.75)
    return f"GATEWAY_{near[0]}" if near else None
