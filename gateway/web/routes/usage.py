"""The routes that say who has spent what, and what is left of each budget."""

import asyncio
import base64
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import NotRequired

from starlette.requests import Request as HttpRequest
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from typing_extensions import TypedDict

from gateway.billing.billing import BudgetStatus
from gateway.billing.report import Query, UsageLine, as_csv, names_in, query_of
from gateway.http.openapi_builders import JSON, ok, operation, parameters
from gateway.http.requests import caller_of, service_of
from gateway.http.responses import json_response
from gateway.model.errors import invalid
from gateway.model.validation import unknown
from gateway.util import jsonio

_PARAMETERS = ("from", "to", "groupBy", "limit", "after", "format")
_FORMATS = ("json", "csv")
_MOST_LINES = 10_000
_CSV_HEADERS = {
    "cache-control": "no-store",
    "content-disposition": 'attachment; filename="usage.csv"',
}


class UsageReport(TypedDict):
    """One page of the report. If there is another, send `next` as `after` to get it."""

    data: list[UsageLine]
    next: NotRequired[str]


class BudgetList(TypedDict):
    """The budgets that the caller may see."""

    data: list[BudgetStatus]


async def budget(http: HttpRequest) -> Response:
    caller = await caller_of(http)
    caller.check_current()
    _check_parameters(http, ("user", "token"))
    return json_response(BudgetList(data=await service_of(http).billing.budgets(caller)))


async def usage(http: HttpRequest) -> Response:
    caller, given, billing = await caller_of(http), http.query_params, service_of(http).billing
    caller.check_is_key()
    _check_parameters(http, _PARAMETERS)
    if (form := given.get("format", "json")) not in _FORMATS:
        raise invalid("format", unknown("format", form, _FORMATS))
    group_by = ",".join(given.getlist("groupBy"))
    query = query_of(given.get("from"), given.get("to"), group_by, billing.today)
    if cursor := given.get("after"):
        query = query._replace(after=_names_in_cursor(cursor, query))
    if form == "csv" and "limit" in given:
        raise invalid("limit", "is for JSON; a CSV holds the whole report")
    limit = _limit(given.get("limit"))

    lines = await billing.usage(caller, query)
    answer = asyncio.create_task(
        _csv(lines, query) if form == "csv" else _page(lines, query, limit)
    )
    leaving = asyncio.create_task(_until_client_leaves(http))
    try:
        await asyncio.wait([answer, leaving], return_when=asyncio.FIRST_COMPLETED)
        return answer.result() if answer.done() else Response(status_code=499)
    finally:
        answer.cancel()
        leaving.cancel()


def _check_parameters(http: HttpRequest, known: Sequence[str]) -> None:
    for name in http.query_params:
        if name not in known:
            raise invalid((), unknown("query parameter", name, known))


async def _page(lines: AsyncIterator[UsageLine], query: Query, limit: int) -> Response:
    page = UsageReport(data=[])
    async for line in lines:
        if len(page["data"]) == limit:
            last = jsonio.dumps(names_in(page["data"][-1], query.groups))
            page["next"] = base64.urlsafe_b64encode(last).decode().rstrip("=")
            break
        page["data"].append(line)
    return json_response(page)


async def _csv(lines: AsyncIterator[UsageLine], query: Query) -> Response:
    pieces = as_csv(lines, query.groups)
    first = await anext(pieces)  # while a failure of the store can still be a status

    async def body() -> AsyncIterator[str]:
        yield first
        async for piece in pieces:
            yield piece

    return StreamingResponse(body(), headers=_CSV_HEADERS, media_type="text/csv")


async def _until_client_leaves(http: HttpRequest) -> None:
    while (await http.receive())["type"] != "http.disconnect":
        pass


def _limit(text: str | None) -> int:
    with suppress(ValueError):
        if 1 <= (limit := int(text or _MOST_LINES)) <= _MOST_LINES:
            return limit
    raise invalid("limit", f"should be a whole number from 1 to {_MOST_LINES}")


def _names_in_cursor(cursor: str, query: Query) -> tuple[str, ...]:
    with suppress(ValueError):
        names = jsonio.loads(base64.urlsafe_b64decode(cursor + "=="))
        if isinstance(names, list) and list(map(type, names)) == [str] * len(query.groups):
            return tuple(names)
    raise invalid("after", "should be the `next` of the page before, with the same `groupBy`")


ROUTES = [Route("/v1/usage", usage), Route("/v1/budget", budget)]

PATHS = {
    "/v1/usage": {
        "parameters": parameters("query", *_PARAMETERS),
        "get": operation(
            "Report usage and cost by key, subject, model and day", ok(JSON, of=UsageReport)
        ),
    },
    "/v1/budget": {
        "parameters": parameters("query", "user"),
        "get": operation("Show what is spent and left of each budget", ok(JSON, of=BudgetList)),
    },
}
