"""Answers with searches, citations and files on Anthropic's wire: written, not recorded."""

import itertools
from dataclasses import dataclass

from tests.support.provider import FakeProvider
from tests.support.wires import Answer, sse

PIXEL = (  # a PNG in base64
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
_NUMBERS = itertools.count()


@dataclass
class Research(Answer):
    blocks: tuple[dict, ...] = ()
    stop_reason: str = "end_turn"

    def frames(self):
        usage = {"input_tokens": self.input_tokens, "output_tokens": 1}
        yield sse({"type": "message_start", "message": {"content": [], "usage": usage}})
        for index, block in enumerate(self.blocks):
            yield sse(
                {"type": "content_block_start", "index": index, "content_block": block},
                {"type": "content_block_stop", "index": index},
            )
        delta, usage = {"stop_reason": self.stop_reason}, {"output_tokens": self.output_tokens}
        yield sse({"type": "message_delta", "delta": delta, "usage": usage})
        yield sse({"type": "message_stop"})


class ResearchingProvider(FakeProvider):
    def frames(self, wire, answer):
        return answer.frames() if isinstance(answer, Research) else super().frames(wire, answer)


def research(*blocks, stop_reason="end_turn"):
    return Research(blocks=blocks, stop_reason=stop_reason)


def page_at(name):
    return {"url": f"https://{name}.example/", "title": name.title()}


def use(name, tool_input, content):
    """Two blocks: the use of a provider's tool, and its result."""
    tool_id = f"srvtoolu_{next(_NUMBERS)}"
    return (
        {"type": "server_tool_use", "id": tool_id, "name": name, "input": tool_input},
        {"type": f"{name}_tool_result", "tool_use_id": tool_id, "content": content},
    )


def search(query, *pages):
    return use("web_search", {"query": query}, [{"type": "web_search_result", **p} for p in pages])


def text(words, *cited):
    citations = [{"type": "web_search_result_location", **page} for page in cited]
    return {"type": "text", "text": words} | ({"citations": citations} if cited else {})


def file(data=PIXEL, media_type="image/png"):
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def call(name):
    return {"type": "tool_use", "id": "c1", "name": name, "input": {}}
