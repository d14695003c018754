"""A tool that touches nothing, so that the loop can be seen without setting one up."""

from gateway.agents.tools.base import Invocation
from gateway.util import jsonio

DESCRIPTION = "Count the words, lines and characters of a text."
PARAMETERS = {
    "type": "object",
    "properties": {"content": {"type": "string"}},
    "required": ["content"],
}


async def word_count(invocation: Invocation) -> str:
    text = invocation.input["content"]
    counts = {"words": len(text.split()), "lines": len(text.splitlines()), "characters": len(text)}
    return jsonio.dumps(counts).decode()
