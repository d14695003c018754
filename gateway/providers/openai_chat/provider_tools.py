"""The tools that Chat Completions hosts run. Each host has its own fields for them."""

import re
from collections.abc import Callable
from typing import NamedTuple

from gateway.model.request import ProviderTool
from gateway.providers.adapt.provider_tools import DOMAINS, HINTS, Offers, approximate_location
from gateway.providers.base import drop_empty
from gateway.util.jsonio import JsonObject


class OwnTools(NamedTuple):
    """The tools that a host runs for one family of models, and how to ask for them."""

    offers: Offers
    fields: Callable[[list[ProviderTool]], JsonObject]
    """What asks for them. Its `tools` stand beside the client's."""


OwnToolsByModel = dict[str, OwnTools]
"""By a pattern to search a model's id for. The first that fits counts."""


def own_tools_of(model: str, table: OwnToolsByModel) -> OwnTools | None:
    return next((own for pattern, own in table.items() if re.search(pattern, model.lower())), None)


def _search_model(tools: list[ProviderTool]) -> JsonObject:
    place = approximate_location(tools[0])
    location = place and {"type": place.pop("type"), "approximate": place}
    return {"web_search_options": drop_empty(user_location=location)}


def _openrouter(tools: list[ProviderTool]) -> JsonObject:
    declared = []
    for tool in tools:
        blocked = "excluded_domains" if tool.type == "web_search" else "blocked_domains"
        parameters = drop_empty(
            allowed_domains=tool.allowed_domains,
            max_uses=tool.max_uses,
            user_location=approximate_location(tool),
            **{blocked: tool.blocked_domains},
        )
        name = "shell" if tool.type == "code_execution" else tool.type
        if name != "image_generation":
            declared.append(drop_empty(type=f"openrouter:{name}", parameters=parameters))
    return drop_empty(
        tools=declared, modalities=["image", "text"] if len(declared) < len(tools) else []
    )


def _compound(tools: list[ProviderTool]) -> JsonObject:
    names = {"web_fetch": "visit_website", "code_execution": "code_interpreter"}
    enabled = [names.get(tool.type, tool.type) for tool in tools]
    search = drop_empty(
        include_domains=[domain for tool in tools for domain in tool.allowed_domains],
        exclude_domains=[domain for tool in tools for domain in tool.blocked_domains],
    )
    return drop_empty(compound_custom={"tools": {"enabled_tools": enabled}}, search_settings=search)


def _gpt_oss(tools: list[ProviderTool]) -> JsonObject:
    names = {"web_search": "browser_search", "code_execution": "code_interpreter"}
    return {"tools": [{"type": names[tool.type]} for tool in tools]}


_OPENROUTER: Offers = {
    "web_search": (*DOMAINS, *HINTS),
    "web_fetch": (*DOMAINS, "max_uses"),
    "code_execution": (),
}

SEARCH_MODELS = {
    r"-search(-|$)|\bsonar\b": OwnTools({"web_search": ("user_location",)}, _search_model)
}
OPENROUTER = {
    r"image": OwnTools({**_OPENROUTER, "image_generation": ()}, _openrouter),
    r"": OwnTools(_OPENROUTER, _openrouter),
}
GROQ = {
    r"compound": OwnTools(
        {"web_search": DOMAINS, "web_fetch": (), "code_execution": ()}, _compound
    ),
    r"gpt-oss": OwnTools({"web_search": (), "code_execution": ()}, _gpt_oss),
}
