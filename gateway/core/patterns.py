"""A JSON Schema's regular expressions, which neither a schema nor an input may make slow."""

from functools import lru_cache

import regex

_MAX_SIZE = 20_000
_TOKEN = regex.compile(
    r"\\.|\[(?:\\.|[^]\\])*+\]|\{(?P<least>\d{1,12})(?P<more>,?)\d*\}|.", regex.S
)


@lru_cache(maxsize=256)
def compiled(pattern: str) -> regex.Pattern[str] | None:
    """None for a pattern that cannot be read. Unlike `re`, `regex` has timeouts and `\\p{L}`."""
    if len(pattern) > _MAX_SIZE or _written_out_size(pattern) > _MAX_SIZE:
        return None
    try:
        return regex.compile(pattern)
    except (regex.error, ValueError, RecursionError):
        return None


def _written_out_size(pattern: str) -> int:
    """Compiling has no timeout, and writes out each repeat: `(a{1000}){1000}` takes a second."""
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
