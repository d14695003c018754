"""The base of request and configuration models, and their errors in plain words."""

import difflib
from collections.abc import Iterable
from functools import cache
from itertools import islice
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from gateway.model.errors import FieldError, FieldPath, GatewayError, invalid

_MAX_CANDIDATES = 200  # a request may name thousands of tools, and difflib is slow
_LISTS_OF_UNIONS = "messages", "content"


class Model(BaseModel):
    """A frozen, strict model that takes null for an absent key, and refuses an unknown one."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = keys_of(cls)
        if not known.issuperset(data):
            key = next(key for key in data if key not in known)
            is_split_name = key[:1].isdigit() and isinstance(data[key], dict)  # [models.gpt-4.1]
            advice = "; a name with a dot in it needs quotes" if is_split_name else ""
            raise ValueError(unknown("key", key, known) + advice)
        if None in data.values():  # many clients write null for a field that was never set
            return {key: value for key, value in data.items() if value is not None}
        return data


def _without_point(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


WHOLE = BeforeValidator(_without_point)
"""Takes 100.0 for the integer 100, as a client that divides a token limit may send it."""


_T = TypeVar("_T")
ListOf = Annotated[list[_T], Field(fail_fast=True)]
"""A list that a client sends, which is checked only up to its first error. By default pydantic
would build an error for each of a million wrong items."""


def as_invalid_request(error: FieldError) -> GatewayError:
    return invalid(error.field, error.reason)


@cache
def keys_of(model: type[BaseModel]) -> frozenset[str]:
    return frozenset(field.alias or name for name, field in model.model_fields.items())


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is not known, and offer the nearest that is."""
    name = name[:80]
    match difflib.get_close_matches(name, sorted(islice(known, _MAX_CANDIDATES)), n=3, cutoff=0):
        case []:
            advice = "there are none"
        case [nearest, *others] if not others or difflib.get_close_matches(
            name, [nearest], cutoff=0.65
        ):
            advice = f"the nearest known one is {nearest!r}"
        case several:
            advice = f"the nearest known ones are {', '.join(map(repr, several))}"
    return f"unknown {kind} {name!r}; {advice}"


def explain(error: ValidationError, data: object) -> FieldError:
    """Say what is first wrong with `data`. Values are left out, since they may be secret."""
    first = error.errors(include_input=False, include_url=False)[0]
    field, context = _path(first["loc"], data), first.get("ctx", {})
    match first["type"], context.get("error"):
        case "value_error", FieldError() as inner:
            field, reason = field + inner.field, inner.reason
        case "value_error", inner:
            reason = str(inner)
        case "too_long", _:
            reason = f"should have at most {context['max_length']} items"
        case "missing", _:
            reason = "this field is required"
        case "model_type" | "model_attributes_type" | "dict_type", _:
            reason = "should be an object of keys and values"
        case "union_tag_not_found", _:
            reason = f"{context['discriminator']} is required"
        case "union_tag_invalid", _:
            reason = f"{context['discriminator']} should be one of {context['expected_tags']}"
        case _:
            reason = first["msg"].removeprefix("Input ")
    return FieldError(field, reason)


def _path(location: Iterable[int | str], data: Any) -> FieldPath:
    """Return pydantic's location without the steps that it adds for the tags of unions."""
    path: list[int | str] = []
    tags: tuple[object, ...] = ()
    for step in location:
        if step in (*tags, "[key]", "[str]", "[list]"):
            tags = ()
            continue
        if isinstance(step, int):
            data = data[step] if isinstance(data, list) else None
            is_tagged = isinstance(data, dict) and path[-1] in _LISTS_OF_UNIONS
            tags = (data.get("role"), data.get("type")) if is_tagged else ()
        else:
            data, tags = data.get(step) if isinstance(data, dict) else None, ()
        path.append(step)
    return tuple(path)
