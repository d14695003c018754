"""The list prices that ship with `genai-prices`, which is never asked to fetch newer ones."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache

from genai_prices.data import providers as vendors
from genai_prices.types import ModelInfo, TieredPrices

from gateway.billing.price import Price
from gateway.model.request import ProviderType

# At an address that the library does not know, such as a relay's, the wire suggests the vendor.
_USUAL_VENDORS: dict[ProviderType, str] = {
    "anthropic": "anthropic",
    "openai-responses": "openai",
    "openai-chat": "openai",
    "gemini": "google",
    "bedrock": "aws",
}
_TOOLS = {"web_search": "web_searches_kcount", "code_execution": "code_executions_kcount"}


def listed_price(wire: ProviderType, base_url: str, model: str, input_tokens: int) -> Price | None:
    if (listing := _listing(wire, base_url, model)) is None:
        return None
    # The library's own sum takes a quarter of a millisecond, so we only read its rates.
    listed = vars(listing.get_prices(datetime.now(UTC)))
    rates = {name: _rate(rate, input_tokens) for name, rate in listed.items() if rate is not None}
    if rates and "input_mtok" not in rates:  # sold by the minute or the page; with none, it is free
        return None
    return Price(
        input=rates.get("input_mtok", 0),
        output=rates.get("output_mtok", 0),
        cache_read=rates.get("cache_read_mtok"),
        cache_write=rates.get("cache_write_mtok"),
        cache_write_1h=rates.get("cache_write_1h_mtok"),
        tools={tool: rates[name] / 1000 for tool, name in _TOOLS.items() if name in rates},
        request=rates.get("requests_kcount", 0) / 1000,
    )


@lru_cache(maxsize=1024)  # clients choose the names, and the library's own cache has no bound
def _listing(wire: ProviderType, base_url: str, model: str) -> ModelInfo | None:
    at_address = (vendor for vendor in vendors if re.match(vendor.api_pattern, base_url))
    of_wire = (vendor for vendor in vendors if vendor.id == _USUAL_VENDORS.get(wire))
    vendor = next(at_address, None) or next(of_wire, None)
    if wire == "gemini":  # Google's ids may be paths, such as `publishers/google/models/<id>`
        model = model.rpartition("models/")[2]
    return vendor.find_model(model, all_providers=vendors) if vendor else None


def _rate(rate: Decimal | TieredPrices, input_tokens: int) -> float:
    if not isinstance(rate, TieredPrices):
        return float(rate)
    passed = [tier.price for tier in rate.tiers if input_tokens > tier.start]
    return float(passed[-1] if passed else rate.base)
