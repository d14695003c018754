"""`/v1/models`, as both vendors' SDKs and each kind of caller see it."""

import anthropic
import openai
import pytest

from tests.support.client import Client
from tests.support.servers import API_KEY, KEYS

CONFIG = """
[models.smart]
targets = ["local/b"]
[agents.helper]
model = "smart"
description = "Helps."
[agents.smart]
model = "smart"
[keys.support]
key_env = "SUPPORT_KEY"
models = ["local/*", "local/unlisted"]
agents = ["helper"]
"""
SUPPORT_KEY = "support-key-0123456789"


@pytest.fixture
def keyed(serve, provider):
    local = provider.section("ollama", "local", models=["org/a:1b"])
    return serve(local + CONFIG, SUPPORT_KEY=SUPPORT_KEY, **KEYS)


@pytest.fixture(params=["openai", "anthropic"])
def sdk(request, cleanup, keyed):
    vendor, connect, path = {
        "openai": (openai, openai.OpenAI, "/v1"),
        "anthropic": (anthropic, anthropic.Anthropic, ""),
    }[request.param]
    http = vendor.DefaultHttpxClient(trust_env=False, verify=False)
    client = connect(base_url=keyed.url + path, api_key=API_KEY, http_client=http)
    return cleanup.enter_context(client)


def ids_for(gateway, credential):
    with Client(gateway.url, credential) as caller:
        return [model["id"] for model in caller.get("/v1/models").json()["data"]]


def test_an_sdk_lists_models_and_agents_once_each(sdk):
    models = list(sdk.models.list())

    assert [model.id for model in models] == ["smart", "local/org/a:1b", "helper"]
    for model in models:
        type(model).model_validate(model.to_dict())  # it has each field that the SDK requires


@pytest.mark.parametrize("name", ["smart", "local/org/a:1b", "local/unlisted", "helper"])
def test_an_sdk_retrieves_any_name_that_a_request_could_use(sdk, name):
    assert sdk.models.retrieve(name).id == name


@pytest.mark.parametrize("name", ["smarter", "remote/a", "*", "*/a"])
def test_an_unknown_name(sdk, name):
    with pytest.raises((openai.NotFoundError, anthropic.NotFoundError)):
        sdk.models.retrieve(name)


def test_agents_and_providers_stand_beside_the_list(keyed):
    listed = keyed.get("/v1/models").json()

    assert [model["id"] for model in listed["data"] if model.get("agent")] == ["helper"]
    assert listed["agents"][0] == {"name": "helper", "description": "Helps."}
    assert listed["providers"] == [{"name": "local", "type": "ollama"}]


def test_a_key_sees_what_it_may_use(keyed):
    assert ids_for(keyed, SUPPORT_KEY) == ["local/unlisted", "local/org/a:1b", "helper"]
    with Client(keyed.url, SUPPORT_KEY) as support:
        assert support.get("/v1/models/smart").status_code == 404


def test_a_token_sees_what_it_grants(keyed):
    token = keyed.post("/v1/tokens", json={"models": ["local/org/*"]}).json()["token"]

    assert ids_for(keyed, token) == ["local/org/a:1b"]
    with Client(keyed.url, token) as page:
        listed = page.get("/v1/models").json()
        assert (listed["agents"], listed["providers"]) == ([], [])
        assert page.get("/v1/models/helper").status_code == 404


def test_a_token_is_not_offered_an_alias_that_has_been_removed(keyed, serve, provider):
    token = keyed.post("/v1/tokens", json={"models": ["smart", "local/b"]}).json()["token"]

    assert ids_for(serve(provider.section("ollama", "local"), **KEYS), token) == ["local/b"]
