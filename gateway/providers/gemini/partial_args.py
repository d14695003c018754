"""Vertex's streamed arguments: values addressed by JSON path, with strings in pieces."""

import re
from typing import Any

from gateway.providers.parsing.calls import MAX_ARGUMENT_DEPTH
from gateway.util.jsonio import JsonObject

_STEP = re.compile(r"""\.([^.\[]+)|\[(\d+)\]|\['(.*?)'\]|\["(.*?)"\]""")


class PartialArguments:
    """Builds a call's arguments from values that arrive by their JSON paths."""

    def __init__(self) -> None:
        self._root: JsonObject = {}
        self._open_strings: dict[str, list[str]] = {}

    @property
    def inside_string(self) -> bool:
        return bool(self._open_strings)

    def add(self, partial: JsonObject) -> None:
        path = partial["jsonPath"]
        if "stringValue" not in partial and path not in self._open_strings:
            self._set(path, partial.get("numberValue", partial.get("boolValue")))
            return
        if path not in self._open_strings:
            self._set(path, "")  # so that keys keep the order in which they began
        self._open_strings.setdefault(path, []).append(partial.get("stringValue", ""))
        if not partial.get("willContinue"):
            self._set(path, "".join(self._open_strings.pop(path)))

    def value(self) -> JsonObject:
        for path, pieces in self._open_strings.items():
            self._set(path, "".join(pieces))
        return self._root

    def _set(self, path: str, value: object) -> None:
        steps = [int(index) if index else a or b or c for a, index, b, c in _STEP.findall(path)]
        if len(steps) > MAX_ARGUMENT_DEPTH:
            raise ValueError("the path is nested too deeply")
        node: Any = self._root
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            if isinstance(node, list) and step == len(node):
                node.append(None)
            if following is None:
                node[step] = value
            elif (node[step] if isinstance(node, list) else node.get(step)) is None:
                node[step] = [] if isinstance(following, int) else {}
            node = node[step]
