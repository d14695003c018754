"""Adapting `providerTools` to what a model offers.

A tool or a list of domains that cannot be honoured is `unsupported`, unless the tool is `optional`.
A cap on uses and the user's location are hints.
"""

from collections.abc import Mapping

from pydantic.alias_generators import to_camel

from gateway.model.errors import unsupported
from gateway.model.request import ProviderTool, ProviderToolName
from gateway.providers.adapt.draft import Draft
from gateway.util.jsonio import JsonObject

Offers = Mapping[ProviderToolName, tuple[str, ...]]
"""The tools that a model has, each with the options that it takes, as `ProviderTool` names them."""

DOMAINS = ("allowed_domains", "blocked_domains")
HINTS = ("max_uses", "user_location")


def adapt_provider_tools(draft: Draft, offers: Offers) -> None:
    adapted = []
    for position, tool in enumerate(draft.request.provider_tools):
        if lack := what_is_lacking(tool, offers):
            if not tool.optional:
                raise unsupported(("providerTools", position), lack)
            draft.warn("providerTools", f"{tool.type} was left out, since {lack}")
            continue
        left_out = [h for h in HINTS if getattr(tool, h) and h not in offers[tool.type]]
        for hint in left_out:
            reason = f"since this model's {tool.type} does not take it"
            draft.warn("providerTools", f"`{to_camel(hint)}` was left out, {reason}")
        adapted.append(tool.model_copy(update=dict.fromkeys(left_out)))
    draft.change(provider_tools=adapted)


def approximate_location(tool: ProviderTool) -> JsonObject | None:
    """The user's location, in the form that Anthropic, OpenAI and OpenRouter share."""
    place = tool.user_location.model_dump(exclude_none=True) if tool.user_location else None
    return {"type": "approximate", **place} if place else None


def what_is_lacking(tool: ProviderTool, offers: Offers) -> str | None:
    if tool.type not in offers:
        others = f" (it has {', '.join(offers)})" if offers else ""
        return f"this model has no {tool.type} for such a request{others}"
    for option in DOMAINS:
        if getattr(tool, option) and option not in offers[tool.type]:
            return f"this model's {tool.type} cannot keep to `{to_camel(option)}`"
    return None
