"""The `[agents.<name>]` and `[tools.<name>]` sections."""

from pydantic import PositiveInt

from gateway.jsonio import JsonObject
from gateway.settings import HttpUrl
from gateway.validation import Model


class AgentSettings(Model):
    model: str
    description: str = ""
    system: str | None = None
    tools: list[str] = []
    max_trips: PositiveInt = 5


class ToolSettings(Model):
    url: HttpUrl
    description: str = ""
    parameters: JsonObject = {"type": "object", "properties": {}}
