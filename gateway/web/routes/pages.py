"""The playground and the browser client, which need no credential.

Each is written as small modules and served as one file, so that a proxy in front has only `/` and
`/client.js` to let through, and so that a user can copy the client into a bundle.
"""

import base64
import hashlib
import posixpath
import re
from importlib.resources import files

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

_IMPORT = re.compile(r'^import \{[^}]*\} from "(\.[^"]+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export (?:\{[^}]*\};\n)?", re.MULTILINE)


def _source(name: str) -> str:
    return (files("gateway.web") / "static" / name).read_text(encoding="utf-8")


def _linked(entry: str) -> str:
    """A module and all that it imports, as one module that exports only what the entry does.

    They share one scope, so an import cannot rename, and top-level names must differ. A browser
    refuses the whole file if two are the same.
    """
    modules: dict[str, str] = {}  # each after those that it imports

    def add(name: str) -> None:
        source = _source(name)
        for relative in _IMPORT.findall(source):
            imported = posixpath.normpath(posixpath.join(posixpath.dirname(name), relative))
            if imported not in modules:
                add(imported)
        source = _IMPORT.sub("", source)
        modules[name] = source if name == entry else _EXPORT.sub("", source)

    add(entry)
    return "\n".join(f"// {name}\n{source}" for name, source in modules.items())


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
    style, script = _source("playground/style.css"), _linked("playground/index.js")
    markdown = _source("vendor/markdown-it.umd.min.js")
    page = (
        _source("playground/index.html")
        .replace('<link rel="stylesheet" href="style.css" />', f"<style>{style}</style>")
        .replace(' src="index.js">', f">{script}")
        .replace(' src="../vendor/markdown-it.umd.min.js">', f">{markdown}")
    )
    policy = [
        "default-src 'none'",
        f"script-src 'sha256-{_digest(markdown)}' 'sha256-{_digest(script)}'",
        f"style-src 'sha256-{_digest(style)}'",
        "connect-src 'self'",
        "img-src data:",  # the icon, and a model's images
        "base-uri 'none'",
        "form-action 'none'",
        "frame-ancestors 'none'",
        "require-trusted-types-for 'script'",  # no string can become HTML, even by mistake
    ]
    return _route("/", page, "text/html", "; ".join(policy))


ROUTES = [
    _playground(),
    _route("/client.js", _linked("client/index.js"), "text/javascript"),
    _route("/client.d.ts", _source("client.d.ts"), "text/plain"),
]
