"""The Starlette application."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.access import keyless
from gateway.config.schema import Config
from gateway.core.errors import Code, GatewayError
from gateway.service import Service
from gateway.web import formats, pages, service_routes, stream_routes
from gateway.web.responses import refusal
from gateway.web.streaming import SERVERS_SEND

_HEALTH_PATHS = ("/healthz", "/readyz")


class _Application(Starlette):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope[SERVERS_SEND] = send
        try:
            await super().__call__(scope, receive, send)
        finally:
            del scope[SERVERS_SEND]  # it leads back to the scope, and a cycle would linger


def create_app(service: Service) -> Starlette:
    app = _Application(
        routes=[*stream_routes.ROUTES, *formats.ROUTES, *service_routes.ROUTES, *pages.ROUTES],
        middleware=_middleware(service.config),
        exception_handlers=dict.fromkeys((GatewayError, HTTPException, Exception), _on_error),
        lifespan=lambda _: service.running(),
    )
    app.router.redirect_slashes = False  # behind a proxy, the redirect would name the wrong origin
    app.state.service = service
    return app


def _middleware(config: Config) -> list[Middleware]:
    middleware = []
    if config.server.cors_origins:
        cors = Middleware(
            CORSMiddleware,
            allow_origins=config.server.cors_origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],  # SDKs add their own
            expose_headers=["Location", "Retry-After", "X-Should-Retry"],
            allow_private_network=True,
        )
        middleware.append(cors)
    if not config.auth.api_keys:
        middleware.append(Middleware(_KeylessGuard, config))
    return middleware


class _KeylessGuard:
    def __init__(self, app: ASGIApp, config: Config) -> None:
        self._app = app
        self._origins = config.server.cors_origins
        self._local_only = config.needs_guarding

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._refusal(HttpRequest(scope)) if scope["type"] == "http" else None
        await (app or self._app)(scope, receive, send)

    def _refusal(self, http: HttpRequest) -> Response | None:
        path = http.scope["path"]
        try:
            if self._local_only and path not in _HEALTH_PATHS:
                keyless.check_local(http.headers)
            if path != "/":  # a link to the playground is harmless
                keyless.check_site(http.headers, self._origins)
        except GatewayError as error:
            return _refusal_for(http, error)
        return None


def _refusal_for(http: HttpRequest, error: GatewayError) -> Response:
    in_its_format = formats.REFUSALS.get(http.scope["path"])
    return in_its_format(error) if in_its_format else refusal(http, error)


async def _on_error(http: HttpRequest, error: Exception) -> Response:
    match error:
        case GatewayError():
            return _refusal_for(http, error)
        case HTTPException(status_code=405, headers={"Allow": methods}):
            wrong = GatewayError(Code.INVALID_REQUEST, f"this route takes {methods}")
            response = _refusal_for(http, wrong)
            if response.status_code != 200:  # an EventSource's refusal is an event
                response.status_code, response.headers["allow"] = 405, methods
            return response
        case HTTPException():
            return _refusal_for(
                http, GatewayError(Code.NOT_FOUND, "no such route; see /openapi.json")
            )
    return _refusal_for(http, GatewayError(Code.INTERNAL, "the gateway failed; see its log"))
