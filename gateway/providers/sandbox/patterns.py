"""A string that matches a schema's `pattern`, which is read but never run."""

import itertools
import re
import string
from collections.abc import Iterator
from re import _parser  # type: ignore[attr-defined]  # the standard library has no public parser
from typing import Any

_MAX_LENGTH = 200
_MAX_STEPS = 1000
_CANDIDATES = string.ascii_lowercase + "123456789" + string.ascii_uppercase + "0_- ."
_CATEGORIES = {"DIGIT": str.isdigit, "SPACE": str.isspace, "WORD": str.isalnum}


def matching(pattern: str, variant: int) -> str:
    try:
        pieces = _spell(_parser.parse(pattern[:_MAX_LENGTH]), variant)
        return "".join(itertools.islice(pieces, _MAX_STEPS))
    except re.error:  # JavaScript's dialect has forms that Python's lacks
        return "example"


def _spell(nodes: Any, variant: int) -> Iterator[str]:
    yield ""  # so that even a repeat of nothing counts as a step
    for operation, value in nodes:
        match str(operation):
            case "LITERAL":
                yield chr(value)
            case "ANY" | "NOT_LITERAL":
                yield "y" if value == ord("x") else "x"
            case "IN":
                yield _member(value, variant)
            case "BRANCH":
                yield from _spell(value[1][0], variant)
            case "SUBPATTERN":
                yield from _spell(value[3], variant)
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, repeated = value
                for _ in range(max(least, min(most, 3))):
                    yield from _spell(repeated, variant)


def _member(items: list[tuple[Any, Any]], variant: int) -> str:
    first_kind, first = str(items[0][0]), items[0][1]
    if first_kind == "RANGE":
        return chr(first[0] + variant % (first[1] - first[0] + 1))
    if first_kind == "LITERAL":
        return chr(first)
    negated = first_kind == "NEGATE"
    members = (c for c in _CANDIDATES if any(_holds(*item, c) for item in items) != negated)
    return next(members, "x")


def _holds(kind: Any, value: Any, character: str) -> bool:
    match str(kind):
        case "LITERAL":
            return bool(ord(character) == value)
        case "RANGE":
            return bool(value[0] <= ord(character) <= value[1])
        case "CATEGORY":
            return _CATEGORIES[str(value).rpartition("_")[2]](character) != ("NOT" in str(value))
    return False
