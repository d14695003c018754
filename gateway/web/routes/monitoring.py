"""The routes behind the console: the list of streams, their timelines, suspensions and targets."""

import re
from typing import Literal, cast

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route
from typing_extensions import TypedDict

from gateway.auth.browser_tokens import check_subject
from gateway.auth.callers import Caller
from gateway.http.openapi_builders import JSON, ok, operation, parameters
from gateway.http.requests import caller_of, check_query, service_of
from gateway.http.responses import json_response
from gateway.model.errors import Code, invalid, refused
from gateway.service.suspensions import Suspension
from gateway.streams.listing import StreamQuery
from gateway.telemetry.activity import StreamSummary
from gateway.util.jsonio import JsonObject

_FILTERS = ("state", "key", "subject", "model", "limit", "after")
_MAX_LIMIT = 1000


class StreamList(TypedDict):
    data: list[StreamSummary]
    next: str | None


class Timeline(StreamSummary):
    timeline: list[JsonObject]


class SuspensionList(TypedDict):
    data: list[Suspension]


class ListedTarget(TypedDict):
    """How one target of an alias is doing, as the process that answers has seen it."""

    alias: str | None
    target: str
    skippedBecause: Literal["failures", "retry_after"] | None
    skippedForSeconds: float
    failures: int
    lastFailure: str | None
    firstTokenSeconds: float | None


class TargetList(TypedDict):
    data: list[ListedTarget]


async def list_streams(http: HttpRequest) -> Response:
    caller = await caller_of(http)
    caller.check_is_key()
    query = _within_own(_stream_query(http), caller)
    summaries, cursor = await service_of(http).list_streams(query)
    return json_response({"data": summaries, "next": cursor})


async def timeline(http: HttpRequest) -> Response:
    caller = await caller_of(http)
    caller.check_is_key()
    return json_response(await service_of(http).timeline(caller, http.path_params["id"]))


async def list_suspensions(http: HttpRequest) -> Response:
    (await caller_of(http)).check_is_admin()
    return json_response(SuspensionList(data=await service_of(http).suspensions()))


async def suspend_or_lift(http: HttpRequest) -> Response:
    (caller := await caller_of(http)).check_is_admin()
    check_query(http, ["subject"])  # or a misspelt `subject` would suspend the whole key
    try:
        subject = check_subject(http.query_params["subject"]) if http.query_params else None
    except ValueError as error:
        raise invalid("subject", str(error)) from None
    service = service_of(http)
    change = service.suspend if http.method == "PUT" else service.lift_suspension
    await change(caller, http.path_params["key"], subject)
    return Response(status_code=204)


async def list_targets(http: HttpRequest) -> Response:
    (await caller_of(http)).check_may_monitor()
    targets = [
        ListedTarget(
            alias=health.alias,
            target=health.target,
            skippedBecause=health.skipped_because,
            skippedForSeconds=health.skipped_for_seconds,
            failures=health.failures,
            lastFailure=health.last_failure,
            firstTokenSeconds=health.first_token_seconds,
        )
        for health in service_of(http).target_health()
    ]
    return json_response(TargetList(data=targets))


def _stream_query(http: HttpRequest) -> StreamQuery:
    check_query(http, [*_FILTERS, "user"])
    given = {name: text for name, text in http.query_params.items() if text}
    if given.get("state") not in (None, "running", "ended"):
        raise invalid("state", "should be running or ended")
    limit = given.get("limit", "100")
    if not (re.fullmatch(r"[0-9]{1,4}", limit) and 1 <= int(limit) <= _MAX_LIMIT):
        raise invalid("limit", f"should be a whole number from 1 to {_MAX_LIMIT}")
    return StreamQuery(
        state=cast(Literal["running", "ended"] | None, given.get("state")),
        key=given.get("key"),
        subject=given.get("subject"),
        model=given.get("model"),
        after=given.get("after"),
        limit=int(limit),
    )


def _within_own(query: StreamQuery, caller: Caller) -> StreamQuery:
    """Narrow a query to the streams that the caller may see, and refuse one for any others."""
    if caller.is_admin:
        return query
    if query.key not in (None, caller.key_name):
        raise refused(Code.FORBIDDEN, "key", "only an admin key can list another key's streams")
    if caller.subject and query.subject not in (None, caller.subject):
        raise refused(Code.FORBIDDEN, "subject", "the request already names another user")
    return query._replace(key=caller.key_name, subject=caller.subject or query.subject)


ROUTES = [
    Route("/v1/streams", list_streams),
    Route("/v1/streams/{id}/timeline", timeline),
    Route("/v1/suspensions", list_suspensions),
    Route("/v1/suspensions/{key}", suspend_or_lift, methods=["PUT", "DELETE"]),
    Route("/v1/targets", list_targets),
]

_CHANGED = {"204": {"description": "Done, on every replica"}}

PATHS = {
    "/v1/streams": {
        "get": operation(
            "List running and recent streams, newest first",
            ok(JSON, of=StreamList),
            parameters=parameters("query", *_FILTERS),
        ),
    },
    "/v1/streams/{id}/timeline": {
        "parameters": parameters("path", "id"),
        "get": operation("List what has happened to a stream", ok(JSON, of=Timeline)),
    },
    "/v1/suspensions": {
        "get": operation("List the suspended keys and users", ok(JSON, of=SuspensionList)),
    },
    "/v1/suspensions/{key}": {
        "parameters": parameters("path", "key") + parameters("query", "subject"),
        "put": operation("Stop a key's or a user's streams, and refuse new ones", _CHANGED),
        "delete": operation("Lift a suspension", _CHANGED),
    },
    "/v1/targets": {
        "get": operation("Say how each alias's targets are doing", ok(JSON, of=TargetList)),
    },
}
