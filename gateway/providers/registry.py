"""The adapter for each provider type."""

from gateway.core.request import ProviderType
from gateway.providers.adapter import Adapter
from gateway.providers.anthropic.adapter import AnthropicAdapter
from gateway.providers.bedrock.adapter import BedrockAdapter
from gateway.providers.gemini.adapter import GeminiAdapter
from gateway.providers.ollama.adapter import OllamaAdapter
from gateway.providers.openai_chat.adapter import ChatAdapter
from gateway.providers.openai_responses.adapter import ResponsesAdapter
from gateway.providers.sandbox.adapter import SandboxAdapter

ADAPTERS: dict[ProviderType, type[Adapter]] = {
    "anthropic": AnthropicAdapter,
    "openai-responses": ResponsesAdapter,
    "openai-chat": ChatAdapter,
    "gemini": GeminiAdapter,
    "bedrock": BedrockAdapter,
    "ollama": OllamaAdapter,
    "sandbox": SandboxAdapter,
}
