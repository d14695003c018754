"""The `[prices."<provider/model>"]` and `[usage]` sections."""

from pydantic import Field

from gateway.config.keys import Dollars
from gateway.model.request import ProviderToolName
from gateway.model.validation import Model


class PriceSettings(Model):
    """For a million tokens, or for one use of a tool."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None
    tools: dict[ProviderToolName, Dollars] = {}


class UsageSettings(Model):
    path: str = Field("usage.db", min_length=1)
