"""The `[models.<name>]` sections."""

from pydantic import Field, PositiveInt

from gateway.config.presets import Preset
from gateway.core.settings import Seconds


class AliasSettings(Preset):
    targets: list[str] = Field(min_length=1)
    skip_after_failures: PositiveInt = 3
    skip_seconds: Seconds = 30
