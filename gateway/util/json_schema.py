"""Checking values against a JSON Schema. A `$ref` is looked up in its schema, and never fetched.

A few lines of schema can ask for years of work, through a `pattern` that backtracks or `$ref`s that
double at each level. So an input is checked against a copy of its schema that watches the clock.
"""

import time
from collections.abc import Hashable, Iterator
from functools import cache, lru_cache
from itertools import islice
from typing import Any

import regex
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.protocols import Validator
from jsonschema.validators import extend, validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

from gateway.util.jsonio import JsonObject

_MAX_SIZE = 20_000
_TOKEN = regex.compile(
    r"\\.|\[(?:\\.|[^]\\])*+\]|\{(?P<least>\d{1,12})(?P<more>,?)\d*\}|.", regex.S
)


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> regex.Pattern[str] | None:
    """Compile a pattern, or return None. Unlike `re`, `regex` has timeouts and `\\p{L}`."""
    if len(pattern) > _MAX_SIZE or _written_out_size(pattern) > _MAX_SIZE:
        return None
    try:
        return regex.compile(pattern)
    except (regex.error, ValueError, RecursionError):
        return None


def _written_out_size(pattern: str) -> int:
    """Estimate a pattern's size with its repeats written out.

    Compiling does that, and has no timeout: `(a{1000}){1000}` takes a second.
    """
    groups, last = [0], 0  # the size so far of each open group, and of what a repeat would repeat
    for token in _TOKEN.finditer(pattern):
        if token[0] == "(":
            groups.append(last := 0)
        elif token[0] == "+" or token["least"]:
            copies = int(token["least"]) + len(token["more"]) if token["least"] else 2
            added = min(last * max(copies - 1, 0), _MAX_SIZE)
            groups[-1] += added
            last += added
        else:
            last = groups.pop() if token[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
    return sum(groups)


_NOTHING_REMOTE: Registry[Any] = Registry()  # jsonschema's default would download
_ERRORS_TO_WEIGH = 20
_MAX_REASON_LENGTH = 400


class _Timed(dict[str, Any]):
    """A part of a schema. Every step of validation reads one, so each read checks the deadline."""

    deadline: float

    def seconds_left(self) -> float:
        if (seconds := self.deadline - time.thread_time()) <= 0:
            raise TimeoutError
        return seconds

    def get(self, key: str, default: Any = None, /) -> Any:
        self.seconds_left()
        return super().get(key, default)

    def matches(self, pattern: str, text: str) -> bool:
        """Whether `text` matches. A pattern that we cannot read is left for the tool to check."""
        expression = compile_pattern(pattern)
        return not expression or bool(expression.search(text, timeout=self.seconds_left()))


def check_schema(schema: JsonObject) -> None:
    """Raise ValueError unless `schema` can describe a tool's input."""
    _check_form(schema, _dialect(schema))
    if schema.get("type", "object") != "object":
        raise ValueError('a tool takes an object, so `type` should be "object"')
    if schema and schema.keys().isdisjoint(_dialect(schema).VALIDATORS):
        raise ValueError("this is no JSON Schema yet; put the input's fields under `properties`")
    _parts(schema)


def check_form(schema: JsonObject) -> None:
    """Raise ValueError unless `schema` is a valid JSON Schema, of any type."""
    try:
        _check_form(schema, _dialect(schema))
    except RecursionError:
        raise ValueError("the schema is nested too deeply") from None


def check_patterns(schema: JsonObject) -> None:
    """Raise ValueError for a pattern that input could not be checked against."""
    for part in _parts(schema):
        for pattern in part.get("pattern", ""), *part.get("patternProperties", ()):
            if not compile_pattern(pattern):
                raise ValueError(f"the pattern {pattern[:80]!r} is invalid or repeats too much")


def validation_error(value: Any, schema: JsonObject, seconds: float) -> str | None:
    """Say why `value` does not fit `schema`, if so. Raises TimeoutError after `seconds`."""
    try:
        timed = _timed(schema, time.thread_time() + seconds)
        for part in _parts(timed):
            part.pop("$schema", None)  # or jsonschema would go back to its own keywords there
            if "patternProperties" in part:
                _expand_patterns(part, set(_keys_in(value)))
        validator = _bounded(_dialect(schema))(timed, registry=_NOTHING_REMOTE)
        error = best_match(islice(validator.iter_errors(value), _ERRORS_TO_WEIGH))
    except RecursionError:
        return "it is nested too deeply to check"
    except Unresolvable:
        return "the schema has a $ref into `patternProperties`, which cannot be checked"
    except OverflowError:
        return "a number is too large to check"
    return _shortened(f"{error.json_path}: {error.message}") if error else None


def _timed(value: Any, deadline: float) -> Any:
    if isinstance(value, dict):
        part = _Timed({key: _timed(item, deadline) for key, item in value.items()})
        part.deadline = deadline
        part.seconds_left()
        return part
    return [_timed(item, deadline) for item in value] if isinstance(value, list) else value


def _expand_patterns(part: _Timed, keys: set[str]) -> None:
    """Rewrite `patternProperties` as `properties`, since jsonschema would run it with `re`."""
    for pattern, subschema in part.pop("patternProperties").items():
        matching = {key: subschema for key in keys if part.matches(pattern, key)}
        part["properties"] = dict.fromkeys(matching, True) | part.get("properties", {})
        part.setdefault("allOf", []).append({"properties": matching})


def _keys_in(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _keys_in(item)


def _dialect(schema: JsonObject) -> type[Validator]:
    if not isinstance(schema.get("$schema"), str):
        return Draft202012Validator
    return validator_for(schema, Draft202012Validator)


@cache
def _bounded(dialect: type[Validator]) -> type[Validator]:
    """Replace `uniqueItems`, which compares every pair, and `pattern`, which has no timeout."""
    keywords = {"uniqueItems": _unique_items, "pattern": _pattern}
    extended: type[Validator] = extend(dialect, keywords)  # type: ignore[no-untyped-call]
    return extended


def _pattern(_: Validator, pattern: str, text: object, part: _Timed) -> Iterator[ValidationError]:
    if isinstance(text, str) and not part.matches(pattern, text):
        yield ValidationError(f"{text!r} does not match {pattern!r}")


def _unique_items(_: Validator, wanted: bool, items: object, __: Any) -> Iterator[ValidationError]:
    if wanted and isinstance(items, list) and len(set(map(_hashable, items))) < len(items):
        yield ValidationError("its items are not unique")


def _hashable(value: object) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return (bool, value) if isinstance(value, bool) else value  # to Python, true is 1


def _check_form(schema: Any, dialect: type[Validator], what: str = "") -> None:
    try:
        # Its format checker would compile each pattern with `re`, which refuses `\p{L}`.
        dialect.check_schema(schema, format_checker=None)  # type: ignore[call-arg]
    except SchemaError as error:
        reason = _shortened(f"{error.json_path}: {error.message}")
        raise ValueError(f"{what}not a valid JSON Schema: {reason}") from None


def _parts(schema: JsonObject) -> list[Any]:
    """List each schema within `schema`, once. Raises ValueError for a `$ref` to none."""
    dialect = _dialect(schema)
    draft = specification_with(dialect.META_SCHEMA["$schema"], DRAFT202012)
    parts: dict[int, Any] = {}
    references: list[tuple[str, Any]] = []

    def visit(resource: Resource[Any], resolver: Any) -> None:
        if isinstance(part := resource.contents, dict) and id(part) not in parts:
            parts[id(part)] = part
            references.extend((part[k], resolver) for k in ("$ref", "$dynamicRef") if k in part)
            for inner in resource.subresources():
                visit(inner, resolver.in_subresource(inner))

    root = draft.create_resource(schema)
    visit(root, _NOTHING_REMOTE.resolver_with_root(root))
    for reference, resolver in references:  # a target may add more
        named = f"$ref {str(reference)[:80]!r}"
        try:
            target = resolver.lookup(reference)
        except (Unresolvable, AttributeError, TypeError, ValueError):  # as for `#/required/x`
            raise ValueError(f"{named} is not in this schema; put its target under $defs") from None
        if id(target.contents) not in parts and not isinstance(target.contents, bool):
            _check_form(target.contents, dialect, f"the target of {named} is ")
            visit(draft.create_resource(target.contents), target.resolver)
    return list(parts.values())


def _shortened(reason: str) -> str:
    """Cut the middle out of a long message. That quotes the value, and the reason comes last."""
    half = _MAX_REASON_LENGTH // 2
    return reason if len(reason) <= _MAX_REASON_LENGTH else f"{reason[:half]}…{reason[-half:]}"
