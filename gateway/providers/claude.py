"""How Claude is asked to think, through Anthropic's API or through Bedrock."""

from gateway.core.errors import unsupported
from gateway.core.jsonio import JsonObject
from gateway.core.request import MIN_THINKING_BUDGET, Reasoning
from gateway.providers.adapter import given, thinking_budget

ROOM_FOR_ANSWER = 8192


def thinking_fields(reasoning: Reasoning, style: str | None, max_tokens: int | None) -> JsonObject:
    # New models hide their thinking unless `display` asks for it.
    if not reasoning.budget_tokens and style != "budget":
        effort = "low" if reasoning.effort == "minimal" else reasoning.effort
        thinking = {"type": "adaptive", "display": "summarized"}
        return given(thinking=thinking, output_config=given(effort=effort))
    budget = reasoning.budget_tokens or max(
        MIN_THINKING_BUDGET, thinking_budget(reasoning, max_tokens)
    )
    if max_tokens and max_tokens <= (needed := max(budget, MIN_THINKING_BUDGET)):
        advice = f"raise it, and any token's cap, above {needed}"
        raise unsupported("maxTokens", f"it includes thinking, so {advice}")
    if budget < MIN_THINKING_BUDGET:
        raise unsupported(
            ("reasoning", "budgetTokens"), f"Claude needs at least {MIN_THINKING_BUDGET}"
        )
    return {"thinking": {"type": "enabled", "budget_tokens": budget, "display": "summarized"}}


def tokens_needed(fields: JsonObject) -> int:
    """A token limit that leaves room for an answer after the budget, or 0 without a budget."""
    budget: int = fields.get("thinking", {}).get("budget_tokens", 0)
    return budget and budget + ROOM_FOR_ANSWER
