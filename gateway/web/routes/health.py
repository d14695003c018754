"""The routes that probes and scrapers ask: liveness, readiness and metrics."""

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from gateway.http.openapi_builders import JSON, ok, operation
from gateway.http.requests import caller_of, service_of
from gateway.http.responses import json_response


async def health(http: HttpRequest) -> Response:
    return json_response({"status": "ok"})


async def readiness(http: HttpRequest) -> Response:
    status = service_of(http).readiness
    return json_response({"status": status}, 200 if status == "ready" else 503)


async def metrics(http: HttpRequest) -> Response:
    (await caller_of(http)).check_may_monitor()
    return Response(await service_of(http).metrics(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


ROUTES = [
    Route("/healthz", health),
    Route("/readyz", readiness),
    Route("/metrics", metrics),
]

PATHS = {
    "/metrics": {"get": operation("Get the Prometheus metrics", ok("text/plain"))},
    "/healthz": {"get": operation("Say whether the process is alive", ok(JSON), security=[])},
    "/readyz": {
        "get": operation("Say whether the process should get new streams", ok(JSON), security=[])
    },
}
