"""A model's price: the operator's, or else the one that the `genai-prices` library has."""

import asyncio
from collections.abc import Mapping
from functools import lru_cache
from importlib import import_module
from typing import Any

from gateway.billing.price import Price
from gateway.config.billing import PriceSettings
from gateway.providers.base import Adapter
from gateway.util.wildcards import matches

_FREE = Price(0, 0)


async def load_library() -> None:
    """It is slow to import and takes several MB, so only a gateway that counts cost has it."""
    await asyncio.to_thread(import_module, "gateway.billing.genai_prices")


class Prices:
    def __init__(
        self, own: Mapping[str, PriceSettings], adapters: Mapping[str, Adapter[Any]]
    ) -> None:
        self._adapters = adapters
        most_exact_first = sorted(own, key=lambda pattern: ("*" in pattern, -len(pattern)))
        self._own = {pattern: Price(**dict(own[pattern])) for pattern in most_exact_first}
        self._own_price = lru_cache(maxsize=1024)(self._find_own)  # clients choose the names

    def of(self, provider_name: str, model: str, input_tokens: int) -> Price | None:
        if price := self._own_price(f"{provider_name}/{model}"):
            return price
        adapter = self._adapters[provider_name]
        if adapter.settings.is_free:
            return _FREE
        from gateway.billing.genai_prices import listed_price  # `load_library` has imported it

        return listed_price(adapter.settings.type, adapter.base_url, model, input_tokens)

    def _find_own(self, name: str) -> Price | None:
        return next((price for pattern, price in self._own.items() if matches(name, pattern)), None)
