"""Profile overrides: what a provider's rejection shows about a model whose profile is wrong.

An override is a change to the profile. The request is adapted again with it, so what is learned
gives the same forms and warnings as what was in the table.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from gateway.providers.adapt.draft import Draft
from gateway.providers.adapt.request import HINTS
from gateway.providers.adapt.schemas import is_any_object
from gateway.providers.adapt.thinking import EFFORTS
from gateway.providers.profiles.profile import Profile

Change = Callable[[Profile], Profile]

_NOT_TAKEN = re.compile(
    r"unsupported|n[o']t (?:\w+ )?(?:support|allow|permit|enabled|available)|unrecognized|unknown"
    r"|unexpected|extra (?:inputs|fields)|extraneous|deprecated|must be verified"
)
_ABOUT_A_VALUE = re.compile(r"value|range|between|must be|less than|greater than|\d\.\d|=\s*-?\d")
_ABOUT_CONTENT = re.compile(r"\b(?:messages|contents|input|tools)[.\[]\d|invalid schema")
_STALE_BLOCKS = re.compile(
    r"bound to a different conversation|(?:invalid|corrupted)\W+(?:thought )?signature"
    r"|invalid_encrypted_content|encrypted content.{0,100} could not be"
)
_OUTPUT_LIMIT = re.compile(r"max_?(?:completion_|output_?|new_)?tokens|maximum tokens")
_UPPER_BOUND = re.compile(
    r"(?:\d > |at most |less than or equal to |<= ?|model limit of |maximum (?:value )?(?:of|is) "
    r"|\(inclusive\) to )`?(\d{3,9})\b( \(exclusive)?"
)
_WINDOW = re.compile(r"(?:maximum context length is |max_model_len=\D{0,20})(\d{3,9})\b")
_INPUT = re.compile(r"\b(?<!at least )(\d{1,9}) (?:input tokens|in the messages|of \w+ input)")
_LEAST_ROOM = 1024  # with less for its answer, a client does better to shorten its history
_THINKING = re.compile(r"think|reasoning|effort")
_THINKING_FORM = re.compile(r"adaptive|thinking\.type|budget|thinking.?level")
_HINT_NAMES = {hint: hint.replace("_", "[_ ]?") for hint in HINTS} | {
    "reasoning_mode": r"reasoning\.mode",
    "reasoning_context": r"reasoning\.context",
    "repeat_penalty": r"rep(?:eat|etition)_penalty",
    "prompt_cache_options": r"prompt_cache_(?:options|breakpoint)",
    "frequency_penalty": r"(?:frequency_?|\b)penalty",
    "presence_penalty": r"(?:presence_?|\b)penalty",
    "parallel_tool_calls": r"parallel_tool_(?:calls|use)",
    "seed": r"(?:random_)?seed",
}
_OWN_FIELDS = {
    "summary": r"reasoning[. ]summar",
    "display": r"thinking\S*\.display",
    "stream_options": r"stream_options",
    "eager_input_streaming": r"eager_input_streaming",
    "max_tokens": r"use .max_completion_tokens. instead",
}


class ProfileOverride(NamedTuple):
    """A change to a profile, and the requests that it holds for."""

    change: Change
    lasts: bool = True
    """False if the request's own content may be the cause, so that it says nothing of others."""
    only_for: str | None = None
    """The request's field, if other values of it may still be taken."""


_WITHOUT_IMAGES = ProfileOverride(
    partial(replace, takes_made_images=False, takes_earlier_images=False), lasts=False
)


def override_from_failure(message: str) -> ProfileOverride | None:
    """Read a 404 or a 500, which is how OpenRouter, llama.cpp and Ollama reject an image."""
    return _WITHOUT_IMAGES if "image input" in message.lower() else None


def override_from_rejection(rejection: str, draft: Draft) -> ProfileOverride | None:
    """Find the override that a provider's message asks for, by the parameter that it names."""
    text = rejection.lower()
    for read in _of_history, _of_own_field, _of_format, _of_limit, _of_hint, _of_thinking, _of_rule:
        if override := read(text, draft):
            return override._replace(lasts=False) if _ABOUT_CONTENT.search(text) else override
    return _of_media(text)


def override_from_overflow(rejection: str, draft: Draft) -> ProfileOverride | None:
    """Lower a `max_tokens` that does not fit beside the input, as vLLM and OpenRouter demand."""
    asked, window = draft.request.max_tokens, _WINDOW.search(rejection)
    if not (asked and window and re.search(rf"\b{asked}\b", rejection)):
        return None
    counts = [int(count) for count in _INPUT.findall(rejection)]
    room = int(window[1]) - sum(counts) if counts else min(asked, int(window[1])) // 2
    return (
        ProfileOverride(_setting(max_output_tokens=room), lasts=False)
        if room >= _LEAST_ROOM
        else None
    )


def _setting(**fields: Any) -> Change:
    return partial(replace, **fields)


def _not_sending(field: str) -> Change:
    return lambda profile: replace(profile, unknown_fields=profile.unknown_fields | {field})


def _of_history(text: str, draft: Draft) -> ProfileOverride | None:
    if _STALE_BLOCKS.search(text):
        return ProfileOverride(_setting(takes_blocks=False), lasts=False)
    if re.search(r"reasoning_content.{0,60}(?:missing|passed back)|missing .?reasoning_con", text):
        return ProfileOverride(_setting(needs_reasoning_back=True))
    if "reasoning_content" in text and _NOT_TAKEN.search(text):
        return ProfileOverride(_not_sending("reasoning_content"), lasts=False)
    if draft.passthrough and re.search(r"\brole\b.{0,60}system|messages\.\d+\.output_config", text):
        return ProfileOverride(_setting(takes_system_options=False), lasts=False)
    if "prefill" in text and _NOT_TAKEN.search(text):
        return ProfileOverride(_setting(takes_prefill=False, prefill=None))
    if draft.prefill and re.search(r"\bprefix\b|\bpartial\b|continue_final_message", text):
        return ProfileOverride(_setting(prefill=None))
    if re.search(r"cache_control|cachepoint|prompt caching", text):
        return ProfileOverride(_setting(cache=None), lasts=False)
    return None


def _of_own_field(text: str, draft: Draft) -> ProfileOverride | None:
    if "tool use in streaming mode" in text:
        return ProfileOverride(_setting(streams_with_tools=False))
    for field, pattern in _OWN_FIELDS.items():
        if field not in draft.profile.unknown_fields and re.search(pattern, text):
            return ProfileOverride(_not_sending(field))
    return None


def _of_format(text: str, draft: Draft) -> ProfileOverride | None:
    request = draft.request
    is_about_a_pattern = re.search(r"\bregex", text) and re.search(r"schema|grammar", text)
    if is_about_a_pattern and draft.profile.patterns != "none":
        return ProfileOverride(_setting(patterns="none"), lasts=False)
    if re.search(r"strict|schema", text) and any(tool.strict for tool in request.tools):
        return ProfileOverride(lambda profile: profile.without("strict"), lasts=False)
    in_json_mode = request.response_schema is not None and is_any_object(request.response_schema)
    if in_json_mode and re.search(r"response_format|json.(?:object|mode)|mime.?type", text):
        return ProfileOverride(_setting(has_json_mode=False), lasts=bool(_NOT_TAKEN.search(text)))
    return None


def _of_limit(text: str, draft: Draft) -> ProfileOverride | None:
    bound = _OUTPUT_LIMIT.search(text) and _UPPER_BOUND.search(text)
    if not bound or re.search(r"context|input|prompt|budget", text):
        return override_from_overflow(text, draft)
    return ProfileOverride(_setting(max_output_tokens=int(bound[1]) - bool(bound[2])))


def _of_hint(text: str, draft: Draft) -> ProfileOverride | None:
    if "schema" in text:  # a tool's own property may be named `temperature`
        return None
    named = [
        hint
        for hint, name in _HINT_NAMES.items()
        if getattr(draft.request, hint) is not None and re.search(rf"\b{name}\b", text)
    ]
    if not named:
        return None
    hint = named[-1]  # of a temperature and `top_p` that exclude each other, the first stays
    for_any_value = _NOT_TAKEN.search(text) and not _ABOUT_A_VALUE.search(text) and len(named) == 1
    override = ProfileOverride(lambda profile: profile.without(hint))
    if for_any_value:
        return override
    return override._replace(only_for=hint, lasts=hint != "logit_bias")  # A map is no cache key.


def _of_thinking(text: str, draft: Draft) -> ProfileOverride | None:
    request, profile = draft.request, draft.profile
    if not _THINKING.search(text) or "schema" in text or "signature" in text:
        return None
    if request.forces_a_tool and re.search(r"tool.?choice", text):
        return ProfileOverride(_setting(forced_tool="without thinking", thinks_by_default=True))
    if request.tools and re.search(r"tools with reasoning", text):
        return ProfileOverride(_setting(takes_tools_while_thinking=False, thinks_by_default=True))
    if request.reasoning is None:
        return None
    effort = request.reasoning.effort
    if effort == "none":
        efforts = tuple(level for level in profile.efforts if level != "none")
        change = _setting(efforts=efforts, thinks_by_default=True)
    elif effort and (re.search(rf"\b{effort}\b", text) or _ABOUT_A_VALUE.search(text)):
        offered = [level for level in EFFORTS if re.search(rf"\b{level}\b", text)]
        offered = [level for level in offered if level != effort] or list(profile.efforts)
        change = _setting(efforts=tuple(level for level in offered if level != effort))
    elif request.reasoning.budget_tokens and profile.thinking != "budget":
        change = _setting(budgets=None)
    elif profile.other_thinking and _THINKING_FORM.search(text):
        budgets = profile.budgets if profile.other_thinking == "budget" else None
        change = _setting(thinking=profile.other_thinking, other_thinking=None, budgets=budgets)
    else:
        change = _setting(thinking=None)
    # Such words may be about this history, as when a turn lacks its thinking block.
    lasts = not re.search(r"\bblocks?\b|\bitem\b|max_tokens", text)
    return ProfileOverride(change, lasts, only_for="reasoning")


def _of_rule(text: str, draft: Draft) -> ProfileOverride | None:
    """Read a rejection of stop sequences or of a forced tool, which are no mere hints."""
    request, is_lacking = draft.request, bool(_NOT_TAKEN.search(text))
    if request.stop and re.search(r"\bstop(?:_?sequences?)?\b", text):
        # It may also be that this request has too many, or one that the provider cannot take.
        lasts = is_lacking and not re.search(r"value|more than|up to|at most|whitespace", text)
        return ProfileOverride(_setting(takes_stop=False), lasts)
    if request.forces_a_tool and is_lacking and re.search(r"tool.?choice|forc\w+ tool", text):
        return ProfileOverride(_setting(forced_tool="never"), lasts=False)
    return None


def _of_media(text: str) -> ProfileOverride | None:
    """Leave out the history's images or files, if the provider's message is about those.

    A client sends its history again with every turn, so one image would block the whole chat.
    """
    if re.search(r"image|\bvision|multi-?modal", text):
        return _WITHOUT_IMAGES
    if re.search(r"content must be a string|content\.type is invalid", text):  # Groq's and Z.ai's
        return _WITHOUT_IMAGES
    if re.search(r"\b(?:pdf|document|file|audio)s?\b", text) and _NOT_TAKEN.search(text):
        return ProfileOverride(_setting(takes_earlier_files=False), lasts=False)
    return None
