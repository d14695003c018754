"""The OpenAPI document. Its schemas are derived from the types that the gateway runs on."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from gateway.core.jsonio import JsonObject
from gateway.web import model_routes, service_routes, stream_routes, usage_routes
from gateway.web.description import SchemaOf
from gateway.web.formats.registry import FORMATS
from gateway.web.inputs import prefix_of
from gateway.web.responses import json_response


async def openapi(http: HttpRequest) -> Response:
    prefix = prefix_of(http)
    return json_response(_document() | ({"servers": [{"url": prefix}]} if prefix else {}))


@cache
def _document() -> JsonObject:
    paths: JsonObject = dict(stream_routes.PATHS)
    for client_format in FORMATS:
        paths |= client_format.paths
    paths |= model_routes.PATHS | service_routes.PATHS | usage_routes.PATHS
    wanted: dict[SchemaOf, None] = {}
    _with_schemas(paths, wanted.setdefault)
    schemas, definitions = TypeAdapter.json_schemas(
        [(schema, "validation", TypeAdapter(schema.type)) for schema in wanted],
        ref_template="#/components/schemas/{model}",
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "llm-stream-gateway", "version": version("llm-stream-gateway")},
        "security": [{"bearer": []}, {"token": []}],
        "paths": _with_schemas(paths, lambda schema: schemas[schema, "validation"]),
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "token": {"type": "apiKey", "in": "query", "name": "token"},
            },
        },
    }


def _with_schemas(node: Any, look_up: Callable[[SchemaOf], object]) -> Any:
    if isinstance(node, dict):
        return {key: _with_schemas(value, look_up) for key, value in node.items()}
    return look_up(node) if isinstance(node, SchemaOf) else node


ROUTES = [Route("/openapi.json", openapi)]
