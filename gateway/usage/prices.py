"""A model's price: the operator's, or else the one that the `genai-prices` library has."""

import asyncio
from collections.abc import Mapping
from functools import lru_cache
from importlib import import_module

from gateway.completion.provider import Provider
from gateway.config.spend import PriceSettings
from gateway.core.price import Price
from gateway.core.wildcards import matches

_FREE = Price(0, 0)


async def load_library() -> None:
    """It is slow to import and takes several MB, so only a gateway that counts cost has it."""
    await asyncio.to_thread(import_module, "gateway.usage.price_library")


class Prices:
    def __init__(self, own: Mapping[str, PriceSettings], providers: Mapping[str, Provider]) -> None:
        self._providers = providers
        most_exact_first = sorted(own, key=lambda pattern: ("*" in pattern, -len(pattern)))
        self._own = {pattern: Price(**dict(own[pattern])) for pattern in most_exact_first}
        self._own_price = lru_cache(maxsize=1024)(self._find_own)  # clients choose the names

    def of(self, provider_name: str, model: str, input_tokens: int) -> Price | None:
        if price := self._own_price(f"{provider_name}/{model}"):
            return price
        provider = self._providers[provider_name]
        if provider.settings.is_free:
            return _FREE
        from gateway.usage.price_library import listed_price  # `load_library` has imported it

        return listed_price(provider.settings.type, provider.adapter.base_url, model, input_tokens)

    def _find_own(self, name: str) -> Price | None:
        return next((price for pattern, price in self._own.items() if matches(name, pattern)), None)
