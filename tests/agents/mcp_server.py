"""An MCP server built with the official SDK: `mcp_server.py` for stdio, or with a port for HTTP.

With `--sessions` after the port it refuses discovery, as servers did before protocol 2026-07-28.
"""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import anyio
import uvicorn
from mcp import MCPError, types
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field
from starlette.responses import Response

server = MCPServer("test", log_level="CRITICAL")


@server.tool(name="math.add")
def add(a: int, b: int) -> str:
    """Add two integers."""
    return str(a + b)


@server.tool()
def about(context: Context) -> str:
    request = context.request_context
    headers = dict(request.request.headers) if request.request else {}
    facts = {"pid": os.getpid(), "env": dict(os.environ), "headers": headers}
    return json.dumps(facts | {"subject": request.meta.get("gateway/subject")})


@server.tool()
def refuse(why: str) -> str:
    raise ToolError(why)


@server.tool()
def picture() -> Image:
    return Image(data=b"not much", format="png")


@server.tool()
async def wait(note: str) -> str:
    Path(note).write_text("running")  # noqa: ASYNC240
    try:
        await anyio.sleep_forever()
    finally:
        Path(note).write_text("cancelled")  # noqa: ASYNC240


@server.tool()
def find(name: Annotated[str, Field(pattern=r"^\p{L}+$")]) -> types.CallToolResult:
    if name != "Zoë":
        raise MCPError(types.INVALID_PARAMS, "try Zoë")
    summary = types.TextContent(type="text", text="Found one.")
    return types.CallToolResult(content=[summary], structured_content={"id": 7})


@server.tool()
def crash() -> str:
    os._exit(1)


@server.tool()
def forbidden() -> str:
    return "this is on no allow-list"


def without_discovery(app):
    async def older(scope, receive, send):
        is_discovery = (b"mcp-method", b"server/discover") in scope.get("headers", ())
        await (Response(status_code=400) if is_discovery else app)(scope, receive, send)

    return older


if __name__ == "__main__":
    if len(sys.argv) == 1:
        server.run()
    else:
        app = server.streamable_http_app()
        app = without_discovery(app) if "--sessions" in sys.argv else app
        uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="critical")
