"""The four ways in which Chat Completions clients ask for thinking, each from another host."""

from typing import NamedTuple

from gateway.formats.chat_completions.schema import ChatCompletionRequest
from gateway.util.jsonio import JsonObject

TEMPLATE_SWITCHES = ("enable_thinking", "thinking")  # Qwen's chat template, and DeepSeek's

_OFF = {"effort": "none"}


class Wish(NamedTuple):
    field: str
    """The parameter that it is from."""
    reasoning: JsonObject | None
    """As the unified request has it."""


def wish_in(body: ChatCompletionRequest) -> Wish:
    """A client may pair a switch with an effort. Off counts first, then an amount, then on."""
    wishes = []
    if body.reasoning_effort:
        wishes.append(Wish("reasoning_effort", {"effort": body.reasoning_effort}))
    if routers := body.reasoning:
        amount = {"effort": routers.effort} if routers.effort else _budget(routers.max_tokens)
        if amount or routers.enabled is not None:
            wishes.append(Wish("reasoning", _OFF if routers.enabled is False else amount))
    if thinking := body.thinking:
        is_off = thinking.type == "disabled"
        wishes.append(Wish("thinking", _OFF if is_off else _budget(thinking.budget_tokens)))
    for key in TEMPLATE_SWITCHES:
        if isinstance(is_on := body.chat_template_kwargs.get(key), bool):
            wishes.append(Wish("chat_template_kwargs", {} if is_on else _OFF))
    return min(
        wishes,
        key=lambda wish: (wish.reasoning != _OFF, not wish.reasoning),
        default=Wish("reasoning_effort", None),
    )


def _budget(tokens: int | None) -> JsonObject:
    return {"budgetTokens": tokens} if tokens else {}
