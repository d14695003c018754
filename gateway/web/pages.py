"""The playground and the browser client, which need no credential.

The playground is served as one document, its style and script inlined, so that a proxy in front
has only `/` and `/client.js` to let through.
"""

import base64
import hashlib
from importlib.resources import files

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route


def _source(name: str) -> str:
    return (files("gateway.web") / "static" / name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _route(path: str, text: str, media_type: str, policy: str = "default-src 'none'") -> Route:
    body, etag = text.encode(), f'"{_digest(text)}"'
    headers = {
        "cache-control": "no-cache",
        "content-security-policy": policy,
        "etag": etag,
        "x-content-type-options": "nosniff",
    }

    async def serve(http: HttpRequest) -> Response:
        if etag in http.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        return Response(body, headers=headers, media_type=media_type)

    return Route(path, serve)


def _playground() -> Route:
    style, script = _source("playground.css"), _source("playground.js")
    page = (
        _source("playground.html")
        .replace('<link rel="stylesheet" href="playground.css" />', f"<style>{style}</style>")
        .replace(' src="playground.js"></script>', f">{script}</script>")
    )
    policy = [
        "default-src 'none'",
        f"script-src 'self' 'sha256-{_digest(script)}'",
        f"style-src 'sha256-{_digest(style)}'",
        "connect-src 'self'",
        "img-src data:",  # the icon
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
        "require-trusted-types-for 'script'",  # no string can become HTML, even by mistake
    ]
    return _route("/", page, "text/html", "; ".join(policy))


ROUTES = [
    _playground(),
    _route("/client.js", _source("client.js"), "text/javascript"),
    _route("/client.d.ts", _source("client.d.ts"), "text/plain"),
]
