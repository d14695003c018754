"""The tools that Anthropic runs."""

from gateway.model.request import ProviderTool, Request
from gateway.providers.adapt.provider_tools import DOMAINS, HINTS, Offers, approximate_location
from gateway.providers.base import drop_empty
from gateway.util.jsonio import JsonObject

OFFERS: Offers = {
    "web_search": (*DOMAINS, *HINTS),
    "web_fetch": (*DOMAINS, "max_uses"),
    "code_execution": (),
}
# Every Claude takes these. The later web tools pass their results through code, and cite none.
_VERSIONS = {
    "web_search": "web_search_20250305",
    "web_fetch": "web_fetch_20250910",
    "code_execution": "code_execution_20250825",
}


def declaration(tool: ProviderTool, request: Request) -> JsonObject:
    # A fetched page is cited only if asked, and citations are refused beside a schema.
    cites = tool.type == "web_fetch" and request.response_schema is None
    return drop_empty(
        type=_VERSIONS.get(tool.type, tool.type),
        name=tool.type,
        allowed_domains=tool.allowed_domains,
        blocked_domains=tool.blocked_domains,
        max_uses=tool.max_uses,
        user_location=approximate_location(tool),
        citations={"enabled": True} if cites else None,
    )
