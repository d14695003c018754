"""The routes that describe the gateway, and the ones that do not exist."""

import jsonschema

from gateway.config.loading import load_config
from gateway.service.service import Service
from gateway.web.app import app_for
from tests.support.provider import Raw
from tests.support.wires import Answer, Call

USER = {"role": "user", "content": "Hi"}


def test_models_lists_aliases_and_declared_ids(serve, provider):
    declared = provider.section("ollama", "local", models=["a:1b"])
    gateway = serve(declared + '[models.smart]\ntargets = ["local/b"]')

    assert [model["id"] for model in gateway.get("/v1/models").json()["data"]] == [
        "smart",
        "local/a:1b",
    ]


def test_unknown_routes_and_methods_are_json_errors(gateway):
    wrong_method = gateway.put("/v1/stream")

    assert gateway.get("/v2/stream").json()["error"]["code"] == "not_found"
    assert (wrong_method.status_code, "POST" in wrong_method.json()["error"]["message"]) == (
        405,
        True,
    )


def test_the_openapi_document_describes_real_requests_and_events(gateway, provider):
    document = gateway.get("/openapi.json").json()
    operation = document["paths"]["/v1/stream"]["post"]
    provider.script(Answer("Hi.", "Hmm.", [Call("call_1", "f", '{"a":1}')]), Raw(status=500))
    request = {"model": "anthropic/m", "messages": [USER], "reasoning": True, "streamChunks": True}

    def validator(content):
        (media,) = content["content"].values()
        return jsonschema.Draft202012Validator(
            media["schema"] | {"components": document["components"]}
        )

    validator(operation["requestBody"]).validate(request)
    for event in gateway.events(**request) + gateway.events(**request):
        validator(operation["responses"]["200"]).validate(event)
    assert not validator(operation["responses"]["200"]).is_valid({"type": "delta"})


def test_the_openapi_document_has_every_v1_route(serve, write_config):
    app = app_for(Service(load_config(write_config(""), {})))
    routes = [route for route in app.routes if route.path.startswith("/v1/")]

    paths = serve().get("/openapi.json").json()["paths"]

    assert {(r.path_format, method) for r in routes for method in r.methods - {"HEAD"}} == {
        (path, key.upper())
        for path, item in paths.items()
        for key in item.keys() - {"parameters"}
        if path.startswith("/v1/")
    }
