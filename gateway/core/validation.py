"""The base of request and configuration models, and their errors as one plain sentence."""

import difflib
from collections.abc import Iterable
from functools import cache
from itertools import islice
from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

_MAX_CANDIDATES = 200  # a client chooses its tools' names, and comparing them is slow
_LISTS_OF_UNIONS = ".messages", ".content"


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = _keys(cls)
        if not known.issuperset(data):
            key = next(key for key in data if key not in known)
            is_split_name = key[:1].isdigit() and isinstance(data[key], dict)  # [models.gpt-4.1]
            advice = "; a name with a dot in it needs quotes" if is_split_name else ""
            raise ValueError(unknown("key", key, known) + advice)
        if None in data.values():  # many serialisers write it for a field that was never set
            return {key: value for key, value in data.items() if value is not None}
        return data


def _without_point(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


WHOLE = BeforeValidator(_without_point)
"""To JSON, 100.0 is 100, and it is what a client's division gives."""


@cache
def _keys(model: type[BaseModel]) -> frozenset[str]:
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


def explain(error: ValidationError, data: object) -> str:
    """The first fault as `path: what is wrong`. Values are left out: they may be secret."""
    fault = error.errors(include_input=False, include_url=False)[0]
    context = fault.get("ctx", {})
    match fault["type"]:
        case "missing":
            message = "this field is required"
        case "model_type" | "model_attributes_type" | "dict_type":
            message = "should be an object of keys and values"
        case "union_tag_not_found":
            message = f"{context['discriminator']} is required"
        case "union_tag_invalid":
            message = f"{context['discriminator']} should be one of {context['expected_tags']}"
        case _:
            message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    path = _path(fault["loc"], data)
    return f"{path}: {message}" if path else message


def _path(location: Iterable[int | str], data: Any) -> str:
    """Spell a location as its author wrote it, without pydantic's steps for union tags."""
    path = ""
    tags: tuple[object, ...] = ()
    for step in location:
        if step in (*tags, "[key]", "[str]", "[list]"):
            tags = ()
        elif isinstance(step, int):
            data = data[step] if isinstance(data, list) else None
            is_tagged = isinstance(data, dict) and path.endswith(_LISTS_OF_UNIONS)
            tags = (data.get("role"), data.get("type")) if is_tagged else ()
            path += f"[{step}]"
        else:
            path += f".{step[:80]}" if step.isprintable() else f".{step[:80]!r}"
            data, tags = data.get(step) if isinstance(data, dict) else None, ()
    return path.removeprefix(".")
