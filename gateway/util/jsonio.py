"""JSON that keeps every digit and never emits half a character.

orjson is fast, but rounds long numbers and refuses half a surrogate pair. So providers' frames take
the fast `loads_frame`, and whatever may hold tool arguments takes the exact `loads`.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import orjson

JsonObject = dict[str, Any]

MAX_DEPTH = 128
LARGE_BYTES = 256 * 1024  # the worst request of this size takes some tens of milliseconds


class _WrittenFloat(float):
    """A number such as 0.12345678901234567890, with the text that a float would round."""

    text: str


def loads(data: bytes | str, max_depth: int = MAX_DEPTH) -> Any:
    """Parse exactly. Raises ValueError for anything but JSON within `max_depth`."""
    try:
        value = json.loads(
            data,
            parse_float=_parse_float,
            parse_constant=_refuse_constant,
            object_hook=_as_it_is if len(data) > LARGE_BYTES else None,
        )
        has_half_pair = _has_half_pair(value, max_depth)
    except RecursionError:
        raise ValueError(f"nested more than {max_depth} levels deep") from None
    return _map_leaves(value, _repaired) if has_half_pair else value


def loads_frame(data: bytes) -> Any:
    """Parse quickly. Long numbers may be rounded, and a string may end in half a pair."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        try:
            return json.loads(data.decode(errors="replace"))
        except RecursionError:
            raise ValueError("nested too deeply") from None


def dumps(value: object, *, sort_keys: bool = False) -> bytes:
    """Encode on one line."""
    option = orjson.OPT_SORT_KEYS if sort_keys else None
    try:
        return orjson.dumps(value, _write_float, option)
    except orjson.JSONEncodeError:
        return orjson.dumps(_map_leaves(value, _encodable), _write_float, option)


def whole_characters(text: str) -> str:
    """Join surrogate pairs, and replace any half that is left over."""
    if text.isascii() or _is_encodable(text):
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def deep_merge(base: JsonObject, override: JsonObject) -> JsonObject:
    """Merge objects key by key; any other value in `override` replaces that of `base`."""
    merged = dict(base)
    for key, value in override.items():
        both_objects = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = deep_merge(base[key], value) if both_objects else value
    return merged


def drop_none(fields: Mapping[str, object]) -> JsonObject:
    """Leave out the fields that have no value."""
    return {key: value for key, value in fields.items() if value is not None}


def _as_it_is(value: JsonObject) -> JsonObject:
    """Do nothing. The parser is C, and lets other threads run only while it is calling Python."""
    return value


def _parse_float(text: str) -> float:
    if repr(number := float(text)) == text:
        return number
    written = _WrittenFloat(text)
    written.text = text
    return written


def _write_float(value: object) -> orjson.Fragment:
    if isinstance(value, _WrittenFloat):
        return orjson.Fragment(value.text)
    raise TypeError(f"{type(value).__name__} is not JSON")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _has_half_pair(value: object, max_depth: int) -> bool:
    """Whether a string in `value` has half a surrogate pair. Raises RecursionError if too deep.

    It goes level by level, since a call for each of a million tiny values takes too long.
    """
    found, depth, level = False, 0, [value]
    while level:
        below: list[object] = []
        for item in level:
            if type(item) is str:
                found = found or not (item.isascii() or _is_encodable(item))
            elif type(item) is dict or type(item) is list:
                if depth == max_depth:
                    raise RecursionError
                below += item
                if item and type(item) is dict:
                    below += item.values()
        depth, level = depth + 1, below
    return found


def _is_encodable(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def _map_leaves(value: object, change: Callable[[object], object]) -> object:
    if isinstance(value, dict):
        return {change(key): _map_leaves(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_leaves(item, change) for item in value]
    return change(value)


def _repaired(leaf: object) -> object:
    return whole_characters(leaf) if isinstance(leaf, str) else leaf


def _encodable(leaf: object) -> object:
    is_long = isinstance(leaf, int) and leaf.bit_length() > 63
    return orjson.Fragment(str(leaf)) if is_long else _repaired(leaf)
