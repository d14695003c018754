"""What the gateway offers when no file names a provider."""

from collections.abc import Mapping

from gateway.core.jsonio import JsonObject

# By name: the variable that switches a provider on, its type, and its address if not the type's.
_WELL_KNOWN = {
    "anthropic": ("ANTHROPIC_API_KEY", "anthropic", None),
    "openai": ("OPENAI_API_KEY", "openai-responses", None),
    "gemini": ("GEMINI_API_KEY", "gemini", None),
    "bedrock": ("AWS_BEARER_TOKEN_BEDROCK", "bedrock", None),
    "deepseek": ("DEEPSEEK_API_KEY", "openai-chat", "https://api.deepseek.com"),
    "groq": ("GROQ_API_KEY", "openai-chat", "https://api.groq.com/openai/v1"),
    "mistral": ("MISTRAL_API_KEY", "openai-chat", "https://api.mistral.ai/v1"),
    "openrouter": ("OPENROUTER_API_KEY", "openai-chat", "https://openrouter.ai/api/v1"),
    "xai": ("XAI_API_KEY", "openai-chat", "https://api.x.ai/v1"),
}
_OLLAMA_PORT = 11434
_SANDBOX_AGENT = {
    "model": "sandbox/demo",
    "description": "A scripted model with a harmless tool, to show the whole loop.",
    "reasoning": True,
    "tools": ["sandbox_word_count"],
}


def default_sections(env: Mapping[str, str]) -> JsonObject:
    providers: JsonObject = {"sandbox": {"type": "sandbox"}}
    for name, (variable, kind, usual_url) in _WELL_KNOWN.items():
        if env.get(variable, "").strip():
            # As in the vendors' SDKs: a key meant for a relay must not go to the vendor.
            base_url = env.get(f"{name.upper()}_BASE_URL") or usual_url
            providers[name] = {"type": kind, "api_key_env": variable, "base_url": base_url}
    if host := env.get("OLLAMA_HOST", "").strip():
        key_variable = "OLLAMA_API_KEY" if env.get("OLLAMA_API_KEY") else None
        providers["ollama"] = {
            "type": "ollama",
            "base_url": _ollama_url(host),
            "api_key_env": key_variable,
        }
    return {
        "providers": providers,
        "agents": {"sandbox": _SANDBOX_AGENT},
        "tools": {"sandbox_word_count": {"builtin": "word_count"}},
    }


def _ollama_url(host: str) -> str:
    """Ollama's variable may leave out the scheme, the host or the port."""
    if "://" in host:
        return host
    address = host.partition("/")[0]
    address = f"127.0.0.1{address}" if address.startswith(":") else address
    has_port = ":" in address.rpartition("]")[2]
    return f"http://{address}" if has_port else f"http://{address}:{_OLLAMA_PORT}"
