"""The Starlette application."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.auth import keyless_guard
from gateway.formats.registry import FORMATS, format_of
from gateway.http.requests import prefix_of, route_path
from gateway.http.responses import error_response
from gateway.model.errors import Code, GatewayError
from gateway.service.service import Service
from gateway.web.routes import credentials, health, models, monitoring, openapi, pages, usage
from gateway.web.simple_requests import SimpleRequestMiddleware

_HEALTH_PATHS = ("/healthz", "/readyz")
_EXPOSED_HEADERS = [
    "Location",
    "Retry-After",
    "X-Grace-Seconds",
    "X-Heartbeat-Seconds",
    "X-Should-Retry",
    "X-Stream-Id",
]


def app_for(service: Service) -> Starlette:
    """Build the application that serves `service`, and runs it for the length of its lifespan."""
    for client_format in FORMATS:
        for name, factory in client_format.middleware.items():
            service.add_middleware(name, factory)
    app = Starlette(
        routes=[
            *(route for client_format in FORMATS for route in client_format.routes),
            *models.ROUTES,
            *monitoring.ROUTES,
            *credentials.ROUTES,
            *health.ROUTES,
            *usage.ROUTES,
            *openapi.ROUTES,
            *pages.ROUTES,
        ],
        middleware=_middleware(service),
        exception_handlers=dict.fromkeys((GatewayError, HTTPException, Exception), _on_error),
        lifespan=lambda _: service.running(),
    )
    app.router.redirect_slashes = False  # behind a proxy, the redirect would name the wrong origin
    app.state.service = service
    return app


def _middleware(service: Service) -> list[Middleware]:
    config = service.config
    middleware: list[Middleware] = []
    if config.server.cors_origins:
        cors = Middleware(
            CORSMiddleware,
            allow_origins=config.server.cors_origins,
            allow_methods=["GET", "POST", "PUT", "DELETE"],
            allow_headers=["*"],  # the OpenAI SDK alone sends several of its own
            expose_headers=_EXPOSED_HEADERS,
            allow_private_network=True,
            # A named origin's page may use a session cookie. With `*`, any site's could.
            allow_credentials=bool(config.auth.identify) and "*" not in config.server.cors_origins,
        )
        middleware += cors, Middleware(SimpleRequestMiddleware, config.server.cors_origins)
    if not config.has_keys:  # a reload may add keys, but never takes the last away
        middleware.append(Middleware(_KeylessGuard, service))
    return middleware


class _KeylessGuard:
    """Keeps web pages and other machines from using a gateway that has no keys."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._refusal(HttpRequest(scope)) if scope["type"] == "http" else None
        await (app or self._app)(scope, receive, send)

    def _refusal(self, http: HttpRequest) -> Response | None:
        config, path = self._service.config, route_path(http)
        if config.has_keys:
            return None
        try:
            if config.needs_guarding and path not in _HEALTH_PATHS:
                keyless_guard.check_local(http.headers)
            if path not in ("/", "/console"):  # a link to a page is harmless
                keyless_guard.check_site(http.headers, config.server.cors_origins)
        except GatewayError as error:
            return _error_response_for(http, error)
        return None


def _error_response_for(http: HttpRequest, error: GatewayError) -> Response:
    client_format = format_of(http.scope)
    return (client_format.refuse if client_format else error_response)(http, error)


async def _on_error(http: HttpRequest, error: Exception) -> Response:
    match error:
        case GatewayError():
            return _error_response_for(http, error)
        case HTTPException(status_code=405, headers={"Allow": methods}):
            wrong = GatewayError(Code.INVALID_REQUEST, f"this route takes {methods}")
            response = _error_response_for(http, wrong)
            if response.status_code != 200:  # an EventSource's refusal is an event
                response.status_code, response.headers["allow"] = 405, methods
            return response
        case HTTPException():
            reason = f"no such route; see {prefix_of(http)}/openapi.json"
            return _error_response_for(http, GatewayError(Code.NOT_FOUND, reason))
    return _error_response_for(http, GatewayError(Code.INTERNAL, "the gateway failed; see its log"))
