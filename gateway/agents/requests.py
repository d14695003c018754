"""From a client's request and an agent's settings to what the agent's model is asked."""

from gateway.config.agents import AgentSettings
from gateway.core.errors import FieldError, invalid
from gateway.core.messages import SystemMessage
from gateway.core.request import Request, Tool
from gateway.core.validation import refusal_of

_OVERRIDABLE = frozenset({"reasoning", "max_tokens", "temperature"})


def with_settings(request: Request, agent: AgentSettings, tool_names: list[str]) -> Request:
    """The agent's tools come first, and by name only: a server may have yet to describe them."""
    _refuse_what_the_agent_owns(request, tool_names)
    defaults = {key: getattr(agent, key) for key in _OVERRIDABLE - request.model_fields_set}
    tools = [*(Tool(name=name) for name in tool_names), *request.tools]
    merged = request.model_copy(update={"system": agent.system, "tools": tools, **defaults})
    try:
        merged.check_tool_choice()
    except FieldError as error:
        raise refusal_of(error) from None
    return merged


def _refuse_what_the_agent_owns(request: Request, tool_names: list[str]) -> None:
    if request.system is not None:
        raise invalid("system", "an agent has its own; leave it out")
    if request.provider_options:
        raise invalid("providerOptions", "these cannot be used with an agent; leave them out")
    for position, message in enumerate(request.messages):
        if isinstance(message, SystemMessage):
            raise invalid(("messages", position), "an agent has its own system message")
    for position, tool in enumerate(request.tools):
        if tool.name in tool_names:
            why = f"the agent has a tool named {tool.name!r}; rename yours"
            raise invalid(("tools", position, "name"), why)
