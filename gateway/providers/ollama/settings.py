"""The keys of a provider of type `ollama`."""

import re
from collections.abc import Mapping
from dataclasses import replace

from gateway.providers.profiles.profile import (
    ANY,
    LOW_TO_HIGH,
    PENALTIES,
    SAMPLING,
    Families,
    Profile,
)
from gateway.providers.settings import ProviderSettings
from gateway.util.jsonio import JsonObject

_UNKNOWN = Profile(
    thinking="think",
    efforts=("none", *LOW_TO_HIGH, "max"),
    hints=SAMPLING | PENALTIES | {"seed", "repeat_penalty"},
    cache="automatic",
    forced_tool="never",
    prefill="unsure",
    tool_names=re.compile(r"[!-~]{1,128}"),
    takes_references=False,  # Ollama drops a `$ref` without a word
)

FAMILIES = {
    r"gpt-oss": replace(_UNKNOWN, efforts=LOW_TO_HIGH, thinks_by_default=True),
    ANY: _UNKNOWN,
}


_OLLAMA_PORT = 11434


class OllamaSettings(ProviderSettings):
    """The section of an Ollama server."""

    @property
    def families(self) -> Families:
        return FAMILIES

    @classmethod
    def usual_sections(cls, env: Mapping[str, str]) -> dict[str, JsonObject]:
        if not (host := env.get("OLLAMA_HOST", "").strip()):
            return {}
        key_variable = "OLLAMA_API_KEY" if env.get("OLLAMA_API_KEY") else None
        return {"ollama": {"base_url": _ollama_url(host), "api_key_env": key_variable}}


def _ollama_url(host: str) -> str:
    """Make a URL of Ollama's variable, which may leave out the scheme, the host or the port."""
    if "://" in host:
        return host
    address = host.partition("/")[0]
    address = f"127.0.0.1{address}" if address.startswith(":") else address
    has_port = ":" in address.rpartition("]")[2]
    return f"http://{address}" if has_port else f"http://{address}:{_OLLAMA_PORT}"
