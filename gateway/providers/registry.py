"""The adapter for each provider type. Code outside `providers/` names none of them."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import PlainValidator, ValidationInfo

from gateway.model.request import ProviderType
from gateway.model.validation import keys_of
from gateway.providers.anthropic.adapter import AnthropicAdapter
from gateway.providers.base import Adapter
from gateway.providers.bedrock.adapter import BedrockAdapter
from gateway.providers.gemini.adapter import GeminiAdapter
from gateway.providers.ollama.adapter import OllamaAdapter
from gateway.providers.openai_chat.adapter import ChatAdapter
from gateway.providers.openai_responses.adapter import ResponsesAdapter
from gateway.providers.replay.replayer import ReplaySettings
from gateway.providers.sandbox.adapter import SandboxAdapter
from gateway.providers.settings import ProviderSettings
from gateway.util.jsonio import JsonObject

ADAPTERS: dict[ProviderType, type[Adapter[Any]]] = {
    "sandbox": SandboxAdapter,
    "anthropic": AnthropicAdapter,
    "openai-responses": ResponsesAdapter,
    "gemini": GeminiAdapter,
    "bedrock": BedrockAdapter,
    "openai-chat": ChatAdapter,
    "ollama": OllamaAdapter,
}


def adapter_for(name: str, settings: ProviderSettings) -> Adapter[ProviderSettings]:
    if isinstance(settings, ReplaySettings):  # it speaks the wire of the provider that it replays
        settings = settings.recorded_settings({k: a.settings_type for k, a in ADAPTERS.items()})
    return ADAPTERS[settings.type](name, settings)


def usual_sections(env: Mapping[str, str]) -> dict[str, JsonObject]:
    """The providers that `env` switches on when no file names any."""
    return {
        name: {"type": kind, **section}
        for kind, adapter in ADAPTERS.items()
        for name, section in adapter.settings_type.usual_sections(env).items()
    }


def _read_section(section: Any, info: ValidationInfo) -> ProviderSettings:
    kind = section.get("type") if isinstance(section, dict) else None
    if kind == "replay":
        return ReplaySettings.model_validate(section, context=info.context)
    adapter = next((adapter for name, adapter in ADAPTERS.items() if name == kind), None)
    if adapter is None:  # without its other keys, the complaint is about `type`
        return ProviderSettings.model_validate({"type": kind} if kind else section)
    for key in section.keys() - keys_of(adapter.settings_type):
        if owners := [name for name, a in ADAPTERS.items() if key in keys_of(a.settings_type)]:
            raise ValueError(f"{key} applies only to the types {', '.join(sorted(owners))}")
    return adapter.settings_type.model_validate(section, context=info.context)


ProviderSection = Annotated[ProviderSettings, PlainValidator(_read_section)]
"""A `[providers.<name>]` section, read as the settings of its own type."""
