"""JSON Schema, for tools' input. A `$ref` is looked up in its own schema, and never fetched."""

from collections.abc import Hashable, Iterator
from functools import cache
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from gateway.core.jsonio import JsonObject

_NOTHING_REMOTE: Registry[Any] = Registry()  # jsonschema's default would download
_ERRORS_TO_WEIGH = 20
_MAX_REASON_LENGTH = 400


def check_schema(schema: JsonObject) -> None:
    """Raises ValueError unless `schema` can describe a tool's input."""
    try:
        _dialect(schema).check_schema(schema)
    except SchemaError as error:
        reason = _shortened(f"{error.json_path}: {error.message}")
        raise ValueError(f"not a valid JSON Schema: {reason}") from None
    if schema.get("type", "object") != "object":
        raise ValueError('a tool takes an object, so `type` should be "object"')
    if schema and schema.keys().isdisjoint(_dialect(schema).VALIDATORS):
        raise ValueError("this is no JSON Schema yet; put the input's fields under `properties`")
    root = Resource.from_contents(schema, DRAFT202012)
    _check_references(root, _NOTHING_REMOTE.resolver_with_root(root))


def misfit_of(value: JsonObject, schema: JsonObject) -> str | None:
    """Why `value` does not fit `schema`, if it does not."""
    validator = _in_linear_time(_dialect(schema))(schema, registry=_NOTHING_REMOTE)
    try:
        error = best_match(islice(validator.iter_errors(value), _ERRORS_TO_WEIGH))
    except RecursionError:
        return "it is nested too deeply to check"
    except Unresolvable:  # from a part that only another `$ref` shows to be a schema
        return "the schema refers to something outside itself"
    except OverflowError:
        return "a number is too large to check"
    return _shortened(f"{error.json_path}: {error.message}") if error else None


def _dialect(schema: JsonObject) -> type[Validator]:
    if not isinstance(schema.get("$schema"), str):
        return Draft202012Validator
    return validator_for(schema, Draft202012Validator)


@cache
def _in_linear_time(dialect: type[Validator]) -> type[Validator]:
    """jsonschema's own `uniqueItems` compares every pair of objects, which holds up all streams."""
    extended: type[Validator] = extend(dialect, {"uniqueItems": _unique_items})  # type: ignore[no-untyped-call]
    return extended


def _unique_items(_: Validator, wanted: bool, items: object, __: Any) -> Iterator[ValidationError]:
    if wanted and isinstance(items, list) and len(set(map(_hashable, items))) < len(items):
        yield ValidationError("its items are not unique")


def _hashable(value: object) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return (bool, value) if isinstance(value, bool) else value  # to Python, true is 1


def _check_references(resource: Resource[Any], resolver: Any) -> None:
    keywords = resource.contents if isinstance(resource.contents, dict) else {}
    for reference in filter(None, map(keywords.get, ("$ref", "$dynamicRef"))):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            message = f"$ref {reference[:80]!r} is not in this schema; put its target under $defs"
            raise ValueError(message) from None
    for part in resource.subresources():
        _check_references(part, resolver.in_subresource(part))


def _shortened(reason: str) -> str:
    """Without its middle, which quotes the value: the reason comes last."""
    half = _MAX_REASON_LENGTH // 2
    return reason if len(reason) <= _MAX_REASON_LENGTH else f"{reason[:half]}…{reason[-half:]}"
