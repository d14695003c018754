"""The samples, and the configuration that the release had when it made them."""

import json
from pathlib import Path

SAMPLES = Path(__file__).with_name("samples")
AGENT = """
[tools.count]
builtin = "word_count"
[agents.helper]
model = "anthropic/m"
tools = ["count"]
"""


def sample(name):
    return json.loads((SAMPLES / f"{name}.json").read_text(encoding="utf-8"))


def history_in(request):
    """Under whichever name its wire has for it."""
    (history,) = (request.body[k] for k in ("messages", "input", "contents") if k in request.body)
    return history


def chunks_of(lines):
    """The AI SDK's chunks in the lines of a response."""
    return (json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: {"))


def without_additions(now, then):
    """`now` with only the fields that `then` has, since a new field breaks no client."""
    match now, then:
        case dict(), dict():
            return {key: without_additions(now[key], then[key]) for key in now if key in then}
        case list(), list() if len(now) == len(then):
            return list(map(without_additions, now, then))
    return now
