"""Ollama drops `$ref` from a tool's schema without a word, so references are written out."""

from typing import Any
from urllib.parse import unquote

from gateway.core import jsonio
from gateway.core.errors import unsupported
from gateway.core.jsonio import JsonObject

# Definitions that refer to each other can grow exponentially.
_MAX_GROWTH = 20


def inline_references(schema: JsonObject) -> JsonObject:
    allowance = _MAX_GROWTH * len(jsonio.dumps(schema))
    spent = 0

    def expand(node: Any, depth: int) -> Any:
        nonlocal spent
        spent += len(node) if isinstance(node, str) else 1
        if depth > jsonio.MAX_DEPTH or spent > allowance:
            raise unsupported(
                "tools", "Ollama cannot take a `$ref` that is recursive or repeated this often"
            )
        if isinstance(node, list):
            return [expand(item, depth + 1) for item in node]
        if not isinstance(node, dict):
            return node
        if isinstance(reference := node.get("$ref"), str):
            spent += len(reference)
            beside = {key: value for key, value in node.items() if key != "$ref"}
            return expand(_look_up(schema, reference) | beside, depth + 1)
        spent += sum(map(len, node))
        return {key: expand(value, depth + 1) for key, value in node.items()}

    root = {key: value for key, value in schema.items() if key not in ("$defs", "definitions")}
    expanded: JsonObject = expand(root, 0)
    return expanded


def _look_up(schema: JsonObject, reference: str) -> JsonObject:
    root, *steps = unquote(reference).split("/")
    node: Any = schema if root == "#" else None
    for step in steps:
        key = step.replace("~1", "/").replace("~0", "~")
        node = node.get(key) if isinstance(node, dict) else None
    if not isinstance(node, dict):
        raise unsupported("tools", f"the `$ref` {reference[:80]!r} is not in the tool's own schema")
    return node
