"""What a request may ask of an agent, and how the agent's tools and context are added to it."""

from gateway.model.errors import FieldError, invalid
from gateway.model.messages import SystemMessage
from gateway.model.request import Request, Tool
from gateway.model.validation import as_invalid_request


def refuse_what_an_agent_owns(request: Request) -> None:
    """Check a request as its client sent it, before the agent's options are applied."""
    if request.system is not None:
        raise invalid("system", "an agent has its own; leave it out")
    if request.provider_options:
        raise invalid("providerOptions", "these cannot be used with an agent; leave them out")
    for position, message in enumerate(request.messages):
        if isinstance(message, SystemMessage):
            raise invalid(("messages", position), "an agent has its own system message")


def with_context(request: Request, context: str | None) -> Request:
    """Add to the system prompt, at its end, so that a provider can cache what all users share."""
    if not context:
        return request
    system = f"{request.system}\n\n{context}" if request.system else context
    return request.model_copy(update={"system": system})


def with_tools(request: Request, tool_names: list[str]) -> Request:
    """Add the agent's tools, by name only, since a server may have yet to describe them."""
    for position, tool in enumerate(request.tools):
        if tool.name in tool_names:
            why = f"the agent has a tool named {tool.name!r}; rename yours"
            raise invalid(("tools", position, "name"), why)
    tools = [*(Tool(name=name) for name in tool_names), *request.tools]
    merged = request.model_copy(update={"tools": tools})
    check_tool_choice(merged)
    return merged


def check_tool_choice(request: Request) -> None:
    try:
        request.check_tool_choice()
    except FieldError as error:
        raise as_invalid_request(error) from None
