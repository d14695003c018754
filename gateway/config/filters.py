"""The `[filters.<name>]` sections."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Literal, Self, get_args

import regex
from pydantic import Field, model_validator

from gateway.model.errors import FieldError, FieldPath
from gateway.model.filters import NO_FILTERS, FilterKind, Filters, Redactor, Rule
from gateway.model.validation import Model, unknown


class FilterSettings(Model):
    """What to redact from requests and answers, for the keys, aliases and agents that name it."""

    kinds: list[FilterKind] = []
    """The built-in kinds of value to redact: `email`, `card` and `secret`."""
    patterns: list[str] = []
    """Regular expressions whose matches are redacted, in this order and after the kinds."""
    replacement: str = Field("[redacted]", max_length=200)
    """The text that takes the place of each match."""
    on: list[Literal["input", "output"]] = Field(["input", "output"], min_length=1)
    """Whether to filter what providers are sent, what clients are sent, or both."""

    def rules(self, name: str) -> tuple[Rule, ...]:
        return _rules(name, tuple(self.kinds), tuple(self.patterns), self.replacement)

    @model_validator(mode="after")
    def _can_redact(self) -> Self:
        if not (self.kinds or self.patterns):
            raise ValueError("give `kinds` or `patterns`, or it would redact nothing")
        for position, pattern in enumerate(self.patterns):
            if fault := _fault_in(pattern):
                raise FieldError(("patterns", position), fault)
        # A history is filtered again with each turn, which must leave it as it is.
        if Redactor(self.rules("")).text(self.replacement) != self.replacement:
            raise FieldError(("replacement",), "this filter would redact it too; choose another")
        return self


def filters_named(names: Iterable[str], sections: Mapping[str, FilterSettings]) -> Filters:
    """Gather the rules of these filters."""
    filters = NO_FILTERS
    for name in names:
        rules, on = Redactor(sections[name].rules(name)), sections[name].on
        sides = (rules if side in on else Redactor() for side in Filters._fields)
        filters = filters.plus(Filters(*sides))
    return filters


def check_filter_names(names: Iterable[str], known: Mapping[str, object], at: FieldPath) -> None:
    """Refuse a name that no section has, since its text would pass unfiltered."""
    for name in names:
        if name not in known:
            raise FieldError((*at, "filters"), unknown("filter", name, known))


@lru_cache(256)  # so that patterns are compiled once, and a rule that is named twice runs once
def _rules(
    name: str, kinds: tuple[FilterKind, ...], patterns: tuple[str, ...], replacement: str
) -> tuple[Rule, ...]:
    # A private key comes first, since digits in it could pass for a card's.
    ordered = [kind for kind in reversed(get_args(FilterKind)) if kind in kinds]
    return (
        *(Rule.of_kind(name, kind, replacement) for kind in ordered),
        *(Rule(name, pattern, replacement) for pattern in patterns),
    )


def _fault_in(pattern: str) -> str | None:
    if "\b" in pattern:
        return "TOML read its \\b as a backspace; put the pattern in single quotes"
    try:
        Rule("", pattern, "")
    except regex.error as error:
        return f"is not a regular expression: {error}"
    return "matches even an empty text; use + for *" if regex.fullmatch(pattern, "") else None
