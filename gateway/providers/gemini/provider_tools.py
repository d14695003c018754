"""The tools that Gemini runs."""

import re

from gateway.model.request import ProviderToolName, Request
from gateway.providers.adapt.provider_tools import Offers
from gateway.providers.base import drop_empty
from gateway.util.jsonio import JsonObject

_FIELDS = {
    "web_search": "googleSearch",
    "web_fetch": "urlContext",
    "code_execution": "codeExecution",
}


def mixes_tools(model: str) -> bool:
    """Before version 3, a built-in tool is refused beside functions or a schema."""
    return not re.search(r"gemini-[12]\b", model)


def offers(model: str, request: Request, *, on_vertex: bool) -> Offers:
    offered: dict[ProviderToolName, tuple[str, ...]] = {}
    is_alone = not request.tools and request.response_schema is None
    search = ("blocked_domains",) if on_vertex else ()
    if "image" in model:
        offered["image_generation"] = ()
        if mixes_tools(model):
            offered["web_search"] = search
    elif "gemma" not in model and (is_alone or mixes_tools(model)):
        offered = {"web_search": search, "web_fetch": (), "code_execution": ()}
    return offered


def declarations(request: Request) -> list[JsonObject]:
    if request.tool_choice == "none":  # which Gemini applies to functions only
        return []
    tools = (tool for tool in request.provider_tools if tool.type in _FIELDS)
    return [{_FIELDS[tool.type]: drop_empty(excludeDomains=tool.blocked_domains)} for tool in tools]


def draws(request: Request) -> bool:
    return any(tool.type == "image_generation" for tool in request.provider_tools)
