"""The route that says who spent what."""

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route
from typing_extensions import TypedDict

from gateway.billing.report import UsageLine, query_of
from gateway.http.openapi_builders import JSON, ok, operation, parameters
from gateway.http.requests import caller_of, service_of
from gateway.http.responses import json_response
from gateway.model.errors import invalid
from gateway.model.validation import unknown

_PARAMETERS = ("from", "to", "groupBy")


class UsageReport(TypedDict):
    data: list[UsageLine]


async def usage(http: HttpRequest) -> Response:
    caller, given = await caller_of(http), http.query_params
    caller.check_is_key()
    for name in given:
        if name not in _PARAMETERS:
            raise invalid((), unknown("query parameter", name, _PARAMETERS))
    query = query_of(given.get("from"), given.get("to"), ",".join(given.getlist("groupBy")))
    return json_response(UsageReport(data=await service_of(http).billing.usage(caller, query)))


ROUTES = [Route("/v1/usage", usage)]

PATHS = {
    "/v1/usage": {
        "parameters": parameters("query", *_PARAMETERS),
        "get": operation(
            "Usage and cost, by key, subject, model and day", ok(JSON, of=UsageReport)
        ),
    },
}
