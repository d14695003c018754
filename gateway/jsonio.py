"""JSON that keeps every digit and never emits half a character.

orjson is fast, but rounds long numbers and refuses half a surrogate pair. So provider frames take
the fast `loads_frame`, and whatever may hold tool arguments takes the exact `loads`.
"""

import json
from typing import Any, NoReturn

import orjson

JsonObject = dict[str, Any]

MAX_DEPTH = 128


class _WrittenFloat(float):
    """A number that remembers its spelling, because a float alone would round it."""

    text: str


def loads(data: bytes | str, max_depth: int = MAX_DEPTH) -> Any:
    """Parse exactly. Raises ValueError for anything but JSON within `max_depth`."""
    try:
        value = json.loads(data, parse_float=_parse_float, parse_constant=_refuse_constant)
        return _mend(value, max_depth)
    except RecursionError:
        raise ValueError(f"nested more than {max_depth} levels deep") from None


def loads_frame(data: bytes) -> Any:
    """Parse quickly. Long numbers may be rounded, and a string may end in half a pair."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        try:
            return json.loads(data.decode(errors="replace"))
        except RecursionError:
            raise ValueError("nested too deeply") from None


def dumps(value: object) -> bytes:
    """Encode on one line."""
    try:
        return orjson.dumps(value, default=_spell_float)
    except orjson.JSONEncodeError:
        return orjson.dumps(_encodable(value), default=_spell_float)


def whole_characters(text: str) -> str:
    """Join surrogate pairs, and replace any half that is left over."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def deep_merge(base: JsonObject, override: JsonObject) -> JsonObject:
    """Merge objects key by key; any other value in `override` replaces that of `base`."""
    merged = dict(base)
    for key, value in override.items():
        both_objects = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = deep_merge(base[key], value) if both_objects else value
    return merged


def _parse_float(text: str) -> float:
    if repr(number := float(text)) == text:
        return number
    written = _WrittenFloat(text)
    written.text = text
    return written


def _spell_float(value: object) -> orjson.Fragment:
    if isinstance(value, _WrittenFloat):
        return orjson.Fragment(value.text)
    raise TypeError(f"{type(value).__name__} is not JSON")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _mend(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return whole_characters(value)
    if not isinstance(value, dict | list):
        return value
    if depth == 0:
        raise RecursionError
    if isinstance(value, list):
        return [_mend(item, depth - 1) for item in value]
    return {whole_characters(key): _mend(item, depth - 1) for key, item in value.items()}


def _encodable(value: object) -> object:
    match value:
        case str():
            return whole_characters(value)
        case int() if value.bit_length() > 63:
            return orjson.Fragment(str(value))
        case list() | tuple():
            return [_encodable(item) for item in value]
        case dict():
            return {whole_characters(key): _encodable(item) for key, item in value.items()}
    return value
