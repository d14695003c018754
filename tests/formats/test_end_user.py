"""OpenAI's `user` is the end user whom a key's limits count."""

import pytest

from tests.formats.support import QUESTION
from tests.support.client import Client
from tests.support.servers import KEYS

ROUTES = {"/v1/chat/completions": {"messages": [QUESTION]}, "/v1/responses": {"input": "Hi"}}
APP_KEY = "app-key-0123456789abcdef0123456789"
RATES = """
[limits]
requests_per_minute = 1
[keys.app]
key_env = "APP_KEY"
requests_per_minute = 100
"""
both_routes = pytest.mark.parametrize("route", ROUTES)


def status_for(gateway, route, user, field="user"):
    body = {"model": "anthropic/m", field: user, **ROUTES[route]}
    return gateway.post(route, json=body).status_code


@both_routes
@pytest.mark.parametrize("field", ["user", "safety_identifier"])
def test_each_user_of_a_key_has_a_rate_of_their_own(serve, provider, cleanup, route, field):
    gateway = serve(provider.sections() + RATES, APP_KEY=APP_KEY)
    app = cleanup.enter_context(Client(gateway.url, APP_KEY))

    statuses = [status_for(app, route, user, field) for user in ("ann", "bo", "ann")]

    assert statuses == [200, 200, 429]


@both_routes
def test_one_that_cannot_be_a_subject_is_ignored(serve, provider, cleanup, route):
    gateway = serve(provider.sections(), **KEYS)
    token = gateway.post("/v1/tokens", json={"models": ["anthropic/m"]}).json()["token"]

    assert status_for(gateway, route, "two\nlines") == 200
    assert status_for(cleanup.enter_context(Client(gateway.url, token)), route, "ann") == 200
