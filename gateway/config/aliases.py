"""The `[models.<name>]` sections."""

from collections.abc import Collection
from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from gateway.config.presets import Preset
from gateway.model.config_fields import PositiveSeconds, Seconds
from gateway.model.errors import FieldError
from gateway.model.validation import unknown
from gateway.util.wildcards import matches

AliasName = Annotated[str, Field(pattern=r"^[A-Za-z0-9*][A-Za-z0-9_.:*-]{0,63}$")]


class AliasSettings(Preset):
    """One name for a list of targets, and for the options that they are asked with."""

    targets: list[str] = Field(min_length=1)
    """The models to ask, each as `provider/model-id`, in the order of fallback."""
    weights: dict[str, Annotated[float, Field(ge=0, allow_inf_nan=False)]] = {}
    """Each target's share of the conversations; a target without one is only a fallback."""
    skip_after_failures: PositiveInt = 3
    """After how many failed requests in a row a target goes to the end of the list."""
    skip_seconds: Seconds = 30
    """How many seconds such a target stays there before it is tried again."""
    first_token_seconds: PositiveSeconds | None = None
    """How many seconds a target may give no content, in place of its provider's setting."""

    @model_validator(mode="after")
    def _weighs_its_targets(self) -> Self:
        for target in self.weights.keys() - self.targets:
            raise FieldError(("weights",), unknown("target", target, self.targets))
        return self


def alias_name_for(model: str, names: Collection[str]) -> str | None:
    """The alias that a model's name stands for: an exact name, or else the longest pattern.

    A name with a slash is a provider's model, which no pattern captures.
    """
    if model in names:
        return model
    if "/" in model:
        return None
    return max((name for name in names if matches(model, name)), key=len, default=None)
