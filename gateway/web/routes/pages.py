"""The pages and the browser client, which need no credential.

Their sources are in `browser/`, and `make browser` builds them into `static/`. Each is served as
one file, so that a proxy in front has few paths to let through.
"""

import base64
import hashlib
from importlib.resources import files

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route


def _static(name: str) -> str:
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


def _page(path: str, name: str) -> Route:
    """Serve a page with its style and script inline, under a policy that allows only those."""
    style, script = _static(f"{name}.css"), _static(f"{name}.js")
    page = (
        _static(f"{name}.html")
        .replace('<link rel="stylesheet" href="style.css" />', f"<style>{style}</style>")
        .replace(' src="index.js">', f">{script}")
    )
    policy = [
        "default-src 'none'",
        f"script-src 'sha256-{_digest(script)}'",
        f"style-src 'sha256-{_digest(style)}'",
        "connect-src 'self'",
        "img-src data:",  # the icon, and a model's images
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
        "require-trusted-types-for 'script'",  # no string can become HTML, even by mistake
    ]
    return _route(path, page, "text/html", "; ".join(policy))


ROUTES = [
    _page("/", "playground"),
    _page("/console", "console"),
    _route("/client.js", _static("client.js"), "text/javascript"),
    _route("/client.d.ts", _static("client.d.ts"), "text/plain"),
    _route("/follow.js", _static("follow.js"), "text/javascript"),
    _route("/follow.d.ts", _static("follow.d.ts"), "text/plain"),
]
