"""A tool loop in the Chat format, for the tests of what holds for every format."""

from tests.support.wires import Answer, Call

AGENTS = """
[tools.count]
builtin = "word_count"
[tools.careful]
builtin = "word_count"
needs_approval = true
[agents.helper]
model = "anthropic/m"
system = "Count things."
tools = ["count"]
[agents.wary]
model = "anthropic/m"
tools = ["careful"]
[tools.helper]
agent = "helper"
[agents.boss]
model = "anthropic/m"
tools = ["helper"]
"""
WEATHER = {"type": "function", "function": {"name": "weather"}}
QUESTION = {"role": "user", "content": "Oslo?"}
COUNT = Call("call_count", "count", '{"content":"a b"}')
LOOK = Call("call_1", "weather", '{"city":"Oslo","days":1.0}')
THINKS_AND_CALLS = Answer("Let me look.", "One city, one call.", [LOOK])


def post(gateway, *messages, model="anthropic/m", **options):
    body = {"model": model, "messages": messages or [QUESTION], "tools": [WEATHER], **options}
    return gateway.post("/v1/chat/completions", json=body)


def bare(call=LOOK, content=None):
    """A turn as most frameworks send it back, and its result."""
    function = {"name": call.name, "arguments": call.arguments}
    calls = [{"id": call.id, "type": "function", "function": function}]
    return [
        {"role": "assistant", "content": content, "tool_calls": calls},
        {"role": "tool", "tool_call_id": call.id, "content": "mild"},
    ]
