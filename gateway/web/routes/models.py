"""`/v1/models`: the models and agents that a caller may ask for, as both vendors' SDKs read."""

from typing import Literal, NotRequired

from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route
from typing_extensions import TypedDict

from gateway.auth.callers import Caller
from gateway.auth.permissions import check_usable, is_agent
from gateway.config.schema import Config
from gateway.http.openapi_builders import JSON, ok, operation, parameters
from gateway.http.requests import caller_of, config_of, service_of
from gateway.http.responses import json_response
from gateway.model.errors import Code, refused
from gateway.service.service import Service


class ListedModel(TypedDict):
    """A model or an agent, with the fields that OpenAI's and Anthropic's SDKs require."""

    id: str
    object: Literal["model"]
    created: int
    owned_by: str
    type: Literal["model"]
    display_name: str
    created_at: str
    lifecycle: Literal["active"]
    agent: NotRequired[Literal[True]]


class ListedAgent(TypedDict):
    name: str
    description: str | None


class ListedProvider(TypedDict):
    name: str
    type: str


class ModelList(TypedDict):
    object: Literal["list"]
    data: list[ListedModel]
    has_more: Literal[False]
    first_id: str | None
    last_id: str | None
    agents: list[ListedAgent]
    providers: list[ListedProvider]


async def list_models(http: HttpRequest) -> Response:
    """List models, and agents among them, since a chat application offers only those."""
    caller, service = await caller_of(http), service_of(http)
    caller.check_current()
    config = service.config
    agents = {name: agent for name, agent in config.agents.items() if caller.may_run(name)}
    names = _model_names(caller, service) + [name for name in agents if is_agent(name, config)]
    providers = {} if caller.grant else config.providers
    return json_response(
        ModelList(
            object="list",
            data=[_listed(name, config) for name in names],
            has_more=False,
            first_id=names[0] if names else None,
            last_id=names[-1] if names else None,
            agents=[{"name": name, "description": a.description} for name, a in agents.items()],
            providers=[{"name": name, "type": p.type} for name, p in providers.items()],
        )
    )


async def get_model(http: HttpRequest) -> Response:
    """Describe any name that a request could use, listed or not."""
    caller, config, name = await caller_of(http), config_of(http), http.path_params["id"]
    caller.check_current()
    if "*" in name:
        raise refused(Code.NOT_FOUND, "model", "give one model's name, not a pattern")
    check_usable(name, caller, config, if_not_granted=Code.NOT_FOUND)
    return json_response(_listed(name, config))


def _model_names(caller: Caller, service: Service) -> list[str]:
    """List the caller's models. A grant may name one that no provider lists, or that is gone."""
    granted = caller.grant.models if caller.grant else caller.key.models or []
    named = [n for n in granted if "*" not in n and not service.config.why_no_model(n)]
    names = dict.fromkeys([*named, *service.listed_models()])
    return list(filter(caller.may_use, names))


def _listed(name: str, config: Config) -> ListedModel:
    provider, slash, _ = name.partition("/")
    listed = ListedModel(
        id=name,
        object="model",
        created=0,
        owned_by=provider if slash else "gateway",
        type="model",
        display_name=name,
        created_at="1970-01-01T00:00:00Z",
        lifecycle="active",
    )
    if is_agent(name, config):
        listed["agent"] = True
    return listed


ROUTES = [Route("/v1/models", list_models), Route("/v1/models/{id:path}", get_model)]

PATHS = {
    "/v1/models": {"get": operation("List models and agents", ok(JSON, of=ModelList))},
    "/v1/models/{id}": {
        "parameters": parameters("path", "id"),
        "get": operation("Get a model or an agent", ok(JSON, of=ListedModel)),
    },
}
