"""The `[models.<name>]` sections."""

from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from gateway.config.presets import Preset
from gateway.model.config_fields import Seconds
from gateway.model.errors import FieldError
from gateway.model.validation import unknown


class AliasSettings(Preset):
    targets: list[str] = Field(min_length=1)
    weights: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]] = {}
    skip_after_failures: PositiveInt = 3
    skip_seconds: Seconds = 30

    @model_validator(mode="after")
    def _weighs_its_targets(self) -> Self:
        for target in self.weights.keys() - self.targets:
            raise FieldError(("weights",), unknown("target", target, self.targets))
        return self
