"""Two teams, and a model whose usual answer costs a cent."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.client import Client
from tests.support.servers import KEYS
from tests.support.wires import Answer

SECRETS = KEYS | {"RED": "red-key", "BLUE": "blue-key"}
PRICES = '[prices."*/m"]\ninput = 0\noutput = 100\n'
TEAMS = '[keys.blue]\nkey_env = "BLUE"\n[keys.red]\nkey_env = "RED"\n'
TEN_CENTS = 'budget = { usd = 0.10, period = "month" }\n'
ASK = {"model": "anthropic/m", "prompt": "Hi"}
ONLY_SQLITE = pytest.mark.parametrize("store", ["sqlite"], indirect=True)
ONLY_REDIS = pytest.mark.parametrize("store", ["redis"], indirect=True)


def costing(cents):
    return Answer("One two three four five six.", output_tokens=100 * cents)


def status(client, **request):
    return client.post("/v1/complete", json=ASK | request).status_code


def at_once(gateways, count, **request):
    """The statuses of `count` requests with the red key, spread over the gateways."""

    def ask(number):
        with Client(gateways[number % len(gateways)].url, "red-key") as red:
            return status(red, **request)

    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(ask, range(count)))


def usage(client, **query):
    return client.get("/v1/usage", params=query).raise_for_status().json()["data"]


def budgets(client, **query):
    return client.get("/v1/budget", params=query).raise_for_status().json()["data"]
