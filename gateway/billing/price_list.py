"""A model's price, which is the operator's or else the `genai-prices` library's, and its use."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from importlib import import_module
from typing import Any

from gateway.billing.price import Price
from gateway.config.billing import PriceSettings
from gateway.model.events import Usage
from gateway.model.ledger import COST_DIGITS
from gateway.providers.base import Adapter
from gateway.providers.parsing.usage import BillingDetails, ExtraUsage
from gateway.util.wildcards import matches

_FREE = Price(0, 0)
# What a tier multiplies a price by where the list does not say. These are the vendors' published
# ratios, and the first whose pattern is found in `<wire>/<model>` counts.
_TIER_FACTORS = (
    ("fast", re.compile(r"claude-opus-4[.-][67]\b"), 6),
    ("fast", re.compile(""), 2),
    ("ultrafast", re.compile(""), 6),
    ("priority", re.compile("^bedrock/"), 1.75),
    ("priority", re.compile("claude"), 1),  # capacity that was bought beforehand
    ("priority", re.compile("gemini"), 1.8),
    ("priority", re.compile(""), 2),
    ("flex", re.compile(r"^bedrock/|gemini|gpt-(?!oss)"), 0.5),  # Groq's costs as standard
)
_IMAGE_TOOL = "image_generation"
_USUAL_IMAGE_MODEL = "gpt-image-1"
_USUAL_IMAGE_USD = 0.17  # that model's square picture of high quality, if no tokens are given


async def load_library() -> None:
    """Import the price list. It is slow and takes several MB, so it waits until cost is counted."""
    await asyncio.to_thread(import_module, "gateway.billing.genai_prices")


class Prices:
    """The prices of every model that one configuration can reach."""

    def __init__(
        self, own: Mapping[str, PriceSettings], adapters: Mapping[str, Adapter[Any]]
    ) -> None:
        self._adapters = adapters
        most_exact_first = sorted(own, key=lambda pattern: ("*" in pattern, -len(pattern)))
        self._own = {pattern: own[pattern] for pattern in most_exact_first}
        self._own_settings = lru_cache(maxsize=1024)(self._find_own)  # clients choose the names

    def of(
        self,
        provider: str,
        model: str,
        input_tokens: int,
        tier: str | None = None,
        response_model: str | None = None,
    ) -> Price | None:
        """Find the price for a request of this size, on this service tier."""
        ids = self._ids(provider, model, response_model)
        own = self._own_settings(provider, (model, *ids))
        if own is None and self._adapters[provider].settings.is_free:
            return _FREE
        if own is None:
            price = self._listed(provider, ids, input_tokens)
        else:
            price = Price(**{name: rate for name, rate in own if name != "tiers"})
        if price is None or tier is None:
            return price
        if own and tier in own.tiers:
            return price.times(own.tiers[tier])
        standard, tiered = (self._listed(provider, ids, input_tokens, t) for t in (None, tier))
        if standard and tiered and standard.output and tiered != standard:
            return price.times(tiered.output / standard.output) if own else tiered
        names = " ".join(f"{self._adapters[provider].settings.type}/{id_}" for id_ in ids)
        factors = (n for t, pattern, n in _TIER_FACTORS if t == tier and pattern.search(names))
        return price.times(next(factors, 1))

    def cost(
        self,
        provider: str,
        model: str,
        usage: Usage,
        details: BillingDetails,
        response_model: str | None,
    ) -> float | None:
        """Return the dollars for all that a provider says it did, or None if it has no price."""
        price = self.of(provider, model, usage["input"], details.tier, response_model)
        if price is None:
            return None
        usd = price.cost(usage, details)
        for extra in details.extras:
            if not extra.is_image_tool:
                tokens = extra.usage["input"]
                other = self.of(provider, extra.model, tokens) if extra.model else None
                cache_split = BillingDetails(hour_cache_write_tokens=extra.hour_cache_write_tokens)
                usd += (other or price).cost(extra.usage, cache_split)
        if _IMAGE_TOOL not in price.tools:
            usd += self._image_tool_cost(provider, usage, details.extras)
        return round(usd, COST_DIGITS)

    def context_window(self, provider: str, model: str) -> int | None:
        from gateway.billing.genai_prices import context_window  # `load_library` has imported it

        adapter = self._adapters[provider]
        ids = self._ids(provider, model, None)
        windows = (context_window(adapter.settings.type, adapter.base_url, id_) for id_ in ids)
        return next(filter(None, windows), None)

    def is_of_family(self, provider: str, model: str, family: str) -> bool:
        """Whether a model's id, or the one that `profiles` gives for it, has this word."""
        return any(family in id_ for id_ in self._ids(provider, model, None))

    def _ids(self, provider: str, model: str, response_model: str | None) -> list[str]:
        """List the ids that may tell a model's price, with the most telling first."""
        profiles = self._adapters[provider].settings.profiles
        return list(filter(None, (response_model, profiles.get(model), model, profiles.get("*"))))

    def _find_own(self, provider: str, ids: Sequence[str]) -> PriceSettings | None:
        for pattern, settings in self._own.items():
            if any(matches(f"{provider}/{model}", pattern) for model in ids):
                return self._own.get(f"{provider}/{ids[0]}", settings)
        return None

    def _listed(
        self, provider: str, ids: Sequence[str], input_tokens: int, tier: str | None = None
    ) -> Price | None:
        from gateway.billing.genai_prices import listed_price  # `load_library` has imported it

        adapter = self._adapters[provider]
        wire, url = adapter.settings.type, adapter.base_url
        prices = (listed_price(wire, url, model, input_tokens, tier) for model in ids)
        return next(filter(None, prices), None)

    def _image_tool_cost(self, provider: str, usage: Usage, extras: Sequence[ExtraUsage]) -> float:
        """Price OpenAI's image tool, which runs another model. Gemini's pictures are its output."""
        for extra in extras:
            ids = [extra.model or _USUAL_IMAGE_MODEL, _USUAL_IMAGE_MODEL]
            if extra.is_image_tool and (price := self._listed(provider, ids, 0)):
                pictures = BillingDetails(image_output_tokens=extra.usage["output"])
                return price.cost(extra.usage, pictures)
        if self._adapters[provider].settings.type != "openai-responses":
            return 0
        return _USUAL_IMAGE_USD * usage.get("providerToolUses", {}).get(_IMAGE_TOOL, 0)
