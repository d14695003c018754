"""How the servers that speak Chat Completions differ: in their fields, and in their models."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from gateway.model.request import Reasoning
from gateway.providers.adapt.thinking import EFFORTS
from gateway.providers.base import drop_empty
from gateway.providers.openai_chat import provider_tools
from gateway.providers.profiles import gpt
from gateway.providers.profiles.profile import (
    ANY,
    LOW_TO_HIGH,
    OPENAI_HINTS,
    PENALTIES,
    SAMPLING,
    TOOL_SWITCHES,
    Families,
    Profile,
)
from gateway.util.jsonio import JsonObject


def _effort(reasoning: Reasoning) -> JsonObject:
    return drop_empty(reasoning_effort=reasoning.effort)


def _switch(on: JsonObject, off: JsonObject) -> Callable[[Reasoning], JsonObject]:
    return lambda reasoning: off if reasoning.effort == "none" else _effort(reasoning) | on


def _openrouter(reasoning: Reasoning) -> JsonObject:
    depth = drop_empty(effort=reasoning.effort, max_tokens=reasoning.budget_tokens)
    return {"reasoning": depth or {"enabled": True}}


THINKING_FORMS: dict[str | None, Callable[[Reasoning], JsonObject]] = {
    "effort": _effort,
    "thinking": _switch({"thinking": {"type": "enabled"}}, {"thinking": {"type": "disabled"}}),
    "parsed": _switch({"reasoning_format": "parsed"}, {"reasoning_effort": "none"}),
    "template": _switch(
        {"chat_template_kwargs": {"enable_thinking": True}},
        {"chat_template_kwargs": {"enable_thinking": False}},
    ),
    "openrouter": _openrouter,
}

_GENERIC = Profile(
    thinking="effort",
    efforts=EFFORTS,
    default_effort="medium",
    hints=SAMPLING
    | PENALTIES
    | TOOL_SWITCHES
    | {"seed", "verbosity", "logit_bias", "repeat_penalty"},
    cache="automatic",
    # Kimi's ids, such as `functions.f:0`, are part of its prompt. It botches calls after others.
    call_ids=re.compile(r"[!-~]{1,40}|functions\.[!-~]{1,200}"),
)
_HOSTED = replace(
    _GENERIC.without("top_k", "verbosity", "logit_bias", "repeat_penalty"), default_effort=None
)
_OPENAI = replace(
    _GENERIC.without("top_k", "repeat_penalty").with_hints(*OPENAI_HINTS, "name"),
    patterns="portable",
    schema_subset="openai",
    efforts=EFFORTS[:-1],
    call_ids=re.compile("[!-~]{1,40}"),
)
_DEEPSEEK = replace(
    _HOSTED.without("seed", *TOOL_SWITCHES),
    thinking="thinking",
    efforts=("none", "low", "high", "max"),
    thinks_by_default=True,
    forced_tool="without thinking",
    takes_schema=False,
    prefill="continues",
    needs_reasoning_back=True,
)
_GROQ = replace(
    _HOSTED.with_hints("name", "service_tier"), thinking="parsed", service_tiers=("flex",)
)
_KIMI = replace(
    _HOSTED, thinking="thinking", efforts=("none",), needs_reasoning_back=True, prefill="continues"
)
_MISTRAL = replace(
    _HOSTED.with_hints("prompt_cache_key"),
    efforts=("none", "high"),
    default_effort="high",
    max_temperature=1.5,
    call_ids=re.compile(r"[A-Za-z0-9]{9}"),
    takes_prefill=False,
    prefill="echoes",
    needs_reply_to_results=True,
    unknown_fields=frozenset({"stream_options"}),
)
_OPENROUTER = replace(
    _GENERIC.with_hints("name", "detail", "service_tier", "prompt_cache_key"),
    thinking="openrouter",
    default_effort=None,
    budgets=range(1, 2**31),
)
_OPENROUTER_MARKED = replace(_OPENROUTER, cache="markers")
_VLLM = replace(
    _GENERIC.without("verbosity"), thinking="template", default_effort=None, prefill="continues"
)
_XAI = _HOSTED.with_hints("name", "detail")


def _gpt_oss(host: Profile) -> Profile:
    return replace(
        host, efforts=LOW_TO_HIGH, thinks_by_default=True, takes_references=False, prefill=None
    )


@dataclass(frozen=True)
class Dialect:
    """One host's models, and its names for the fields in which hosts differ."""

    families: Families
    domains: tuple[str, ...] = ()
    max_tokens_field: str = "max_tokens"
    seed_field: str = "seed"
    repeat_penalty_field: str = "repeat_penalty"
    prefill_fields: JsonObject = field(default_factory=dict)
    prefill_message_fields: JsonObject = field(default_factory=dict)
    """These two ask the model to go on from the last message: in the body, and in that message."""
    prefill_path: str = ""
    """How the `base_url` must end for that."""
    reasoning_field: str | None = "reasoning_content"
    """The field for an earlier turn's reasoning that comes without blocks."""
    files: Literal["file", "document_url"] | None = "file"
    takes_file_urls: bool = False
    audio_formats: tuple[str, ...] | None = None
    """None where it depends on the model."""
    tools: provider_tools.OwnToolsByModel = field(
        default_factory=lambda: provider_tools.SEARCH_MODELS
    )


_OPENAI_DIALECT = Dialect(
    gpt.families(_OPENAI, on_chat=True),
    ("openai.com",),
    max_tokens_field="max_completion_tokens",
    reasoning_field=None,
    audio_formats=("wav", "mp3"),
)
_GENERIC_DIALECT = Dialect(
    {r"gpt-oss": _gpt_oss(_GENERIC), ANY: replace(_GENERIC, prefill="unsure")}
)
DIALECTS = {
    "generic": _GENERIC_DIALECT,
    "openai": _OPENAI_DIALECT,
    "azure": replace(_OPENAI_DIALECT, domains=("azure.com",), files=None),
    "deepseek": Dialect(
        {
            r"deepseek-reasoner": replace(_DEEPSEEK, efforts=("low", "high", "max")),
            r"deepseek-chat": replace(_DEEPSEEK, thinks_by_default=False),
            ANY: _DEEPSEEK,
        },
        ("deepseek.com",),
        prefill_message_fields={"prefix": True},
        prefill_path="/beta",
        audio_formats=("wav", "mp3"),
        files=None,
    ),
    "groq": Dialect(
        {
            r"gpt-oss": _gpt_oss(_GROQ),
            r"qwen[3-9]": replace(_GROQ, efforts=("none",), thinks_by_default=True),
            r"llama-?[34]|gemma|kimi-k2-instruct|compound": replace(_GROQ, thinking=None),
            ANY: _GROQ,
        },
        ("groq.com",),
        tools=provider_tools.GROQ,
        audio_formats=(),
        reasoning_field=None,
        files=None,
    ),
    "kimi": Dialect(
        {
            r"kimi-k2\.[5-9]": replace(
                _KIMI.without("temperature", "top_p", *PENALTIES),
                thinks_by_default=True,
                forced_tool="without thinking",
            ),
            r"kimi-k[3-9]|thinking": replace(_KIMI, thinking=None, thinks_by_default=True),
            ANY: _KIMI,
        },
        ("moonshot.ai", "moonshot.cn"),
        prefill_message_fields={"partial": True},
    ),
    "mistral": Dialect(
        {
            r"mistral-large-[4-9]": replace(_MISTRAL, efforts=LOW_TO_HIGH, thinks_by_default=True),
            r"codestral|devstral|ministral|pixtral|nemo": replace(_MISTRAL, thinking=None),
            ANY: _MISTRAL,
        },
        ("mistral.ai",),
        seed_field="random_seed",
        prefill_message_fields={"prefix": True},
        reasoning_field=None,
        files="document_url",
        takes_file_urls=True,
    ),
    "openrouter": Dialect(
        {
            r"anthropic/": replace(
                _OPENROUTER_MARKED,
                caches_for_an_hour=True,
                forced_tool="without thinking",
                trims_prefill=True,
            ),
            r"google/gemini": replace(_OPENROUTER_MARKED, also_caches_unasked=True),
            r"qwen/": _OPENROUTER_MARKED,
            r"openai/": replace(_OPENROUTER, patterns="portable", takes_later_system=True),
            ANY: _OPENROUTER,
        },
        ("openrouter.ai",),
        tools=provider_tools.OPENROUTER,
        reasoning_field="reasoning",
        repeat_penalty_field="repetition_penalty",
        takes_file_urls=True,
    ),
    # Not every model there goes on from a prefill, so each join is checked.
    "qwen": replace(
        _GENERIC_DIALECT, domains=("aliyuncs.com",), prefill_message_fields={"partial": True}
    ),
    "vllm": Dialect(
        {r"gpt-oss": _gpt_oss(_VLLM), ANY: _VLLM},
        files=None,
        repeat_penalty_field="repetition_penalty",
        prefill_fields={"continue_final_message": True, "add_generation_prompt": False},
    ),
    "xai": Dialect(
        {**gpt.grok_families(_XAI), ANY: _XAI},
        ("x.ai",),
        files=None,
        audio_formats=("wav", "mp3"),
    ),
}


def dialect_of(host: str) -> Dialect:
    for dialect in DIALECTS.values():
        if any(f".{host}".endswith(f".{domain}") for domain in dialect.domains):
            return dialect
    return DIALECTS["generic"]
