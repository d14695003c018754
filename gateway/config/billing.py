"""The `[prices."<provider/model>"]` and `[usage]` sections."""

from typing import Annotated

from pydantic import Field

from gateway.config.keys import Dollars
from gateway.model.request import ProviderToolName
from gateway.model.validation import Model


class PriceSettings(Model):
    """A model's price, in place of the one in the price list."""

    input: Dollars
    """Dollars for a million input tokens."""
    output: Dollars
    """Dollars for a million output tokens, thinking included."""
    cache_read: Dollars | None = None
    """Dollars for a million tokens read from the provider's cache; by default as `input`."""
    cache_write: Dollars | None = None
    """Dollars for a million tokens written to the provider's cache; by default as `input`."""
    cache_write_1h: Dollars | None = None
    """Dollars for a million tokens cached for an hour; by default as `cache_write`."""
    image_output: Dollars | None = None
    """Dollars for a million tokens of generated pictures; by default as `output`."""
    audio_input: Dollars | None = None
    """Dollars for a million input tokens of audio; by default as `input`."""
    audio_output: Dollars | None = None
    """Dollars for a million output tokens of audio; by default as `output`."""
    tools: dict[ProviderToolName, Dollars] = {}
    """Dollars for one use of a provider's tool, such as `{ web_search = 0.01 }`."""
    tiers: dict[str, Annotated[float, Field(ge=0, le=1000)]] = {}
    """What a service tier or speed multiplies the prices of tokens by, such as `{ fast = 2 }`."""


class UsageSettings(Model):
    """Where the usage totals are kept, and for how long."""

    path: str = Field("usage.db", min_length=1)
    """The SQLite file for the totals, if the store is not Redis."""
    subject_days: int = Field(40, ge=1, le=400)
    """The days for which Redis keeps each subject's usage apart; SQLite keeps it for good."""
