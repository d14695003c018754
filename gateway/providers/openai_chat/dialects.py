"""How the servers that speak Chat Completions differ in what they accept."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from gateway.core.jsonio import JsonObject
from gateway.core.request import Reasoning
from gateway.providers.adapter import given


def _effort(default: str | None, **switches: object) -> Callable[[Reasoning], JsonObject]:
    return lambda reasoning: given(reasoning_effort=reasoning.effort or default, **switches)


def _openrouter(reasoning: Reasoning) -> JsonObject:
    depth = given(effort=reasoning.effort, max_tokens=reasoning.budget_tokens)
    return {"reasoning": depth or {"enabled": True}}


_MEDIUM_EFFORT = _effort("medium")  # several models do not reason unless given an effort


@dataclass(frozen=True)
class Dialect:
    domain: str | None = None
    reasoning_fields: Callable[[Reasoning], JsonObject] = _MEDIUM_EFFORT
    max_tokens_field: str = "max_tokens"
    call_id_pattern: re.Pattern[str] = re.compile(r"[!-~]{1,40}")
    takes_budget: bool = False
    takes_files: bool = True
    takes_file_urls: bool = False
    takes_schema: bool = True
    takes_stream_options: bool = True
    needs_reasoning_back: bool = False
    needs_reply_to_results: bool = False


DIALECTS = {
    "generic": Dialect(),
    "openai": Dialect("openai.com", max_tokens_field="max_completion_tokens"),
    "azure": Dialect("azure.com", max_tokens_field="max_completion_tokens", takes_files=False),
    "deepseek": Dialect(
        "deepseek.com",
        _effort(None, thinking={"type": "enabled"}),
        takes_files=False,
        takes_schema=False,
        needs_reasoning_back=True,
    ),
    "groq": Dialect("groq.com", _effort(None, reasoning_format="parsed"), takes_files=False),
    "mistral": Dialect(
        "mistral.ai",
        _effort("high"),
        call_id_pattern=re.compile(r"[A-Za-z0-9]{9}"),
        takes_stream_options=False,
        needs_reply_to_results=True,
    ),
    "openrouter": Dialect("openrouter.ai", _openrouter, takes_budget=True, takes_file_urls=True),
    "vllm": Dialect(
        None, _effort(None, chat_template_kwargs={"enable_thinking": True}), takes_files=False
    ),
    "xai": Dialect("x.ai", _effort(None)),
}


def dialect_of(host: str) -> Dialect:
    matches = (d for d in DIALECTS.values() if d.domain and f".{host}".endswith(f".{d.domain}"))
    return next(matches, DIALECTS["generic"])
