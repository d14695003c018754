"""The helpers with which a module describes its routes for the OpenAPI document."""

from dataclasses import dataclass
from typing import Any

from typing_extensions import TypedDict

from gateway.model.events import Failure
from gateway.util.jsonio import JsonObject

JSON = "application/json"
NOTHING_LEFT = {"204": {"description": "Nothing is left"}}
STOPPED = {"204": {"description": "Stopped"}}


class Refusal(TypedDict):
    error: Failure


@dataclass(frozen=True)
class SchemaOf:
    """Stands for a type's JSON Schema, which is slow to make, until the document is asked for."""

    type: Any


def operation(
    summary: str, responses: JsonObject, body: Any = None, refusal: Any = Refusal, **more: object
) -> JsonObject:
    refused = {"default": {"description": "Refused", "content": _content(refusal, JSON)}}
    if body:
        more["requestBody"] = {"required": True, "content": _content(body, JSON)}
    return {"summary": summary, "responses": responses | refused, **more}


def ok(*media_types: str, of: Any = None, status: str = "200") -> JsonObject:
    return {status: {"description": "OK", "content": _content(of, *media_types)}}


def parameters(place: str, *names: str) -> list[JsonObject]:
    required, text = place == "path", {"type": "string"}
    return [{"name": name, "in": place, "required": required, "schema": text} for name in names]


def _content(of: Any, *media_types: str) -> JsonObject:
    return {media_type: {"schema": SchemaOf(of) if of else {}} for media_type in media_types}
