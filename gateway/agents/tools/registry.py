"""The configured tools, with the connections that they hold."""

from contextlib import AsyncExitStack
from functools import partial
from typing import TYPE_CHECKING

from gateway.agents.tools import builtin
from gateway.agents.tools.base import AgentTool, Invocation
from gateway.agents.tools.http import HttpTool
from gateway.config.agents import AgentSettings, ToolSettings, with_agents_as_tools
from gateway.model.request import Tool, portable_name
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

if TYPE_CHECKING:
    from gateway.agents.tools.mcp_server import McpServer

_PROMPT = {
    "type": "object",
    "properties": {"prompt": {"type": "string", "description": "The task, with all its context."}},
    "required": ["prompt"],
}


class ToolRegistry:
    """Holds every tool that some agent of one configuration uses."""

    def __init__(self, agents: dict[str, AgentSettings], tools: dict[str, ToolSettings]) -> None:
        self._agents = agents
        self._sections = with_agents_as_tools(tools, agents)
        self._tools: dict[str, AgentTool] = {}
        self._servers: dict[str, McpServer] = {}
        self._connections = AsyncExitStack()
        for section in {section for agent in agents.values() for section in agent.tools}:
            settings = self._sections[section]
            if settings.is_mcp:
                self._servers[section] = self._server(section, settings)
            else:
                self._tools[section] = self._tool(section, settings)

    def start(self) -> None:
        """Begin to connect to MCP servers, without waiting for any."""
        for server in self._servers.values():
            server.connect()

    async def aclose(self) -> None:
        await self._connections.aclose()

    def names(self, agent: AgentSettings) -> list[str]:
        """List the names of the agent's tools, which are known even while a server is down."""
        return [name for s in agent.tools for name in self._sections[s].offered_names(s)]

    async def tools(self, agent: AgentSettings) -> dict[str, AgentTool]:
        tools: list[AgentTool] = []
        for section in agent.tools:
            server = self._servers.get(section)
            tools += await server.tools() if server else [self._tools[section]]
        return {tool.declaration.name: tool for tool in tools}

    def _server(self, section: str, settings: ToolSettings) -> "McpServer":
        from gateway.agents.tools.mcp_server import McpServer  # the `mcp` extra

        server = McpServer(section, settings)
        self._connections.push_async_callback(server.aclose)
        return server

    def _tool(self, section: str, settings: ToolSettings) -> AgentTool:
        if settings.url:
            endpoint = HttpTool(section, settings.url, settings)
            self._connections.push_async_callback(endpoint.aclose)
            declaration = _declare(section, settings.description, settings.parameters)
            return AgentTool(declaration, settings, endpoint.post)
        if settings.function:
            declaration = _declare(section, settings.description, settings.parameters)
            return AgentTool(declaration, settings, settings.function)
        if settings.agent:
            description = settings.description or self._agents[settings.agent].description
            declaration = _declare(section, description, settings.parameters or _PROMPT)
            ask = _ask_in_json if settings.parameters else _ask
            return AgentTool(declaration, settings, partial(ask, settings.agent))
        declaration = _declare(section, builtin.DESCRIPTION, builtin.PARAMETERS)
        return AgentTool(declaration, settings, builtin.word_count)


def _declare(section: str, description: str, parameters: JsonObject | None) -> Tool:
    fields = {"name": portable_name(section), "description": description, "parameters": parameters}
    return Tool.model_validate(fields)


async def _ask(agent: str, invocation: Invocation) -> str:
    return await invocation.delegate(agent, invocation.input["prompt"])


async def _ask_in_json(agent: str, invocation: Invocation) -> str:
    return await invocation.delegate(agent, jsonio.dumps(invocation.input).decode())
