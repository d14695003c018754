"""The tools that OpenAI, xAI and Perplexity run, which each declares in its own way."""

from typing import Literal

from gateway.model.request import ProviderTool, ProviderToolName, Request
from gateway.providers.adapt.provider_tools import (
    DOMAINS,
    Offers,
    approximate_location,
    what_is_lacking,
)
from gateway.providers.base import drop_empty
from gateway.util.jsonio import JsonObject

Vendor = Literal["openai", "xai", "perplexity"]

# Without these, OpenAI does not say what a search found or what code printed.
_DETAILS = {
    "web_search": "web_search_call.action.sources",
    "code_execution": "code_interpreter_call.outputs",
}


def vendor_of(host: str, model: str) -> Vendor:
    if f".{host}".endswith(".perplexity.ai"):
        return "perplexity"
    return "xai" if model.startswith("grok") else "openai"


def offers(vendor: Vendor, request: Request) -> Offers:
    if vendor == "perplexity":
        return {"web_search": (*DOMAINS, "user_location"), "web_fetch": (), "code_execution": ()}
    offered: dict[ProviderToolName, tuple[str, ...]]
    if vendor == "xai":
        offered = {"web_search": DOMAINS, "code_execution": ()}
    else:
        # `max_tool_calls` caps the uses of all tools together.
        declared = _declared(vendor, request)
        cap = ("max_uses",) if all(tool.max_uses for tool in declared) else ()
        offered = {
            "web_search": ("allowed_domains", "user_location", *cap),
            "code_execution": cap,
            "image_generation": cap,
        }
    search = next((tool for tool in request.provider_tools if tool.type == "web_search"), None)
    if search and not what_is_lacking(search, offered):
        offered["web_fetch"] = ()  # their search opens pages, and nothing else does
    return offered


def declarations(vendor: Vendor, request: Request) -> list[JsonObject]:
    return [_declaration(vendor, tool) for tool in _declared(vendor, request)]


def details(vendor: Vendor, request: Request) -> list[str]:
    """What the request's `include` must name, for the tools' results to be sent."""
    names = (tool.type for tool in request.provider_tools if vendor == "openai")
    return [_DETAILS[name] for name in names if name in _DETAILS]


def max_calls(request: Request) -> int | None:
    return sum(tool.max_uses or 0 for tool in request.provider_tools) or None


def _declared(vendor: Vendor, request: Request) -> list[ProviderTool]:
    return [t for t in request.provider_tools if t.type != "web_fetch" or vendor == "perplexity"]


def _declaration(vendor: Vendor, tool: ProviderTool) -> JsonObject:
    allowed, blocked = tool.allowed_domains, tool.blocked_domains
    match tool.type, vendor:
        case "web_search", "perplexity":
            filters = drop_empty(search_domain_filter=[*allowed, *(f"-{each}" for each in blocked)])
            place = tool.user_location and tool.user_location.model_dump(exclude={"timezone"})
            return drop_empty(
                type="web_search", filters=filters, user_location=drop_empty(**place or {})
            )
        case "web_search", _:
            filters = drop_empty(allowed_domains=allowed, excluded_domains=blocked)
            place = approximate_location(tool)
            return drop_empty(type="web_search", filters=filters, user_location=place)
        case "web_fetch", _:
            return {"type": "fetch_url"}
        case "code_execution", "openai":
            return {"type": "code_interpreter", "container": {"type": "auto"}}
        case "code_execution", _:
            return {"type": "sandbox" if vendor == "perplexity" else "code_interpreter"}
    return {"type": "image_generation"}
