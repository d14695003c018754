"""The list prices that ship with `genai-prices`, which is never asked to fetch newer ones."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache

from genai_prices.data import providers as vendors
from genai_prices.types import ModelInfo, TieredPrices

from gateway.billing.price import Price
from gateway.model.request import ProviderType

# At an address that the library does not know, such as a proxy's, the wire suggests the vendor.
_USUAL_VENDORS: dict[ProviderType, str] = {
    "anthropic": "anthropic",
    "openai-responses": "openai",
    "openai-chat": "openai",
    "gemini": "google",
    "bedrock": "aws",
}
# Only these cannot be self-hosted, so that whoever serves them pays the vendor's price.
_CLOSED_MODELS = re.compile(r"claude|gemini|gpt-(?!oss)|codex|computer-use|^(ft:)?o\d", re.I)
_BILLS_ONE_SEARCH = re.compile(r"gemini-[12]\.")
_TOOLS = {
    "web_search": "web_searches_kcount",
    "file_search": "storage_searches_kcount",
    "code_execution": "code_executions_kcount",
}
_BY_ID = {vendor.id: vendor for vendor in vendors}


def listed_price(
    wire: ProviderType, base_url: str, model: str, input_tokens: int, tier: str | None = None
) -> Price | None:
    """Look up a model's price. A tier that the list lacks gives the standard one."""
    if (listing := _listing(wire, base_url, model)) is None:
        return None
    # The library's own sum takes a quarter of a millisecond, so we only read its rates.
    context = {"service_tier": tier, "speed": tier} if tier else None
    listed = vars(listing.get_prices(datetime.now(UTC), context))
    rates = {name: _rate(rate, input_tokens) for name, rate in listed.items() if rate is not None}
    if rates and "input_mtok" not in rates:  # sold by the minute or the page; with none, it is free
        return None
    return Price(
        input=rates.get("input_mtok", 0),
        output=rates.get("output_mtok", 0),
        cache_read=rates.get("cache_read_mtok"),
        cache_write=rates.get("cache_write_mtok"),
        cache_write_1h=rates.get("cache_write_1h_mtok"),
        image_output=rates.get("output_image_mtok"),
        audio_input=rates.get("input_audio_mtok"),
        audio_output=rates.get("output_audio_mtok"),
        tools={tool: rates[name] / 1000 for tool, name in _TOOLS.items() if name in rates},
        request=rates.get("requests_kcount", 0) / 1000,
        bills_one_search=bool(_BILLS_ONE_SEARCH.match(listing.id)),
    )


def context_window(wire: ProviderType, base_url: str, model: str) -> int | None:
    listing = _listing(wire, base_url, model)
    return listing.context_window if listing else None


@lru_cache(maxsize=1024)  # clients choose the names, and the library's own cache has no bound
def _listing(wire: ProviderType, base_url: str, model: str) -> ModelInfo | None:
    vendor = next((vendor for vendor in vendors if re.match(vendor.api_pattern, base_url)), None)
    if vendor is None and (wire == "bedrock" or _CLOSED_MODELS.search(model)):
        vendor = _BY_ID.get(_USUAL_VENDORS.get(wire, ""))
    if vendor is None:
        return None
    if vendor.id in ("google", "aws"):  # their ids may be paths: `google/<id>`, or an ARN
        model = model.rpartition("/")[2]
    listing = vendor.find_model(model, all_providers=vendors)
    if listing is None and vendor.id == "aws":  # `profiles` gives Claude's own ids
        return _BY_ID["anthropic"].find_model(model)
    return listing


def _rate(rate: Decimal | TieredPrices, input_tokens: int) -> float:
    if not isinstance(rate, TieredPrices):
        return float(rate)
    passed = [tier.price for tier in rate.tiers if input_tokens > tier.start]
    return float(passed[-1] if passed else rate.base)
