"""What a key passes through to a provider cannot undo its list of models, or its budget."""

import pytest

from tests.auth.support import ASK
from tests.support.servers import KEYS

TEAMS = """
[prices."*"]
input = 1
output = 1
[keys.listed]
key_env = "LISTED"
models = ["anthropic/m"]
[keys.budgeted]
key_env = "BUDGETED"
budget = { usd = 5, period = "day" }
"""


@pytest.fixture
def statuses(serve, provider, holding, tmp_path):
    """Of a request from the key with a list, the one with a budget, and one with neither."""
    toml = f'usage.path = "{tmp_path}/usage.db"\n{provider.sections()}{TEAMS}'
    admin = serve(toml, **KEYS, LISTED="listed", BUDGETED="budgeted")
    clients = holding(admin, "listed"), holding(admin, "budgeted"), admin
    return lambda path, body: [client.post(path, json=body).status_code for client in clients]


def test_provider_options(statuses):
    for body, expected in [
        ({"model": "other"}, [403, 403, 200]),
        ({"models": ["other"]}, [403, 403, 200]),
        ({"max_tokens": 64_000}, [200, 403, 200]),
        ({"generation_config": {"maxOutputTokens": 64_000}}, [200, 403, 200]),
        ({"top_k": 5, "metadata": {"model": "ours", "n": 2}}, [200, 200, 200]),
    ]:
        options = {"providerOptions": {"anthropic": {"body": body}}}
        assert statuses("/v1/complete", ASK | options) == expected, body


def test_anthropics_own_fields(statuses):
    ask = {
        "model": "anthropic/m",
        "max_tokens": 50,
        "messages": [{"role": "user", "content": "Hi"}],
    }
    advisor = {"type": "advisor_20260301", "name": "advisor", "model": "other"}
    own_tool = {"name": "car", "input_schema": {"type": "object", "properties": {"model": {}}}}

    for fields, expected in [
        ({"fallbacks": [{"model": "other"}]}, [403, 403, 200]),
        ({"tools": [advisor]}, [403, 403, 200]),
        ({"tools": [own_tool], "service_tier": "auto"}, [200, 200, 200]),
    ]:
        assert statuses("/v1/messages", ask | fields) == expected, fields
