"""A tool that is an HTTP endpoint. A call is sent once: it may have acted even if it failed."""

from base64 import b64encode
from contextlib import aclosing
from urllib.parse import quote

import httpx

from gateway.agents.tools.base import (
    IMAGE_TYPES,
    Content,
    Invocation,
    ToolError,
    check_size,
    with_images,
)
from gateway.config.agents import ToolSettings
from gateway.upstream.transport import JSON_HEADERS, NETWORK_ERRORS, Transport
from gateway.util import jsonio


class HttpTool:
    """Posts calls to one endpoint."""

    def __init__(self, name: str, url: str, settings: ToolSettings) -> None:
        self._name = name
        self._url = url
        self._settings = settings
        self._transport = Transport(url)

    async def post(self, invocation: Invocation) -> Content:
        try:
            response = await self._transport.handle_async_request(self._request(invocation))
            async with aclosing(response):
                return await self._read(response)
        except NETWORK_ERRORS as error:
            kind = type(error).__name__  # its text would give the address
            raise ToolError(f"the connection to the tool failed ({kind})", "unreachable") from error

    async def aclose(self) -> None:
        await self._transport.aclose()

    def _request(self, invocation: Invocation) -> httpx.Request:
        headers = httpx.Headers(JSON_HEADERS)
        headers.update(self._settings.all_headers)
        if invocation.subject is not None:
            headers["x-gateway-subject"] = quote(invocation.subject, safe="@:/|")
        body = {
            "name": self._name,
            "input": invocation.input,
            "callId": invocation.call_id,
            "runId": invocation.run_id,
        }
        return httpx.Request("POST", self._url, headers=headers, content=jsonio.dumps(body))

    async def _read(self, response: httpx.Response) -> Content:
        if not response.is_success:  # an error page may hold a trace, an address or a header
            raise ToolError(
                f"the tool answered with status {response.status_code}",
                f"http_{response.status_code}",
            )
        body = bytearray()
        async for piece in response.aiter_bytes():
            body += piece
            check_size(len(body), self._settings)
        media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type in IMAGE_TYPES:
            image = media_type, b64encode(body).decode()
            return with_images("", [image], self._settings.max_result_bytes)
        try:
            return jsonio.whole_characters(body.decode(response.encoding or "utf-8", "replace"))
        except (LookupError, ValueError):  # Python takes such names as `hex` for a charset
            raise ToolError("the result is not text in the charset that it declares") from None
