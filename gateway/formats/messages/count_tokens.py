"""`POST /v1/messages/count_tokens`. It is an estimate for every model, and asks no provider."""

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from typing_extensions import TypedDict

from gateway.auth.permissions import check_usable
from gateway.billing.token_estimates import input_tokens
from gateway.formats.messages.decoder import Decoder
from gateway.http.requests import Posted, caller_of, config_of, read_posted, service_of
from gateway.http.responses import json_response
from gateway.model.errors import Code, GatewayError
from gateway.model.request import Request, parse


class InputTokens(TypedDict):
    input_tokens: int


async def count_tokens(http: HttpRequest) -> Response:
    caller, config = await caller_of(http), config_of(http)
    caller.check_current()
    with service_of(http).receiving() as upload:
        (name, count), _ = await read_posted(http, upload, _model_and_count)
    check_usable(name, caller, config, if_not_granted=Code.FORBIDDEN)
    return json_response(InputTokens(input_tokens=count))


def _model_and_count(posted: Posted) -> tuple[str, int]:
    decoder = Decoder(posted.data)
    try:
        request = parse(Request, decoder.unified())
    except GatewayError as error:
        error.field = decoder.client_field(error.field)
        raise
    return request.model or "", input_tokens(request)
