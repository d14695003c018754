"""What the tests of the `useChat` route share."""

from tests.support.wires import Answer, Call

WEATHER = {"name": "weather", "parameters": {"type": "object"}}
OSLO = Call("call_1", "weather", '{"city":"Oslo"}')
COUNT = Call("call_2", "count", '{"content":"a b"}')
THINKS_AND_CALLS = Answer("Let me look.", "One city, one call.", [OSLO])
WITH_TOOL = {"tools": [WEATHER], "outputs": {"weather": {"sky": "grey"}}}
QUESTION = {"role": "user", "parts": [{"type": "text", "text": "Hi"}]}
RESUME = "/v1/ai-sdk/chat/chat%2F1/stream"
AGENTS = """
[tools.count]
builtin = "word_count"
[agents.helper]
model = "anthropic/m"
tools = ["count"]
[agents.boss]
model = "anthropic/m"
tools = ["helper"]
"""
STEP = ("step-start",)
LOOKED_UP = [
    STEP,
    ("reasoning", "done", "One city, one call."),
    ("text", "done", "Let me look."),
    ("tool-weather", "output-available", {"city": "Oslo"}, {"sky": "grey"}),
]


def shown(page):
    """The parts of the last message, as tuples of what a page would render."""
    keys = ("type", "state", "text", "input", "output", "errorText")
    return [tuple(part[key] for key in keys if key in part) for part in page.messages[-1]["parts"]]


def metadata(page):
    return page.messages[-1]["metadata"]


def post(gateway, *messages, **body):
    body = {"model": "anthropic/m", "messages": messages} | body
    return gateway.post("/v1/ai-sdk/chat", json=body)
