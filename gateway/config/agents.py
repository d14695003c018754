"""The `[agents.<name>]` and `[tools.<name>]` sections."""

from collections.abc import Callable
from graphlib import CycleError, TopologicalSorter
from importlib.util import find_spec
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, PositiveInt, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from gateway.config.presets import Preset
from gateway.model.config_fields import (
    FromEnv,
    HeaderName,
    HeaderValue,
    HttpUrl,
    PositiveSeconds,
    redact,
)
from gateway.model.errors import FieldError
from gateway.model.request import portable_name
from gateway.model.validation import Model, unknown
from gateway.util.extras import needs_extra
from gateway.util.jsonio import JsonObject

VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]

_KINDS = ("url", "mcp_url", "mcp_command", "agent", "builtin")
_MCP = ("mcp_url", "mcp_command")
_ONLY_FOR = {
    "description": ("url", "agent", "function"),
    "parameters": ("url", "agent", "function"),
    "idempotent": ("url", *_MCP, "function"),
    "headers": ("url", "mcp_url"),
    "headers_env": ("url", "mcp_url"),
    "allow": _MCP,
    "prefix": _MCP,
    "connect_timeout_seconds": _MCP,
    "env": ("mcp_command",),
    "secrets_env": ("mcp_command",),
}
_AGENT_TIMEOUT_SECONDS = 300
_FUNCTIONS = "a Python function is known only to `create_app` and to `gateway check --app`"


class AgentSettings(Preset):
    """An agent: its model, its tools, and the options and limits of its runs."""

    model: str
    """The alias, or the `provider/model-id`, that answers each trip."""
    description: str = ""
    """What the agent is for, as another agent that has it as a tool is told."""
    tools: list[str] = []
    """The names of the tools, functions and other agents that it may call."""
    max_trips: PositiveInt = 5
    """How many times one run may ask the model."""
    max_turn_result_bytes: PositiveInt | None = None
    """The bytes that one turn's results may total; by default four times its tools' largest."""
    approval_seconds: PositiveSeconds = 24 * 3600
    """How many seconds a call can wait for its approval."""


class ToolSettings(Model):
    """A tool of any kind, or all the allowed tools of one MCP server."""

    url: HttpUrl | None = None
    """The HTTP endpoint to which each call is posted."""
    mcp_url: HttpUrl | None = None
    """The address of an MCP server that speaks Streamable HTTP."""
    mcp_command: list[str] | None = Field(None, min_length=1)
    """The command, with its arguments, that starts an MCP server on standard input and output."""
    agent: str | None = None
    """The agent that answers each call, in a nested run."""
    builtin: Literal["word_count"] | None = None
    """A harmless tool that comes with the gateway, for trying an agent out."""
    function: SkipJsonSchema[Callable[[Any], Any] | None] = Field(None, exclude=True)
    """What performs the calls of a function that was given to `create_app`. No file can set it."""

    timeout_seconds: PositiveSeconds = 30
    """How many seconds one call may take; for an agent the default is 300."""
    max_result_bytes: PositiveInt = 256 * 1024
    """The largest result, in bytes, that is given to the model."""
    needs_approval: bool | list[str] = False
    """Whether a call waits for the client's approval; for an MCP server, also a list of tools."""
    idempotent: bool | list[str] = False
    """Whether a call may run again after a crash; for an MCP server, also a list of tools."""

    description: str = ""
    """What the model is told that the tool does."""
    parameters: JsonObject | None = None
    """The JSON Schema of the tool's input, against which every call is checked."""
    headers: dict[HeaderName, HeaderValue] = {}
    """Headers to send to the endpoint or the MCP server."""
    secret_headers: dict[HeaderName, FromEnv] = Field({}, alias="headers_env")
    """Secret headers to send, each with the environment variable that holds its value."""
    allow: list[Annotated[str, Field(min_length=1)]] = []
    """The MCP server's tools that agents may call."""
    prefix: str = ""
    """Text to put before the names of the MCP server's tools, to keep two servers apart."""
    connect_timeout_seconds: PositiveSeconds = 30
    """How many seconds the MCP server may take to start and list its tools."""
    env: dict[VariableName, str] = {}
    """Environment variables for the MCP server's process."""
    secret_env: dict[VariableName, FromEnv] = Field({}, alias="secrets_env")
    """Secret variables for that process, each with the gateway's variable that holds its value."""

    @property
    def is_mcp(self) -> bool:
        return bool(self.mcp_url or self.mcp_command)

    @property
    def reaches_outside(self) -> bool:
        return bool(self.url or self.function) or self.is_mcp

    @property
    def all_headers(self) -> dict[str, str]:
        return self.headers | {name: s.value for name, s in self.secret_headers.items()}

    def offered_names(self, section: str) -> list[str]:
        """List the names by which a model calls this section's tools."""
        return [portable_name(self.prefix + name) for name in self.allow or [section]]

    def redacted(self, text: str) -> str:
        """Remove this section's secrets and its server's address from `text`."""
        hidden = [s.value for s in (*self.secret_headers.values(), *self.secret_env.values())]
        if self.mcp_url:
            hidden += [self.mcp_url, urlsplit(self.mcp_url).netloc]
        return redact(text, hidden)

    def asks_before(self, offered_name: str) -> bool:
        return self._includes(self.needs_approval, offered_name)

    def may_repeat(self, offered_name: str) -> bool:
        """Whether a call that a crash or a deploy has cut short may be made again."""
        return bool(self.builtin) or self._includes(self.idempotent, offered_name)

    def _includes(self, tools: bool | list[str], offered_name: str) -> bool:
        if isinstance(tools, bool):
            return tools
        return any(portable_name(self.prefix + name) == offered_name for name in tools)

    @model_validator(mode="before")
    @classmethod
    def _one_kind(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        kinds = [kind for kind in ("function", *_KINDS) if kind in data]
        if "function" in data and len(kinds) > 1:
            raise ValueError(f"this names a function of the application; leave out {kinds[1]}")
        if len(kinds) != 1:
            cls._known_keys_only(data)  # type: ignore[operator]  # a misspelt kind says more
            raise ValueError(f"give exactly one of {', '.join(_KINDS)}")
        for key, its_kinds in _ONLY_FOR.items():
            if key in data and kinds[0] not in its_kinds:
                keys = (kind for kind in its_kinds if kind in _KINDS)
                raise ValueError(f"{key} applies only beside {' or '.join(keys)}")
        return {"timeout_seconds": _AGENT_TIMEOUT_SECONDS} | data if "agent" in data else data

    @field_validator("needs_approval", "idempotent", mode="before")
    @classmethod
    def _switch_or_names(cls, value: Any) -> Any:
        are_names = isinstance(value, list) and all(isinstance(name, str) for name in value)
        if not (are_names or isinstance(value, bool)):
            raise ValueError("should be true, or for an MCP server a list of names from `allow`")
        return value

    @field_validator("parameters")
    @classmethod
    def _valid_schema(cls, parameters: JsonObject) -> JsonObject:
        from gateway.util.json_schema import check_patterns, check_schema  # slow to import

        check_schema(parameters)
        check_patterns(parameters)
        return parameters

    @model_validator(mode="after")
    def _can_connect(self) -> Self:
        if self.is_mcp and not self.allow:
            raise ValueError("list the server's tools that agents may call in `allow`")
        if self.is_mcp and not find_spec("mcp"):
            raise ValueError(needs_extra("MCP", "mcp"))
        return self

    @model_validator(mode="after")
    def _names_its_own_tools(self) -> Self:
        for key in "needs_approval", "idempotent":
            for name in [] if isinstance(names := getattr(self, key), bool) else names:
                if name not in self.allow:
                    reason = unknown("tool", name, self.allow) if self.is_mcp else "should be true"
                    raise FieldError((key,), reason)
        return self


def with_agents_as_tools(
    tools: dict[str, ToolSettings], agents: dict[str, AgentSettings]
) -> dict[str, ToolSettings]:
    """Give all that an agent's `tools` may name. A tool hides an agent of the same name."""
    return {name: ToolSettings.model_validate({"agent": name}) for name in agents} | tools


def check_references(tools: dict[str, ToolSettings], agents: dict[str, AgentSettings]) -> None:
    for name, tool in tools.items():
        if tool.agent is not None and tool.agent not in agents:
            raise ValueError(f"tools.{name}.agent: {unknown('agent', tool.agent, agents)}")
    tools = with_agents_as_tools(tools, agents)
    for name, agent in agents.items():
        _check_names(f"agents.{name}.tools", agent.tools, tools)
    callees = {
        name: [callee for section in agent.tools if (callee := tools[section].agent)]
        for name, agent in agents.items()
    }
    try:
        TopologicalSorter(callees).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        message = f"agents.{cycle[0]}.tools: agents may not call in a cycle: {' -> '.join(cycle)}"
        raise ValueError(message) from None
    for name, its_callees in callees.items():
        for callee in its_callees:
            if asking := next((s for s in agents[callee].tools if tools[s].needs_approval), None):
                raise ValueError(
                    f"agents.{name}.tools: {callee} cannot be nested, because its tool {asking} "
                    f"needs approval and a nested run cannot ask; give that tool to {name}"
                )


def _check_names(where: str, sections: list[str], tools: dict[str, ToolSettings]) -> None:
    origins: dict[str, str] = {}
    for section in sections:
        if section not in tools:
            raise ValueError(f"{where}: {unknown('tool or agent', section, tools)}; {_FUNCTIONS}")
        for name in tools[section].offered_names(section):
            if name in origins:
                raise ValueError(
                    f"{where}: {origins[name]} and {section} both offer a tool named {name!r}; "
                    "drop one, or give an MCP server a `prefix`"
                )
            origins[name] = section
