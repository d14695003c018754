"""Adapting a request's `reasoning` to the nearest form that a model takes."""

from typing import get_args

from gateway.model.errors import unsupported
from gateway.model.request import Effort, Reasoning, Request
from gateway.providers.adapt.draft import Draft
from gateway.providers.profiles.profile import Profile

EFFORTS: tuple[Effort, ...] = get_args(Effort)

_OFF = Reasoning(effort="none")
_BUDGETS: dict[Effort, int] = {
    "minimal": 1024,
    "low": 2048,
    "medium": 8192,
    "high": 16_384,
    "xhigh": 24_576,
    "max": 24_576,
}


def will_think(request: Request, profile: Profile) -> bool:
    reasoning = request.reasoning
    return reasoning.effort != "none" if reasoning else profile.thinks_by_default


def adapt_thinking(draft: Draft) -> None:
    asked = draft.request.reasoning
    if (adapted := _adapted(draft, asked)) is not asked:
        draft.change(reasoning=adapted)


def _adapted(draft: Draft, asked: Reasoning | None) -> Reasoning | None:
    request, profile = draft.request, draft.profile
    if will_think(request, profile):
        if request.tools and not profile.takes_tools_while_thinking:
            return _yield_to(draft, "tools", "tools")
        if request.forces_a_tool and profile.forced_tool == "without thinking":
            return _yield_to(draft, "toolChoice", "a forced tool")
    if asked is None:
        return None
    if asked.effort == "none" and _can_stop(profile):
        return asked
    if asked.effort == "none" and not profile.thinks_by_default:
        return None
    if profile.thinking is None:
        draft.warn("reasoning", "left out, since this model's thinking cannot be set")
        return None
    if profile.budgets and (asked.budget_tokens or profile.thinking == "budget"):
        return _as_budget(draft, asked, profile.budgets)
    return _as_effort(draft, asked)


def _can_stop(profile: Profile) -> bool:
    return profile.thinking is not None and "none" in profile.efforts


def _yield_to(draft: Draft, field: str, what: str) -> Reasoning | None:
    profile = draft.profile
    if profile.thinks_by_default and not _can_stop(profile):
        raise unsupported(field, f"this model always thinks, and here that rules out {what}")
    draft.warn("reasoning", f"turned off, since this model does not think beside {what}")
    return _OFF if profile.thinks_by_default else None


def _as_effort(draft: Draft, asked: Reasoning) -> Reasoning:
    wanted = asked.effort or draft.profile.default_effort
    if budget := asked.budget_tokens:
        wanted = min(_BUDGETS, key=lambda effort: abs(_BUDGETS[effort] - budget))
    levels: list[Effort] = [effort for effort in draft.profile.efforts if effort != "none"]
    effort = _nearest(wanted, levels) if wanted and levels else None
    sent = f"sent as the effort {effort}" if effort else "sent without a depth"
    if budget:
        draft.warn("reasoning", f"{sent}, since this model takes no budget")
    elif asked.effort and effort != asked.effort:
        draft.warn("reasoning", f"{sent}, since this model does not take {asked.effort}")
    return Reasoning(effort=effort)


def _nearest(wanted: Effort, levels: list[Effort]) -> Effort:
    """The level nearest to `wanted`. Of two that are as near, it is the higher."""
    place = EFFORTS.index(wanted)
    return min(levels, key=lambda level: abs(EFFORTS.index(level) - place - 0.1))


def _as_budget(draft: Draft, asked: Reasoning, budgets: range) -> Reasoning | None:
    profile = draft.profile
    limit = draft.request.max_tokens or profile.max_output_tokens
    # Claude needs a number. Gemini can choose its own.
    effort = asked.effort or ("medium" if profile.budget_is_below_limit else None)
    if asked.budget_tokens:
        budget = asked.budget_tokens
    elif effort is None:
        return asked
    elif effort == "none":
        draft.warn("reasoning", "sent as the least budget, since this model always thinks")
        budget = budgets.start
    else:  # the limit counts thinking too, so half of it is left for the answer
        budget = min(_BUDGETS[effort], limit // 2) if limit else _BUDGETS[effort]
    if limit and profile.budget_is_below_limit:
        if limit <= budgets.start:
            draft.warn("reasoning", f"left out, since it needs a `maxTokens` above {budgets.start}")
            return None
        budget = budget if budget < limit else limit // 2
    budget = max(budgets.start, min(budget, budgets[-1]))
    if asked.budget_tokens not in (None, budget):
        draft.warn("reasoning", f"sent as a budget of {budget}, to fit this model and its limit")
    return Reasoning.model_construct(budget_tokens=budget)
