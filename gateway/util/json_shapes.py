"""Cutting a JSON value down to the fields that are known."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

Shape: TypeAlias = Mapping[str, "Shape"] | Literal["scalar", "any"]
"""The fields that a value may have, at every depth. A list has the shape of its items."""


def shape(scalars: str = "", /, **others: Shape) -> Shape:
    """Make a shape. `scalars` names, between spaces, the fields that hold no object."""
    known: dict[str, Shape] = dict.fromkeys(scalars.split(), "scalar")
    return known | others


def narrowed(value: Any, known: Shape) -> Any:
    """Return `value` without the fields that `known` lacks. A null stays: it asks for nothing."""
    if known == "any":
        return value
    if isinstance(value, list):
        return [narrowed(item, known) for item in value]
    if not isinstance(value, dict):
        return value
    fields: Mapping[str, Shape] = {} if isinstance(known, str) else known
    return {
        field: narrowed(item, fields.get(field, "scalar"))
        for field, item in value.items()
        if field in fields or item is None
    }
