"""What a model charges, and what an attempt's usage comes to."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from gateway.model.events import Usage
from gateway.providers.parsing.usage import BillingDetails

MILLION = 1_000_000

_TOKEN_RATES = (
    *("input", "output", "cache_read", "cache_write", "cache_write_1h"),
    *("image_output", "audio_input", "audio_output"),
)
_NO_DETAILS = BillingDetails()


class Price(NamedTuple):
    """Dollars for a million tokens. A kind with no rate of its own costs as `input` or `output`."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None
    image_output: float | None = None
    audio_input: float | None = None
    audio_output: float | None = None
    tools: Mapping[str, float] = {}  # for one use, by the name in `providerToolUses`
    request: float = 0  # for each, whatever its size
    bills_one_search: bool = False  # for a prompt, however many queries it led to

    def times(self, factor: float) -> Self:
        """Multiply the rates for tokens, as a service tier does."""
        rates = {name: getattr(self, name) for name in _TOKEN_RATES}
        return self._replace(**{name: rate and rate * factor for name, rate in rates.items()})

    def cost(self, usage: Usage, details: BillingDetails = _NO_DETAILS) -> float:
        """Return the dollars for `usage`, leaving out `details.extras`."""
        written = usage.get("cacheWriteTokens", 0)
        for_an_hour = min(written, details.hour_cache_write_tokens or 0)
        hour_rate = self.cache_write if self.cache_write_1h is None else self.cache_write_1h
        input_kinds = (
            (usage.get("cachedTokens", 0), self.cache_read),
            (written - for_an_hour, self.cache_write),
            (for_an_hour, hour_rate),
            (details.audio_input_tokens, self.audio_input),
        )
        output_kinds = (
            (details.image_output_tokens, self.image_output),
            (details.audio_output_tokens, self.audio_output),
        )
        usd = self.request + _cost(usage["input"], self.input, *input_kinds)
        usd += _cost(usage["output"], self.output, *output_kinds)
        for tool, uses in usage.get("providerToolUses", {}).items():
            is_once = self.bills_one_search and tool == "web_search"
            usd += (min(uses, 1) if is_once else uses) * self.tools.get(tool, 0)
        return usd


def _cost(tokens: int, usual_rate: float, *kinds: tuple[int, float | None]) -> float:
    """Price `tokens`, of which each of `kinds` is a part that may have a rate of its own."""
    special = [(count, rate) for count, rate in kinds if rate is not None]
    rest = max(0, tokens - sum(count for count, _ in special))
    return (rest * usual_rate + sum(count * rate for count, rate in special)) / MILLION
