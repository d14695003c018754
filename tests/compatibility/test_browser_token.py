"""A token that the release minted, which a page still holds after the upgrade."""

import pytest

from tests.compatibility.support import AGENT, sample
from tests.support.client import Client
from tests.support.servers import KEYS

MINTED = sample("browser-token")


@pytest.fixture
def gateway(serve, provider):
    return serve(provider.sections() + AGENT, **KEYS)


@pytest.fixture
def page(gateway, cleanup):
    return cleanup.enter_context(Client(gateway.url, MINTED["token"]))


def test_it_grants_what_it_lists_and_no_more(page, provider):
    assert page.ending(model="anthropic/m")["type"] == "done"
    assert provider.request().body["max_tokens"] == MINTED["grant"]["maxTokens"]
    assert page.ending(agent="helper")["finishReason"] == "stop"
    assert page.refusal(model="gemini/m")[:2] == (403, "forbidden")


@pytest.mark.parametrize(("subject", "status"), [("ann", 200), ("bob", 403)])
def test_its_streams_belong_to_its_subject(gateway, page, subject, status):
    stream_id = page.events(model="anthropic/m")[0]["id"]
    token = gateway.post("/v1/tokens", json=MINTED["grant"] | {"subject": subject}).json()["token"]

    with Client(gateway.url, token) as later_page:
        assert later_page.get(f"/v1/streams/{stream_id}").status_code == status
