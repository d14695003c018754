"""The models and agents that a caller may ask for, in a form that both vendors' SDKs read."""

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route

from gateway.access.callers import Caller
from gateway.core.errors import Code, refused
from gateway.core.jsonio import JsonObject
from gateway.snapshot import Snapshot
from gateway.web.description import JSON, ok, operation, parameters
from gateway.web.inputs import caller_of, service_of
from gateway.web.responses import json_response


async def list_models(http: HttpRequest) -> Response:
    """Agents are in `data` too, since a chat application offers only what it finds there."""
    caller, snapshot = caller_of(http), service_of(http).snapshot
    caller.check_current()
    config = snapshot.config
    agents = [name for name in config.agents if caller.may_run(name)]
    data = [_model(name) for name in _model_names(caller, snapshot)]
    data += [_agent(name) for name in agents if name not in config.models]
    providers = {} if caller.grant else config.providers
    return json_response(
        {
            "object": "list",
            "data": data,
            "has_more": False,
            "first_id": data[0]["id"] if data else None,
            "last_id": data[-1]["id"] if data else None,
            "agents": [{"name": n, "description": config.agents[n].description} for n in agents],
            "providers": [{"name": name, "type": p.type} for name, p in providers.items()],
        }
    )


async def get_model(http: HttpRequest) -> Response:
    """Any name that a request could use, listed or not."""
    caller, config, name = caller_of(http), service_of(http).snapshot.config, http.path_params["id"]
    caller.check_current()
    is_agent = name in config.agents and name not in config.models
    if "*" in name or not (caller.may_run(name) if is_agent else caller.may_use(name)):
        raise refused(Code.NOT_FOUND, "model", "unknown, or not granted to this caller")
    if not is_agent and (reason := config.why_no_model(name)):
        raise refused(Code.NOT_FOUND, "model", reason)
    return json_response(_agent(name) if is_agent else _model(name))


def _model_names(caller: Caller, snapshot: Snapshot) -> list[str]:
    """A grant may name a model that no provider lists."""
    granted = caller.grant.models if caller.grant else caller.key.models or []
    named = [name for name in granted if "*" not in name]
    names = dict.fromkeys([*named, *snapshot.router.listed_models()])
    return list(filter(caller.may_use, names))


def _model(name: str) -> JsonObject:
    provider, slash, _ = name.partition("/")
    return {
        "id": name,
        "object": "model",
        "created": 0,
        "owned_by": provider if slash else "gateway",
        "type": "model",
        "display_name": name,
        "created_at": "1970-01-01T00:00:00Z",
        "lifecycle": "active",
    }


def _agent(name: str) -> JsonObject:
    return _model(name) | {"agent": True}


ROUTES = [Route("/v1/models", list_models), Route("/v1/models/{id:path}", get_model)]

PATHS = {
    "/v1/models": {"get": operation("List models and agents", ok(JSON))},
    "/v1/models/{id}": {
        "get": operation("Get a model or an agent", ok(JSON), parameters=parameters("path", "id")),
    },
}
