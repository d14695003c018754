"""`POST /v1/messages/count_tokens`. It is an estimate for every model, and asks no provider."""

from typing import Any

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from typing_extensions import TypedDict

from gateway.billing.token_estimates import input_tokens
from gateway.formats.messages.decoder import Decoder
from gateway.http.requests import caller_of, config_of, read_posted
from gateway.http.responses import json_response
from gateway.model.errors import Code, GatewayError
from gateway.model.request import Request, parse
from gateway.service.model_names import check_usable


class InputTokens(TypedDict):
    input_tokens: int


async def count_tokens(http: HttpRequest) -> Response:
    caller, config = caller_of(http), config_of(http)
    caller.check_current()
    name, count = (await read_posted(http, _model_and_count)).value
    check_usable(name, caller, config, if_not_granted=Code.FORBIDDEN)
    return json_response(InputTokens(input_tokens=count))


def _model_and_count(posted: Any) -> tuple[str, int]:
    decoder = Decoder(posted)
    try:
        request = parse(Request, decoder.unified())
    except GatewayError as error:
        error.field = decoder.client_field(error.field)
        raise
    return request.model or "", input_tokens(request)
