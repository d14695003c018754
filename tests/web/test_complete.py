"""`/v1/complete`: a whole answer as one object."""

import json
from contextlib import closing
from http.client import HTTPConnection

from tests.support.provider import Held, Raw
from tests.support.wires import Answer

ASK = {"model": "anthropic/m", "prompt": "Hi"}


def test_complete_gives_the_fields_of_done(gateway):
    done = gateway.ending(**ASK)

    assert {"type": "done"} | gateway.post("/v1/complete", json=ASK).json() == done


def test_complete_gives_failures_as_statuses(gateway, provider):
    busy = Raw(status=429, headers={"retry-after": "9"})
    provider.script(busy, Raw(status=401), Held(Answer("One two"), "One").cut())

    responses = [gateway.post("/v1/complete", json=ASK) for _ in range(3)]

    assert [(r.status_code, r.json()["error"]["code"]) for r in responses] == [
        (429, "rate_limited"),
        (502, "provider_auth"),
        (502, "incomplete"),
    ]
    assert responses[0].headers["retry-after"] == "9"


def test_leaving_complete_cancels_the_provider(gateway, provider):
    provider.script(Held(Answer("One two"), "One"))

    with closing(HTTPConnection("127.0.0.1", gateway.base_url.port)) as connection:
        connection.request("POST", "/v1/complete", json.dumps(ASK))
        request = provider.request()

    assert request.hung_up.wait(10)
