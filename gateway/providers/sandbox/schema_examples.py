"""A value that fits a JSON Schema, for the sandbox's tool calls and structured answers.

It covers the keywords that tools commonly use, but for `pattern`. Every step counts towards one
limit by the size of the schema that it reads, so no schema can choose how much work is done.
"""

import math
from typing import Any

from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_MAX_SCHEMA_BYTES = 100_000
_MAX_VALUES = 4000
_BYTES_PER_VALUE = 100  # a large schema counts as several values, since its example may be large
_MAX_LENGTH = 4096
_MAX_DEPTH = 32
_OPTIONAL_DEPTH = 4  # deeper than this only required values are made, so that recursion ends

_FORMATS = {
    "date": "2030-01-15",
    "date-time": "2030-01-15T09:30:00Z",
    "time": "09:30:00Z",
    "duration": "PT5M",
    "email": "ada@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com/",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
}
_BY_NAME = {
    "city": "Lisbon",
    "location": "Lisbon",
    "path": "notes/haiku.txt",
    "content": "Small pieces arrive,\none character at a time.\nThe call lands whole.\n",
}


def example(schema: JsonObject) -> Any:
    """Raises ValueError, with what `schema` is, if no example can be made of it."""
    if len(jsonio.dumps(schema)) > _MAX_SCHEMA_BYTES:
        raise ValueError(f"over {_MAX_SCHEMA_BYTES} bytes, which is too large for the sandbox")
    try:
        return _Maker(schema).make(schema, "value", 0)
    except (TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise ValueError("not a valid JSON Schema") from error


class _Maker:
    def __init__(self, root: JsonObject) -> None:
        self._root = root
        self._values_left = _MAX_VALUES

    def make(self, schema: Any, name: str, depth: int, variant: int = 0) -> Any:
        """`variant` tells the items of an array apart."""
        if not isinstance(schema, dict) or self._values_left < 0:
            return None
        size = len(jsonio.dumps(schema)) + _min_length(schema)
        self._values_left -= 1 + size // _BYTES_PER_VALUE
        if depth > _MAX_DEPTH:
            return None
        if (simpler := self._simplified(schema, depth)) is not None:
            return self.make(simpler, name, depth + 1, variant)
        if "const" in schema:
            return schema["const"]
        if choices := schema.get("enum") or schema.get("examples"):
            return choices[variant % len(choices)]
        if schema.get("default") is not None and not variant:
            return schema["default"]
        match _type_of(schema):
            case "object":
                return self._object(schema, depth, variant)
            case "array":
                return self._array(schema, name, depth)
            case "integer" | "number" as kind:
                return _number(schema, variant, whole=kind == "integer")
            case "boolean":
                return variant % 2 == 0
            case "null":
                return None
        return _string(schema, name, variant)

    def _simplified(self, schema: JsonObject, depth: int) -> JsonObject | None:
        """The schema with one reference or combinator worked in, if it has any."""
        keyword = next((k for k in ("$ref", "allOf", "anyOf", "oneOf") if k in schema), None)
        if keyword is None:
            return None
        parts = schema[keyword]
        if keyword == "$ref":
            target = self._root
            for step in parts.split("/")[1:]:
                target = target[step]
            parts = [target]
        elif keyword != "allOf":
            parts = [parts[0 if depth < _OPTIONAL_DEPTH else -1]]
        merged: JsonObject = {}
        properties: JsonObject = {}
        required: list[str] = []
        for part in {key: value for key, value in schema.items() if key != keyword}, *parts:
            merged |= part
            properties |= part.get("properties", {})
            required += part.get("required", [])
        return merged | {"properties": properties, "required": required} if properties else merged

    def _object(self, schema: JsonObject, depth: int, variant: int) -> JsonObject:
        properties = schema.get("properties", {})
        optional = properties if depth < _OPTIONAL_DEPTH else ()
        names = dict.fromkeys([*optional, *schema.get("required", ())])
        return {n: self.make(properties.get(n, {}), n[:40], depth + 1, variant) for n in names}

    def _array(self, schema: JsonObject, name: str, depth: int) -> list[Any]:
        prefix = schema.get("prefixItems", [])
        wanted = len(prefix) or (2 if depth < _OPTIONAL_DEPTH else 0)
        count = min(max(wanted, schema.get("minItems", 0)), schema.get("maxItems", _MAX_VALUES))
        items = [*prefix, *[schema.get("items", {})] * max(0, min(count, self._values_left))]
        self._values_left -= len(items)
        return [self.make(item, name, depth + 1, n) for n, item in enumerate(items[:count])]


def _type_of(schema: JsonObject) -> str:
    kind = schema.get("type", "object" if "properties" in schema else "string")
    return str(next((k for k in kind if k != "null"), "null") if isinstance(kind, list) else kind)


def _number(schema: JsonObject, variant: int, *, whole: bool) -> float:
    low = max(schema.get("minimum", -math.inf), schema.get("exclusiveMinimum", -math.inf))
    high = min(schema.get("maximum", math.inf), schema.get("exclusiveMaximum", math.inf))
    step = schema.get("multipleOf", 1)
    start = 3 if low < 3 < high else low if low > -math.inf else high - 2 * step
    candidates = [(math.ceil(start / step) + n) * step for n in (variant, variant + 1, 0, 1, -1)]
    excluded = schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum")
    in_range = (n for n in candidates if low <= n <= high and n not in excluded)
    number: float = next(in_range, (low + high) / 2)
    return int(number) if whole else number


def _string(schema: JsonObject, name: str, variant: int) -> str:
    if schema.get("format") in _FORMATS:
        return _FORMATS[schema["format"]]
    text = _BY_NAME.get(name.lower(), f"example {name}")
    text = f"{variant + 1} {text}" if variant else text
    return text.ljust(_min_length(schema), "x")[: schema.get("maxLength")]


def _min_length(schema: JsonObject) -> int:
    return int(min(max(schema.get("minLength", 0), 0), _MAX_LENGTH))
