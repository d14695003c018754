"""Adapting a request's options and tools to a model's profile.

A hint becomes the nearest form that the model takes, or is left out, with a warning. What changes
the meaning of a request and cannot be honoured is `unsupported`. Where the two conflict, the hint
yields.
"""

import hashlib
import re
from collections.abc import Container

from pydantic.alias_generators import to_camel

from gateway.model.errors import unsupported
from gateway.model.request import NamedTool, PromptCacheOptions, Tool, portable_name
from gateway.providers.adapt import schemas
from gateway.providers.adapt.draft import Draft
from gateway.providers.adapt.thinking import adapt_thinking, will_think
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

PLAIN_HINTS = (
    "temperature",
    "top_p",
    "top_k",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "verbosity",
    "parallel_tool_calls",
    "repeat_penalty",
    "service_tier",
    "reasoning_mode",
    "reasoning_context",
    "prompt_cache_key",
    "prompt_cache_retention",
    "prompt_cache_options",
)
"""The hints that have one hashable value, and are either sent as they are or left out."""
HINTS = (*PLAIN_HINTS, "logit_bias")

# What every model does anyway. Many clients send these in each request.
_NEUTRAL = {
    "temperature": 1,
    "top_p": 1,
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "parallel_tool_calls": True,
    "repeat_penalty": 1,
    "service_tier": "default",
    "reasoning_mode": "standard",
    "reasoning_context": "auto",
    "prompt_cache_options": PromptCacheOptions(),
}
_ANSWER_IN_JSON = "Answer with one JSON object and nothing else, without a code fence."
_ANSWER_BY_SCHEMA = "Answer with JSON and nothing else, without a code fence. It must fit: "


def adapt_request(draft: Draft) -> None:
    request, profile = draft.request, draft.profile
    if request.stop and not profile.takes_stop:
        draft.gateway_stop = request.stop
        draft.change(stop=[])
    if request.forces_a_tool and profile.forced_tool == "never":
        raise unsupported("toolChoice", 'this model cannot be made to call; use "auto" or "none"')
    _adapt_output_limit(draft)
    adapt_thinking(draft)
    _adapt_hints(draft)
    rewriter = schemas.Rewriter()
    if request.tools:
        _adapt_tools(draft, rewriter)
    if request.response_schema is not None:
        _adapt_answer_format(draft, request.response_schema, rewriter)


def sendable_name(name: str, allowed: re.Pattern[str], taken: Container[str]) -> str:
    """Give a tool a name that the model takes. MCP servers use dots, and models make names up."""
    if allowed.fullmatch(name):
        return name
    plain = portable_name(name)
    if len(plain) == len(name) and plain not in taken and allowed.fullmatch(plain):
        return plain
    return _unique_name(name)


def _unique_name(name: str) -> str:
    return f"_{portable_name(name)[:54]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _adapt_output_limit(draft: Draft) -> None:
    asked, profile = draft.request.max_tokens, draft.profile
    if asked is None:
        return
    limit = max(profile.min_output_tokens, min(asked, profile.max_output_tokens or asked))
    if limit != asked:
        draft.change(max_tokens=limit)
        draft.warn("maxTokens", f"sent as {limit}, the nearest that this model takes")


def _adapt_hints(draft: Draft) -> None:
    profile = draft.profile
    if draft.request.parallel_tool_calls is not None and not draft.request.tools:
        draft.change(parallel_tool_calls=None)
    for hint in HINTS:
        value = getattr(draft.request, hint)
        if value is not None and (reason := _why_not(hint, draft)):
            draft.change(**{hint: None})
            # A model that caches what is marked needs no key to find its cache.
            is_needless = hint == "prompt_cache_key" and profile.cache == "markers"
            if value != _NEUTRAL.get(hint) and not is_needless:
                draft.warn(to_camel(hint), f"left out, since {reason}")
    if (draft.request.temperature or 0) > profile.max_temperature:
        draft.change(temperature=profile.max_temperature)
        draft.warn("temperature", f"sent as {profile.max_temperature:g}, this model's highest")


def _why_not(hint: str, draft: Draft) -> str | None:
    request, profile = draft.request, draft.profile
    if hint not in profile.hints:
        return "this model does not take it"
    if hint in profile.not_while_thinking and will_think(request, profile):
        return "this model does not take it while it thinks"
    tiers = profile.service_tiers
    if hint == "service_tier" and tiers and request.service_tier not in tiers:
        return "this provider has no such tier"
    has_both = hint == "top_p" and request.temperature is not None
    if has_both and not profile.takes_temperature_with_top_p:
        return "this model does not take it beside a temperature"
    return None


def _adapt_tools(draft: Draft, rewriter: schemas.Rewriter) -> None:
    taken = {tool.name for tool in draft.request.tools}
    providers_own = {tool.type for tool in draft.request.provider_tools}
    tools = []
    for tool in draft.request.tools:
        name = sendable_name(tool.name, draft.profile.tool_names, taken)
        if name in providers_own:  # Anthropic refuses two tools of one name
            name = _unique_name(tool.name)
        if name != tool.name:
            taken.add(name)
            draft.sent_names[tool.name] = name
        parameters, strict = _tool_schema(draft, tool, rewriter)
        if (name, strict) == (tool.name, tool.strict) and parameters is tool.parameters:
            tools.append(tool)
        else:
            changes = {"name": name, "parameters": parameters, "strict": strict}
            tools.append(tool.model_copy(update=changes))
    choice = draft.request.tool_choice
    if isinstance(choice, NamedTool):
        choice = NamedTool(name=draft.sent_names.get(choice.name, choice.name))
    draft.change(tools=tools, tool_choice=choice)


def _tool_schema(draft: Draft, tool: Tool, rewriter: schemas.Rewriter) -> tuple[JsonObject, bool]:
    """The schema to send, and whether it is strict."""
    profile, schema = draft.profile, tool.parameters
    try:
        schema = rewriter.with_readable_patterns(schema, profile.patterns)
        if not profile.takes_choice_at_root:
            schema = rewriter.with_object_at_root(schema)
        if not profile.takes_references:
            schema = rewriter.without_references(schema)
    except schemas.SchemaError as error:
        raise unsupported(
            "tools", f"a schema cannot be rewritten for this model: {error}"
        ) from None
    if "properties" not in schema:  # OpenAI refuses an object without them
        schema = schema | {"properties": {}}
    strict = tool.strict and "strict" in profile.hints
    if tool.strict and not strict:
        draft.warn("tools", "`strict` was left out, since this model does not take it")
    elif strict and profile.schema_subset:
        try:
            closed = {"additionalProperties": False} | schema
            schema = rewriter.in_subset(closed, profile.schema_subset)
        except schemas.SchemaError as error:
            draft.warn("tools", f"`strict` was left out for a schema, since {error}")
            strict = False
    for warning in rewriter.take_warnings():
        draft.warn("tools", warning)
    return schema, strict


def _adapt_answer_format(draft: Draft, schema: JsonObject, rewriter: schemas.Rewriter) -> None:
    profile = draft.profile
    is_barred = bool(draft.request.tools) and not profile.takes_format_with_tools
    if schemas.is_any_object(schema):
        # OpenAI refuses its JSON mode unless the prompt asks for JSON too.
        _instruct(draft, _ANSWER_IN_JSON)
        if is_barred or not profile.has_json_mode:
            _ask_only_in_words(draft, "this model has no JSON mode for such a request")
    elif is_barred:
        raise unsupported("responseSchema", "this model cannot follow one beside tools")
    elif not profile.takes_schema:
        advice = 'use a tool, or {"type": "object"} for any JSON'
        raise unsupported("responseSchema", f"this model cannot follow one; {advice}")
    elif profile.schema_subset:
        _adapt_answer_schema(draft, schema, rewriter)


def _adapt_answer_schema(draft: Draft, schema: JsonObject, rewriter: schemas.Rewriter) -> None:
    try:
        if draft.profile.schema_subset == "claude":
            draft.change(response_schema=rewriter.in_subset(schema, "claude"))
        else:  # OpenAI takes a schema outside its subset too, as a guide
            readable = rewriter.with_readable_patterns(schema, draft.profile.patterns)
            draft.change(response_schema=rewriter.with_object_at_root(readable))
    except schemas.SchemaError as error:
        draft.request_in_words = _ANSWER_BY_SCHEMA + jsonio.dumps(schema).decode()
        _ask_only_in_words(draft, str(error))
    for warning in rewriter.take_warnings():
        draft.warn("responseSchema", warning)


def _instruct(draft: Draft, instruction: str) -> None:
    draft.change(system="\n\n".join(filter(None, (draft.request.system, instruction))))


def _ask_only_in_words(draft: Draft, reason: str) -> None:
    draft.change(response_schema=None)
    draft.warn("responseSchema", f"asked for in the system prompt and not enforced, since {reason}")
