"""From an MCP tool's result to what a model is given."""

from contextlib import suppress

from mcp import types

from gateway.agents.tool import Content, with_images
from gateway.core import jsonio


def content_of(result: types.CallToolResult, max_bytes: int) -> Content:
    images = [(b.mime_type, b.data) for b in result.content if isinstance(b, types.ImageContent)]
    return with_images(text_of(result), images, max_bytes)


def text_of(result: types.CallToolResult) -> str:
    texts = [_text(block) for block in result.content if block.type != "image"]
    structured = result.structured_content
    if structured is not None and not _repeats(structured, texts):
        texts.append(jsonio.dumps(structured).decode())
    return "\n".join(texts)


def _repeats(structured: object, texts: list[str]) -> bool:
    """Most servers send it as text too. The Python SDK wraps what is no object in `result`."""
    values = [_parsed(text) for text in texts]
    wrapped = [{"result": value} for value in (*texts, *values, texts, values)]
    return bool(texts) and structured in (*values, *wrapped)


def _parsed(text: str) -> object:
    with suppress(ValueError):
        return jsonio.loads(text)
    return text


def _text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[{block.type} left out: a tool's result can only be text and images]"
