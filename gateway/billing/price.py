"""What a model charges, and what an attempt's usage comes to."""

from collections.abc import Mapping
from typing import NamedTuple

from gateway.model.events import Usage
from gateway.model.ledger import COST_DIGITS

_MILLION = 1_000_000


class Price(NamedTuple):
    """Dollars for a million tokens. Cached tokens with no price of their own cost as `input`."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None
    tools: Mapping[str, float] = {}  # for one use, by the name in `providerToolUses`
    request: float = 0  # for each, whatever its size

    def of_tokens(self, input_tokens: int, output_tokens: int) -> float:
        return self.request + (input_tokens * self.input + output_tokens * self.output) / _MILLION

    def output_for(self, usd: float) -> float:
        """How many tokens that buys."""
        return usd * _MILLION / self.output

    def cost(self, usage: Usage, *, caches_for_an_hour: bool = False) -> float:
        read, written = usage.get("cachedTokens", 0), usage.get("cacheWriteTokens", 0)
        read_price = self.input if self.cache_read is None else self.cache_read
        write_price = self.input if self.cache_write is None else self.cache_write
        if caches_for_an_hour and self.cache_write_1h is not None:
            write_price = self.cache_write_1h
        usd = self.of_tokens(max(0, usage["input"] - read - written), usage["output"])
        usd += (read * read_price + written * write_price) / _MILLION
        for tool, uses in usage.get("providerToolUses", {}).items():
            usd += uses * self.tools.get(tool, 0)
        return round(usd, COST_DIGITS)
