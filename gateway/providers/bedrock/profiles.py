"""The profiles of the models on Bedrock, where each vendor's are asked in their own way."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gateway.providers.adapt.draft import Draft
from gateway.providers.adapt.thinking import EFFORTS
from gateway.providers.profiles import claude
from gateway.providers.profiles.profile import ANY, LOW_TO_HIGH, Profile
from gateway.util.jsonio import JsonObject

_VENDOR = re.compile(r"(?:^|/)(?:(?:[a-z]{2}|us-gov|apac|global)\.)?([a-z]+)\.[^/]+$")
_TEXT_FILES = frozenset({"text/plain", "text/markdown", "text/csv", "text/html"})
_TIERS = ("default", "flex", "priority", "reserved")
# The betas that need no field of their own, each with its models. Bedrock refuses unknown ones.
_BETAS = {
    "interleaved-thinking-2025-05-14": r"claude-(sonnet|opus)-4(?![.-][78]\b)",
    "context-1m-2025-08-07": r"claude-sonnet-4|claude-opus-4[.-]6",
}

_OTHER = Profile(
    thinking="reasoning_effort",
    efforts=("none", *LOW_TO_HIGH),
    default_effort="high",  # DeepSeek and GLM reason at no other
    hints=frozenset({"temperature", "top_p", "strict", "service_tier"}),
    service_tiers=_TIERS,
    max_temperature=1,
    schema_subset="claude",
    has_json_mode=False,
    text_files=_TEXT_FILES,
)
_NO_STOP = replace(_OTHER, takes_stop=False)
_PLAIN = replace(_OTHER.without("strict"), thinking=None, needs_reply_to_results=True)
_MISTRAL = replace(_PLAIN, call_ids=re.compile(r"[A-Za-z0-9]{9}"))
_NOVA = replace(
    _OTHER,
    thinking="nova",
    efforts=LOW_TO_HIGH,
    default_effort="medium",
    hints=frozenset({"temperature", "top_p", "top_k", "service_tier"}),
    cache="markers",
    takes_references=False,
)
_GPT = replace(
    _NO_STOP,
    thinking="reasoning",
    efforts=("none", *LOW_TO_HIGH, "xhigh", "max"),
    default_effort="medium",
    thinks_by_default=True,
    hints=frozenset({"service_tier"}),
    cache="automatic",
    text_files=frozenset(),
)
_CLAUDE = {
    pattern: replace(profile, text_files=_TEXT_FILES, service_tiers=_TIERS)
    for pattern, profile in claude.FAMILIES.items()
}

FAMILIES = {
    **{pattern: profile for pattern, profile in _CLAUDE.items() if pattern != ANY},
    r"anthropic\.": _CLAUDE[ANY],
    r"nova-(micro|lite|pro|premier)": replace(_NOVA, thinking=None),
    r"amazon\.": _NOVA,
    r"gpt-oss": replace(
        _NO_STOP, efforts=LOW_TO_HIGH, thinks_by_default=True, takes_references=False
    ),
    r"openai\.": _GPT,
    r"xai\.": replace(_GPT, efforts=LOW_TO_HIGH),
    r"qwen3-coder": replace(_NO_STOP, thinking=None),
    r"qwen\.": replace(_NO_STOP, thinking="qwen", default_effort="medium"),
    r"deepseek\.r1": replace(_OTHER, thinking=None, thinks_by_default=True),
    r"deepseek\.v(3\.[2-9]|[4-9])": replace(
        _NO_STOP, efforts=("none", "high"), takes_references=False
    ),
    r"glm-(5\.[3-9]|[6-9])": replace(
        _NO_STOP, efforts=("low", "high", "max"), thinks_by_default=True
    ),
    r"zai\.": replace(_NO_STOP, efforts=("none", "high")),
    # Kimi's ids, such as `functions.f:0`, are part of its prompt. It botches calls after others.
    r"moonshot(ai)?\.": replace(_NO_STOP, call_ids=re.compile(r"[A-Za-z0-9_.:-]{1,64}")),
    r"devstral|magistral|ministral-3|mistral-large-[3-9]|voxtral": replace(
        _MISTRAL, takes_stop=False
    ),
    r"mistral\.": _MISTRAL,
    r"meta\.": _PLAIN,
    r"writer\.": replace(_PLAIN, unknown_fields=frozenset({"status"})),
    r"(google|minimax|nvidia)\.": replace(_NO_STOP, thinking=None),
    _VENDOR.pattern: _OTHER,
    ANY: _CLAUDE[ANY],  # an ARN hides the vendor, and most of those are Claude
}


def vendor_of(model: str) -> str | None:
    """The vendor in a model's id or ARN, such as `anthropic` in `us.anthropic.claude-...`."""
    found = _VENDOR.search(model)
    return found[1] if found else None


def betas_for(model: str, asked: Sequence[str]) -> list[str]:
    return [beta for beta, models in _BETAS.items() if beta in asked and re.search(models, model)]


def in_style(profile: Profile, style: str, vendor: str | None) -> Profile:
    """Return the profile with the form of thinking that the operator's `reasoning_style` names."""
    if style in claude.STYLES:
        return claude.in_style(profile, style)
    return replace(
        profile if vendor else _OTHER,  # the style shows that this ARN is not Claude's
        thinking=None if style == "none" else style,
        other_thinking=None,
        efforts=EFFORTS[1:] if style == "nova" else EFFORTS,
        default_effort="high" if style == "reasoning_effort" else "medium",
        budgets=None,
    )


def reasoning_fields(draft: Draft) -> JsonObject:
    if draft.request.reasoning is None:
        return {}
    effort = draft.request.reasoning.effort
    forms: dict[str | None, JsonObject] = {
        "reasoning": {"reasoning": {"effort": effort}},
        "reasoning_effort": {"reasoning_effort": effort},
        "nova": {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": effort}},
        "qwen": {"reasoning_config": effort},
    }
    if draft.profile.thinking not in forms:
        return claude.thinking_fields(draft)
    return forms[draft.profile.thinking] if effort else {}
