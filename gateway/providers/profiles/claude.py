"""Claude's families, and how they are asked to think, through Anthropic's API or Bedrock."""

from dataclasses import replace

from gateway.model.request import MIN_THINKING_BUDGET, NamedTool, Request
from gateway.providers.adapt.draft import Draft
from gateway.providers.base import drop_empty
from gateway.providers.profiles.profile import ANY, LOW_TO_HIGH, SAMPLING, TOOL_SWITCHES, Profile
from gateway.util.jsonio import JsonObject

STYLES = ("adaptive", "budget")
BUDGETS = range(MIN_THINKING_BUDGET, 2**31)
DEFAULT_MAX_TOKENS = 32_000

_ROOM_FOR_ANSWER = 8192

UNKNOWN = Profile(
    thinking="adaptive",
    other_thinking="budget",
    efforts=("none", *LOW_TO_HIGH, "xhigh", "max"),
    budgets=BUDGETS,
    budget_is_below_limit=True,
    hints=SAMPLING | TOOL_SWITCHES | {"citations", "service_tier"},
    not_while_thinking=SAMPLING,
    max_temperature=1,
    cache="markers",
    caches_for_an_hour=True,
    forced_tool="without thinking",
    schema_subset="claude",
    has_json_mode=False,
    takes_images_in_results=True,
    trims_prefill=True,
)
_V4_5 = replace(
    UNKNOWN,
    thinking="budget",
    other_thinking="adaptive",
    takes_temperature_with_top_p=False,
    max_output_tokens=64_000,
    takes_system_options=False,
    prefill="continues",
)
_V4 = replace(_V4_5.without("strict"), takes_temperature_with_top_p=True, takes_schema=False)
_V4_6 = replace(
    UNKNOWN,
    efforts=("none", *LOW_TO_HIGH, "max"),
    takes_temperature_with_top_p=False,
    max_output_tokens=128_000,
    takes_system_options=False,
    takes_prefill=False,
)
_V4_7 = replace(
    _V4_6.without(*SAMPLING), other_thinking=None, efforts=UNKNOWN.efforts, budgets=None
)
_V5 = replace(_V4_7, thinks_by_default=True)
_V5_5 = replace(_V5, takes_system_options=True)
_ALWAYS_THINKS = replace(_V5_5, efforts=(*LOW_TO_HIGH, "xhigh", "max"), forced_tool="always")

_END = r"(?![.-]\d\b)"  # of a version: a date may follow, but no minor number
FAMILIES = {
    r"claude-3[.-]7": _V4,
    r"claude-3[.-]5": replace(_V4, thinking=None, max_output_tokens=8192),
    r"claude-3": replace(_V4, thinking=None, max_output_tokens=4096),
    rf"claude-sonnet-4([.-]0)?{_END}": _V4,
    rf"claude-opus-4([.-]0)?{_END}": replace(_V4, max_output_tokens=32_000),
    r"claude-opus-4[.-]1\b": replace(_V4_5, max_output_tokens=32_000),
    r"claude-\w+-4[.-]5": _V4_5,
    r"claude-\w+-4[.-]6": _V4_6,
    r"claude-\w+-4[.-][7-9]": _V4_7,
    rf"claude-(opus|sonnet)-5{_END}|claude-haiku-[5-9]": _V5,
    r"claude-sonnet-(5[.-][5-9]|[6-9])": replace(
        _V5_5, thinking="between_tools", forced_tool="never"
    ),
    rf"claude-(fable|mythos)-(5{_END}|preview)|claude-(opus|sonnet)-5[.-][0-4]\b": _ALWAYS_THINKS,
    r"claude-(opus-[5-9]|fable|mythos)": replace(_ALWAYS_THINKS, forced_tool="never"),
    r"claude-[a-z]+-[5-9]": _ALWAYS_THINKS,
    ANY: UNKNOWN,
}


def in_style(profile: Profile, style: str) -> Profile:
    """Return the profile with the form of thinking that the operator's `reasoning_style` names."""
    budgets = BUDGETS if style == "budget" else profile.budgets
    return replace(profile, thinking=style, other_thinking=None, budgets=budgets)


def thinking_fields(draft: Draft) -> JsonObject:
    reasoning, profile = draft.request.reasoning, draft.profile
    if reasoning is None:
        return {}
    if reasoning.effort == "none":  # Sonnet 5.5 is adaptive too, but has its own word for off
        off = "between_tools" if profile.thinking == "between_tools" else "disabled"
        return {"thinking": {"type": off}}
    # New models hide their thinking unless `display` asks for it.
    shown = {} if "display" in profile.unknown_fields else {"display": "summarized"}
    if budget := reasoning.budget_tokens:
        return {"thinking": {"type": "enabled", "budget_tokens": budget, **shown}}
    thinking = {"type": "adaptive", **shown}
    return drop_empty(thinking=thinking, output_config=drop_empty(effort=reasoning.effort))


def output_limit(draft: Draft, default: int) -> int:
    """The request's limit, or else one that leaves room for an answer after the thinking."""
    request = draft.request
    budget = request.reasoning and request.reasoning.budget_tokens
    wanted = max(default, budget + _ROOM_FOR_ANSWER) if budget else default
    return request.max_tokens or min(wanted, draft.profile.max_output_tokens or wanted)


def tool_choice(request: Request) -> JsonObject | None:
    choice, one_at_a_time = request.tool_choice, request.parallel_tool_calls is False
    if not (request.tools or request.provider_tools) or not (choice or one_at_a_time):
        return None
    if choice == "none":
        return {"type": "none"}
    switch = {"disable_parallel_tool_use": True} if one_at_a_time else {}
    if isinstance(choice, NamedTool):
        return {"type": "tool", "name": choice.name, **switch}
    return {"type": "any" if choice == "required" else "auto", **switch}
