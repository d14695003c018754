"""Bedrock hosts many vendors' models, and each is asked to think in its own way."""

import re

from gateway.core.jsonio import JsonObject
from gateway.core.request import Reasoning
from gateway.providers import claude
from gateway.providers.adapter import refuse_budget

CLAUDE_STYLES = ("adaptive", "budget")

_VENDOR = re.compile(r"(?:^|/)(?:(?:[a-z]{2}|us-gov|apac|global)\.)?([a-z]+)\.[^/]+$")
_STYLES = {
    None: "adaptive",  # an ARN hides the vendor, and most of those are Claude
    "anthropic": "adaptive",
    "openai": "reasoning",
    "xai": "reasoning",
    "amazon": "nova",
    "qwen": "qwen",
}


def vendor_of(model: str) -> str | None:
    """`anthropic` for `us.anthropic.claude-...`, bare or at the end of an ARN."""
    found = _VENDOR.search(model)
    return found[1] if found else None


def guess_style(model: str) -> str:
    if "gpt-oss" in model:  # a family apart from the vendor's others
        return "reasoning_effort"
    return _STYLES.get(vendor_of(model), "reasoning_effort")


def reasoning_fields(reasoning: Reasoning, style: str, max_tokens: int | None) -> JsonObject:
    if style in CLAUDE_STYLES:
        return claude.thinking_fields(reasoning, style, max_tokens)
    refuse_budget(reasoning)
    effort = reasoning.effort or "medium"
    forms: dict[str, JsonObject] = {
        "reasoning": {"reasoning": {"effort": effort}},
        "reasoning_effort": {"reasoning_effort": reasoning.effort or "high"},  # some need `high`
        "nova": {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": effort}},
        "qwen": {"reasoning_config": effort},
        "none": {},
    }
    return forms[style]
