"""Rewriting JSON Schemas, as Zod, Pydantic and MCP servers write them, for what models take."""

import re
from collections.abc import Callable
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal
from urllib.parse import unquote

from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

# Definitions that refer to each other can grow exponentially when they are written out. So all of
# a request's schemas share one limit in bytes, in which each subschema counts for some more.
_MAX_BYTES = 4 * 1024 * 1024
_COST_OF_A_SUBSCHEMA = 80
_MAX_GROWTH = 100  # so that a small schema cannot spend it all
_MAX_DEPTH = 50

_CHOICES = ("anyOf", "oneOf", "allOf")
_DEFINITIONS = ("$defs", "definitions")
_BY_NAME = frozenset({"properties", "patternProperties", *_DEFINITIONS})
_NESTED = frozenset(
    {
        *("items", "prefixItems", "contains", "additionalProperties", "propertyNames"),
        *("not", "if", "then", "else", *_CHOICES),
    }
)
_IN_BOTH_SUBSETS = {
    *("type", "title", "description", "enum", "const", "default", "format", "$ref", "anyOf"),
    *("properties", "required", "additionalProperties", "items", *_DEFINITIONS),
}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_KEYWORDS = {
    "claude": _IN_BOTH_SUBSETS | {"allOf"},
    "openai": _IN_BOTH_SUBSETS | _BOUNDS | {"pattern", "minItems", "maxItems"},
}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
# What JavaScript reads and OpenAI does not: Unicode classes, named groups and a few escapes.
_NOT_PORTABLE = re.compile(r"\\[pPu]\{|\(\?<[A-Za-z_$]|\\k<|\\c[A-Za-z]|\[\^\]")

Subset = Literal["claude", "openai"]


class SchemaError(Exception):
    """A schema cannot be given the form that a model takes. The message says why."""


def is_any_object(schema: JsonObject) -> bool:
    """Whether an answer's schema only asks for JSON mode."""
    return schema in ({"type": "object"}, {})


class Rewriter:
    """Rewrites the schemas of one request, within one limit on size. It changes none in place."""

    def __init__(self) -> None:
        self._bytes_left = _MAX_BYTES
        self._warnings: dict[str, None] = {}

    def take_warnings(self) -> list[str]:
        """What the model will no longer be held to, since the last call."""
        warnings, self._warnings = self._warnings, {}
        return list(warnings)

    def with_object_at_root(self, schema: JsonObject) -> JsonObject:
        """Turn a choice between objects into one object with the properties of all."""
        if "$ref" in schema:
            schema = self._followed(schema, schema)
        for keyword in _CHOICES:
            if isinstance(choices := schema.get(keyword), list) and choices:
                branches = [self._followed(schema, choice) for choice in choices]
                if all(map(_is_about_an_object, branches)):
                    merged = _merged(schema, branches, all_apply=keyword == "allOf")
                    schema = _described(merged, [keyword])
                    self._warnings["a choice at a schema's root was moved to its description"] = (
                        None
                    )
        return schema

    def with_readable_patterns(self, schema: JsonObject, readable: str) -> JsonObject:
        """Move to descriptions the regular expressions that a profile's `patterns` rules out."""
        if readable == "any" or b'"pattern' not in jsonio.dumps(schema):
            return schema

        def rewrite(node: JsonObject, depth: int) -> JsonObject:
            self._spend(0, depth)
            used = {
                "pattern": [node["pattern"]] if isinstance(node.get("pattern"), str) else [],
                "patternProperties": list(_objects(node.get("patternProperties"))),
            }
            if unreadable := [
                keyword
                for keyword, patterns in used.items()
                if any(readable == "none" or _NOT_PORTABLE.search(each) for each in patterns)
            ]:
                self._warnings[
                    "a pattern that this model cannot read was moved to a description"
                ] = None
                node = _described(node, unreadable)
                if "patternProperties" in unreadable:  # Those properties must stay allowed.
                    node.pop("additionalProperties", None)
            return _with_children(node, lambda child: rewrite(child, depth + 1))

        return rewrite(schema, 0)

    def without_references(self, schema: JsonObject) -> JsonObject:
        """Write out each `$ref` in its place."""
        if b'"$ref"' not in (text := jsonio.dumps(schema)):
            return schema
        floor = max(0, self._bytes_left - _MAX_GROWTH * len(text))

        def expand(node: JsonObject, within: tuple[str, ...], depth: int) -> JsonObject:
            self._spend(_COST_OF_A_SUBSCHEMA, depth, floor)
            node = {key: value for key, value in node.items() if key not in _DEFINITIONS}
            reference = node.get("$ref")
            if not isinstance(reference, str):
                return _with_children(node, lambda child: expand(child, within, depth + 1))
            if reference in within:
                self._warnings["a recursive `$ref` was written out only once"] = None
                return {"type": self._followed(schema, node).get("type", "object")}
            return expand(self._followed(schema, node), (*within, reference), depth + 1)

        return expand(schema, ("#",), 0)

    def in_subset(self, schema: JsonObject, subset: Subset) -> JsonObject:
        """Close the schema's objects, and move the keywords that `subset` lacks to descriptions."""
        refers_to: dict[str, set[str]] = {}
        warnings: dict[str, None] = {}  # they count only if the whole schema has such a form

        def narrow(node: JsonObject, owner: str, depth: int) -> JsonObject:
            self._spend(_COST_OF_A_SUBSCHEMA, depth)
            if node.get("additionalProperties") in (True, {}):
                warnings["an object that allowed other properties was closed to them"] = None
            node = _closed(node, subset)
            if lacking := [key for key, value in node.items() if not _has(subset, key, value)]:
                warnings["keywords that this model refuses were moved to descriptions"] = None
                node = _described(node, lacking)
            if isinstance(reference := node.get("$ref"), str):
                refers_to.setdefault(owner, set()).add(reference)
            definitions = {
                key: {
                    name: narrow(definition, f"#/{key}/{name}", depth + 1)
                    for name, definition in _objects(node.pop(key)).items()
                }
                for key in _DEFINITIONS
                if key in node
            }
            node = _with_children(node, lambda child: narrow(child, owner, depth + 1))
            if subset == "openai" and "$ref" in node and len(node) > 1:  # it must stand alone
                node["anyOf"] = [{"$ref": node.pop("$ref")}]
            return node | definitions

        narrowed = narrow(schema, "#", 0)
        if subset == "claude":
            try:
                TopologicalSorter(refers_to).prepare()
            except CycleError:
                raise SchemaError("it is recursive") from None
        self._warnings |= warnings
        return narrowed

    def _followed(self, root: JsonObject, node: object) -> JsonObject:
        """Return `node` with its `$ref` replaced by what that points to."""
        self._spend(_COST_OF_A_SUBSCHEMA)
        if not isinstance(node, dict):
            return {}
        if not isinstance(reference := node.get("$ref"), str):
            return node
        target = _look_up(root, reference)
        self._spend(len(jsonio.dumps(target)))
        return target | {key: value for key, value in node.items() if key != "$ref"}

    def _spend(self, cost: int, depth: int = 0, floor: int = 0) -> None:
        self._bytes_left -= cost
        if self._bytes_left < floor or depth > _MAX_DEPTH:
            raise SchemaError("it is too large or too deep, with each `$ref` written out")


def _is_about_an_object(branch: JsonObject) -> bool:
    if "type" in branch:
        return bool(branch["type"] == "object")
    return branch.keys().isdisjoint(("enum", "const", "items"))


def _objects(by_name: object) -> dict[str, JsonObject]:
    items = by_name.items() if isinstance(by_name, dict) else ()
    return {name: value if isinstance(value, dict) else {} for name, value in items}


def _required(schema: JsonObject) -> list[str]:
    names = schema.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def _with_children(node: JsonObject, change: Callable[[JsonObject], JsonObject]) -> JsonObject:
    """Change each subschema, and nothing else: an `enum` holds data, and a name may be `$ref`."""

    def changed(value: Any) -> Any:
        return change(value) if isinstance(value, dict) else value

    result = dict(node)
    for key, value in node.items():
        if key in _BY_NAME and isinstance(value, dict):
            result[key] = {name: changed(child) for name, child in value.items()}
        elif key in _NESTED:
            result[key] = list(map(changed, value)) if isinstance(value, list) else changed(value)
    return result


def _merged(root: JsonObject, branches: list[JsonObject], *, all_apply: bool) -> JsonObject:
    forms: dict[str, dict[bytes, JsonObject]] = {}
    for branch in branches:
        for name, form in _objects(branch.get("properties")).items():
            forms.setdefault(name, {})[jsonio.dumps(form)] = form
    properties = {
        name: {"anyOf": list(found.values())} if len(found) > 1 else found.popitem()[1]
        for name, found in forms.items()
    }
    properties |= _objects(root.get("properties"))
    combine = set.union if all_apply else set.intersection
    required = {*_required(root), *combine(*(set(_required(branch)) for branch in branches))}
    merged = root | {"type": "object", "properties": properties}
    return merged | {"required": sorted(required)} if required else merged


def _closed(node: JsonObject, subset: Subset) -> JsonObject:
    node = {key: value for key, value in node.items() if key != "$schema"}
    if "oneOf" in node and "anyOf" not in node:
        node["anyOf"] = node.pop("oneOf")
    if node.keys().isdisjoint(("type", "$ref", "enum", "const", "properties", *_CHOICES)):
        raise SchemaError("it has a value of any type")
    kind = node.get("type")
    if "properties" not in node and "object" not in (kind if isinstance(kind, list) else [kind]):
        return node
    properties, others = _objects(node.get("properties")), node.get("additionalProperties")
    if others is not False and (not properties or (isinstance(others, dict) and others)):
        raise SchemaError("it has an object with keys of any name")  # closed, it would stay empty
    if subset == "openai" and properties.keys() - _required(node):
        raise SchemaError("it has an optional property")
    return node | {"additionalProperties": False}


def _has(subset: Subset, keyword: str, value: object) -> bool:
    return value in _FORMATS if keyword == "format" else keyword in _KEYWORDS[subset]


def _described(node: JsonObject, keywords: list[str]) -> JsonObject:
    rest = dict(node)
    rules = jsonio.dumps({keyword: rest.pop(keyword) for keyword in keywords}).decode()
    return rest | {"description": f"{node.get('description', '')} Must fit: {rules}".lstrip()}


def _look_up(schema: JsonObject, reference: str) -> JsonObject:
    root, *steps = unquote(reference).split("/")
    node: Any = schema if root == "#" else None
    for step in steps:
        key = step.replace("~1", "/").replace("~0", "~")
        if isinstance(node, list) and key.isdecimal() and len(key) < 10:
            node = node[int(key)] if int(key) < len(node) else None
        else:
            node = node.get(key) if isinstance(node, dict) else None
    if not isinstance(node, dict):
        raise SchemaError("it has a `$ref` to something outside itself")
    return node
