"""The routes about credentials: minting a browser token, and saying whom one stands for."""

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route
from typing_extensions import TypedDict

from gateway.auth.browser_tokens import MintedToken, TokenRequest
from gateway.auth.callers import LOCAL, digest_of
from gateway.http.openapi_builders import JSON, ok, operation
from gateway.http.requests import caller_of, read_json, service_of
from gateway.http.responses import json_response
from gateway.model.request import parse


class CallerInfo(TypedDict):
    """Who the gateway takes a credential for. Without keys, `id` and `key` are null."""

    id: str | None
    key: str | None
    subject: str | None
    admin: bool


async def describe_caller(http: HttpRequest) -> Response:
    caller = await caller_of(http)
    caller.check_current()
    has_key = caller.credential_id != LOCAL.credential_id
    return json_response(
        CallerInfo(
            id=digest_of(caller.scope)[:32] if has_key or caller.subject else None,
            key=caller.key_name if has_key else None,
            subject=caller.subject,
            admin=caller.is_admin,
        )
    )


async def mint_token(http: HttpRequest) -> Response:
    caller = await caller_of(http)
    caller.check_is_key()
    request = parse(TokenRequest, await read_json(http))
    return json_response(await service_of(http).mint_token(caller, request))


ROUTES = [
    Route("/v1/tokens", mint_token, methods=["POST"]),
    Route("/v1/caller", describe_caller),
]

PATHS = {
    "/v1/tokens": {
        "post": operation("Mint a browser token", ok(JSON, of=MintedToken), TokenRequest),
    },
    "/v1/caller": {"get": operation("Say whom a credential stands for", ok(JSON, of=CallerInfo))},
}
