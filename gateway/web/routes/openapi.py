"""The OpenAPI document. Its schemas are derived from the types that the gateway runs on."""

import re
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import TaggedUnionSchema, WithDefaultSchema
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from gateway.formats.registry import FORMATS
from gateway.http.openapi_builders import SchemaOf
from gateway.http.requests import prefix_of
from gateway.http.responses import json_response
from gateway.util.jsonio import JsonObject, deep_merge
from gateway.web.routes import credentials, health, models, monitoring, usage

_PACKAGES = re.compile(r"gateway\.(?:\w+\.)*?(\w+)\.(?:schema\.)?(?=\w+$)")


class _Schemas(GenerateJsonSchema):
    def default_schema(self, schema: WithDefaultSchema) -> JsonSchemaValue:
        """Leave out a default of null, which is invalid for a switch such as `cache`."""
        made = super().default_schema(schema)
        return {key: value for key, value in made.items() if (key, value) != ("default", None)}

    def tagged_union_schema(self, schema: TaggedUnionSchema) -> JsonSchemaValue:
        """Use `anyOf` where a union has a member for all other types, which fits any value."""
        made = super().tagged_union_schema(schema)
        return made if "discriminator" in made else {"anyOf": made["oneOf"]}

    def normalize_name(self, name: str) -> str:
        """Tell two types of one name apart by their module, and not by its whole path."""
        return super().normalize_name(_PACKAGES.sub(r"\1.", name))


async def openapi(http: HttpRequest) -> Response:
    prefix = prefix_of(http)
    return json_response(_document() | ({"servers": [{"url": prefix}]} if prefix else {}))


@cache
def _document() -> JsonObject:
    paths: JsonObject = {}
    for client_format in FORMATS:
        paths |= client_format.paths
    for module in models, monitoring, credentials, health, usage:
        paths = deep_merge(paths, module.PATHS)
    wanted: dict[SchemaOf, None] = {}
    _with_schemas(paths, wanted.setdefault)
    schemas, definitions = TypeAdapter.json_schemas(
        [(schema, "validation", TypeAdapter(schema.type)) for schema in wanted],
        ref_template="#/components/schemas/{model}",
        schema_generator=_Schemas,
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "llm-stream-gateway", "version": version("llm-stream-gateway")},
        "security": [{"bearer": []}, {"x-api-key": []}, {"token": []}],
        "paths": _with_schemas(paths, lambda schema: schemas[schema, "validation"]),
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "x-api-key": {"type": "apiKey", "in": "header", "name": "x-api-key"},
                "token": {"type": "apiKey", "in": "query", "name": "token"},
            },
        },
    }


def _with_schemas(node: Any, look_up: Callable[[SchemaOf], object]) -> Any:
    if isinstance(node, dict):
        return {key: _with_schemas(value, look_up) for key, value in node.items()}
    return look_up(node) if isinstance(node, SchemaOf) else node


ROUTES = [Route("/openapi.json", openapi)]
