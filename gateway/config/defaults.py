"""What the gateway offers when no file names a provider."""

from collections.abc import Mapping

from gateway.core.jsonio import JsonObject
from gateway.providers.registry import usual_sections

_SANDBOX_AGENT = {
    "model": "sandbox/demo",
    "description": "A scripted model with a harmless tool, to show the whole loop.",
    "reasoning": True,
    "tools": ["sandbox_word_count"],
}


def default_sections(env: Mapping[str, str]) -> JsonObject:
    return {
        "providers": usual_sections(env),
        "agents": {"sandbox": _SANDBOX_AGENT},
        "tools": {"sandbox_word_count": {"builtin": "word_count"}},
    }
