"""The keys of a provider of type `ollama`."""

from collections.abc import Mapping

from gateway.core.jsonio import JsonObject
from gateway.providers.ollama.families import FAMILIES
from gateway.providers.profile import Families
from gateway.providers.settings import ProviderSettings

_OLLAMA_PORT = 11434


class OllamaSettings(ProviderSettings):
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
    """Ollama's variable may leave out the scheme, the host or the port."""
    if "://" in host:
        return host
    address = host.partition("/")[0]
    address = f"127.0.0.1{address}" if address.startswith(":") else address
    has_port = ":" in address.rpartition("]")[2]
    return f"http://{address}" if has_port else f"http://{address}:{_OLLAMA_PORT}"
