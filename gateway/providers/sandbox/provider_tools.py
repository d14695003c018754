"""The tools that the sandbox pretends to run itself, as Anthropic's content blocks."""

import functools
import secrets
from typing import NamedTuple
from urllib.parse import urlsplit

from gateway.util import png
from gateway.util.jsonio import JsonObject


class Page(NamedTuple):
    """A made-up web page, with the one sentence that it is cited for."""

    url: str
    title: str
    claim: str


# The characters outside ASCII let a page's author see that citations are placed rightly.
_PAGES = (
    Page("https://example.com/lisbon", "Lisbon at a glance", "Lisbon 🌉 stands on seven hills."),
    Page("https://example.org/trams", "The trams of Lisbon", "Tram 28 climbs past the Sé."),
)
_WIDTH, _HEIGHT = 240, 160


def use_tools(tools: list[JsonObject], query: str) -> tuple[list[JsonObject], list[Page]]:
    """The blocks of one use of each tool, and the pages that were read."""
    blocks: list[JsonObject] = []
    read: list[Page] = []
    for tool in tools:
        pages = [page for page in _PAGES if _may_read(tool, page)]
        match name := tool["name"]:
            case "web_search":
                found = [{"type": "web_search_result", **_named(page)} for page in pages]
                blocks += _use(name, {"query": query}, found)
                read += pages
            case "web_fetch" if pages:
                document = {"type": "document", "title": pages[0].title}
                fetched = {"type": "web_fetch_result", "url": pages[0].url, "content": document}
                blocks += _use(name, {"url": pages[0].url}, fetched)
                read += pages[:1]
            case "code_execution":
                ran = {"type": "code_execution_result", "stdout": "42\n", "return_code": 0}
                blocks += _use(name, {"code": "print(6 * 7)"}, ran)
            case "image_generation":
                use, result = _use(name, {"prompt": "A sunset over the river"}, None)
                source = {"type": "base64", "media_type": "image/png", "data": _sunset()}
                blocks += use, {"type": "image", "source": source}, result
    return blocks, list(dict.fromkeys(read))


def citation_of(page: Page) -> JsonObject:
    return {"type": "web_search_result_location", "cited_text": page.claim, **_named(page)}


def _named(page: Page) -> JsonObject:
    return {"url": page.url, "title": page.title}


def _may_read(tool: JsonObject, page: Page) -> bool:
    host = urlsplit(page.url).hostname
    is_allowed = host in tool.get("allowed_domains", [host])
    return is_allowed and host not in tool.get("blocked_domains", [])


def _use(name: str, tool_input: JsonObject, content: object) -> list[JsonObject]:
    tool_id = f"srvtoolu_{secrets.token_hex(12)}"
    return [
        {"type": "server_tool_use", "id": tool_id, "name": name, "input": tool_input},
        {"type": f"{name}_tool_result", "tool_use_id": tool_id, "content": content},
    ]


@functools.cache
def _sunset() -> str:
    return png.from_rows([b"".join(_pixel(x, y) for x in range(_WIDTH)) for y in range(_HEIGHT)])


def _pixel(x: int, y: int) -> bytes:
    if y > 110:
        return bytes((20, 200 - y, 250 - y))
    is_sun = (x - 120) ** 2 + (y - 100) ** 2 < 36**2
    return bytes((255, 220, 120) if is_sun else (140 + y, 70 + y // 2, 150 - y // 2))
