"""The tools of a Responses request, as the functions and provider tools that any model can have.

A custom tool becomes a function of one string. A namespace's tools take its name as a prefix. The
search for tools is a function too if the client runs it, and otherwise every tool is offered.
"""

import hashlib
from collections.abc import Iterable
from typing import Any

from typing_extensions import TypedDict

from gateway.formats.responses import schema
from gateway.formats.responses.schema import parse_at
from gateway.model.errors import FieldPath, invalid, unsupported
from gateway.model.request import portable_name
from gateway.util.jsonio import JsonObject

TOOL_SEARCH = "tool_search"

_MAX_NAME_LENGTH = 64
_ONE_STRING = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The tool's whole input, as text."}},
    "required": ["input"],
    "additionalProperties": False,
}
_RUN_BY_PROVIDER = {"code_interpreter": "code_execution", "image_generation": "image_generation"}

# The keys that are read, by the kind of tool. A deferred tool is simply offered at once.
_READ_OF_ALL = {"type", "defer_loading", "execution"}
_READ = {
    "function": {"name", "description", "parameters", "strict"},
    "custom": {"name", "description", "format"},
    "web_search": {"filters", "user_location", "external_web_access"},
}
_DEFAULTS = (None, False, "auto", {"type": "auto"}, ["direct"], ["text"])


class Origin(TypedDict, total=False):
    """The fields of a call's item that say which tool it is for."""

    type: str
    name: str
    namespace: str


def function_name(namespace: str, name: str) -> str:
    if namespace in ("", name):  # OpenAI gives a deferred function its own name as its namespace
        return name
    joined = f"{namespace.removesuffix('__')}__{name}"
    if len(joined) <= _MAX_NAME_LENGTH:
        return portable_name(joined)
    return f"{portable_name(joined)[:55]}_{hashlib.sha256(joined.encode()).hexdigest()[:8]}"


class Toolset:
    """The tools of one request, as its fields and its items add and remove them."""

    def __init__(self, max_uses: int | None) -> None:
        self.functions: dict[str, JsonObject] = {}
        self.fields: dict[str, FieldPath] = {}
        self.origins: dict[str, Origin] = {}
        """What each function was, if it was not a plain function."""
        self.provider_tools: dict[str, JsonObject] = {}
        self.left_out: list[str] = []
        self._max_uses = max_uses

    def add(self, tools: Iterable[JsonObject], field: FieldPath, within: str = "") -> list[str]:
        """Add tools, and return the names of the functions among them."""
        return [name for at, t in enumerate(tools) for name in self._add(t, (*field, at), within)]

    def update(self, update: schema.ToolUpdate, field: FieldPath) -> None:
        if update.replace is not None:
            self._narrow([])
            self.add(update.replace, (*field, "replace"))
        for tool in update.remove:
            name = str(tool.get("name"))
            self.functions.pop(function_name(str(tool.get("namespace") or ""), name), None)
            self.provider_tools.pop(_provider_name(str(tool.get("type"))), None)
        self.add(update.add, (*field, "add"))

    def choose(self, choice: Any) -> str | JsonObject | None:
        """The unified `toolChoice`. It may also narrow the tools, or make one of them a must."""
        match choice:
            case "required" if self.provider_tools and not self.functions:
                self._insist_on(self.provider_tools)
            case "none":
                self.provider_tools.clear()
                return "none" if self.functions else None
            case "auto" if self.functions:
                return "auto"
            case None | "auto":
                pass
            case "required":
                return "required"
            case {"type": "function" | "custom", "name": str(name)}:
                return {"name": function_name(str(choice.get("namespace") or ""), name)}
            case {"type": "allowed_tools", "tools": list(allowed)}:
                self._narrow([tool for tool in allowed if isinstance(tool, dict)])
                return self.choose("required" if choice.get("mode") == "required" else "auto")
            case {"type": str(kind)} if _provider_name(kind) in self.provider_tools:
                self._insist_on([_provider_name(kind)])
            case {"type": str(kind)} if kind not in ("function", "custom"):
                raise unsupported("tool_choice", f"no tool of the type {kind[:80]!r} can be used")
            case _:
                raise invalid("tool_choice", 'should be "auto", "none", "required" or a tool')
        return None

    def _add(self, tool: JsonObject, field: FieldPath, within: str) -> list[str]:
        match kind := tool.get("type"):
            case "function" | "custom":
                self._list_unread(tool, kind)
                return [
                    self._add_named(kind, parse_at(field, schema.NamedTool, tool), field, within)
                ]
            case "namespace":
                space = parse_at(field, schema.NamedTool, tool)
                names = self.add(space.tools, (*field, "tools"), space.name)
                if names and space.description:  # Once is enough, with its first tool.
                    first = self.functions[names[0]]
                    first["description"] = f"{space.description}\n\n{first['description']}".strip()
                return names
            case "tool_search" if tool.get("execution") == "client":
                search = parse_at(field, schema.NamedTool, tool | {"name": TOOL_SEARCH})
                self._add_named("function", search, field, "")
                self.origins[TOOL_SEARCH] = {"type": "tool_search_call"}
            case "tool_search":
                pass
            case str() if _provider_name(kind) == "web_search":
                self._add_search(tool, field)
            case str() if name := _provider_name(kind):
                self._list_unread(tool, name)
                self.provider_tools[name] = {
                    "type": name,
                    "maxUses": self._max_uses,
                    "optional": True,
                }
            case str():
                self.left_out.append(f"a tool of the type {kind[:80]!r}")
            case _:
                raise invalid((*field, "type"), 'should name a type of tool, such as "function"')
        return []

    def _add_named(self, kind: str, tool: schema.NamedTool, field: FieldPath, within: str) -> str:
        name = function_name(within, tool.name)
        description, parameters = tool.description, _unencrypted(tool.parameters)
        origin = Origin(type="function_call", name=tool.name)
        if kind == "custom":
            origin["type"], parameters = "custom_tool_call", _ONE_STRING
            if tool.format.definition:
                grammar = f"`input` must follow this {tool.format.syntax} grammar:"
                description += f"\n\n{grammar}\n{tool.format.definition}"
        if within:
            origin["namespace"] = within
        if within or kind == "custom":
            self.origins[name] = origin
        # A search finds the same tool again, but one list must not have a name twice.
        if name in self.fields and field[0] == "tools":
            raise invalid((*field, "name"), "each tool needs its own name")
        self.fields[name] = field
        self.functions[name] = {
            "name": name,
            "description": description,
            "parameters": parameters,
            "strict": tool.strict,
        }
        return name

    def _list_unread(self, tool: JsonObject, kind: str) -> None:
        for key, value in tool.items():
            is_default = value in _DEFAULTS or (key, value) == ("search_context_size", "medium")
            if not (is_default or key in _READ_OF_ALL or key in _READ.get(kind, ())):
                self.left_out.append(f"a tool's `{key[:80]}`")

    def _add_search(self, tool: JsonObject, field: FieldPath) -> None:
        search = parse_at(field, schema.WebSearch, tool)
        if not search.external_web_access:  # every other provider's search is live
            self.left_out.append("a search without `external_web_access`")
            return
        self._list_unread(tool, "web_search")
        location = search.user_location and search.user_location.model_dump(exclude_none=True)
        self.provider_tools["web_search"] = {
            "type": "web_search",
            "allowedDomains": search.filters.allowed_domains,
            "blockedDomains": search.filters.blocked_domains,
            "userLocation": location or None,
            "maxUses": self._max_uses,
            "optional": True,
        }

    def _insist_on(self, names: Iterable[str]) -> None:
        for name in names:
            self.provider_tools[name]["optional"] = False

    def _narrow(self, allowed: list[JsonObject]) -> None:
        names = {function_name(str(t.get("namespace") or ""), str(t.get("name"))) for t in allowed}
        kinds = {_provider_name(str(tool.get("type"))) for tool in allowed}
        self.functions = {name: f for name, f in self.functions.items() if name in names}
        self.provider_tools = {name: t for name, t in self.provider_tools.items() if name in kinds}


def _unencrypted(parameters: JsonObject | None) -> JsonObject | None:
    """Drop Codex's requests to encrypt an argument, after which only OpenAI could read it."""
    if not (parameters and isinstance(properties := parameters.get("properties"), dict)):
        return parameters
    plain = {
        name: {k: v for k, v in each.items() if k != "encrypted"}
        if isinstance(each, dict)
        else each
        for name, each in properties.items()
    }
    return parameters | {"properties": plain}


def _provider_name(kind: str) -> str:
    """Give a tool's unified name. Search has several, such as `web_search_preview`."""
    return "web_search" if kind.startswith("web_search") else _RUN_BY_PROVIDER.get(kind, "")
