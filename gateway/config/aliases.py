"""The `[models.<name>]` sections."""

from pydantic import Field, PositiveInt

from gateway.core.settings import Seconds
from gateway.core.validation import Model


class AliasSettings(Model):
    targets: list[str] = Field(min_length=1)
    skip_after_failures: PositiveInt = 3
    skip_seconds: Seconds = 30
