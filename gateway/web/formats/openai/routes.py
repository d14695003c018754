"""`POST /v1/chat/completions`. Its clients cannot resume, so one that leaves cancels the answer."""

import asyncio
from contextlib import suppress
from typing import cast

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from gateway.core.errors import GatewayError
from gateway.core.events import Done
from gateway.core.request import parse
from gateway.streams.log import Log, Reader
from gateway.web.formats.openai import decoder, encoder, failures
from gateway.web.formats.openai.schema import ChatCompletionRequest
from gateway.web.inputs import caller_of, read_json, service_of
from gateway.web.responses import json_response
from gateway.web.streaming import stream_response, wait_for_event

HOLD_SECONDS = 25.0
"""How long a stream's status waits for content. Proxies give up on silence from about 30 s."""


async def chat_completions(http: HttpRequest) -> Response:
    caller = caller_of(http)
    caller.check_current()
    body = parse(ChatCompletionRequest, await read_json(http))
    request = decoder.decode(body)
    with decoder.in_its_words(body):
        log = await service_of(http).start(caller, request, resumable=False)
    return await (_streamed if body.stream else _whole)(http, log, body)


def refusal(error: GatewayError) -> Response:
    return _failed(failures.of_refusal(error))


async def _whole(http: HttpRequest, log: Log, body: ChatCompletionRequest) -> Response:
    ending = await wait_for_event(http, log)
    if ending is None:
        return Response(status_code=204)  # nobody is there to read it
    if fault := failures.of_event(ending, body):
        return _failed(fault)
    return json_response(encoder.completion(log, body.model, cast(Done, ending)))


async def _streamed(http: HttpRequest, log: Log, body: ChatCompletionRequest) -> Response:
    with suppress(TimeoutError):
        async with asyncio.timeout(HOLD_SECONDS):
            first = await wait_for_event(http, log, lambda event: event["type"] != "start")
        if first is None:
            return Response(status_code=204)
        if fault := failures.of_event(first, body):
            return _failed(fault)
    return stream_response(http, Reader(log), encoder.ChunkEncoder(log.id, body))


def _failed(fault: failures.Fault) -> Response:
    return json_response(fault.body, fault.status, fault.headers)


ROUTES = [Route("/v1/chat/completions", chat_completions, methods=["POST"])]
