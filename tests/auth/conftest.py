import pytest

from tests.auth.support import CORS
from tests.support.servers import KEYS


@pytest.fixture
def keyed(serve, provider):
    return serve(provider.sections() + CORS, **KEYS)


@pytest.fixture
def page(holding):
    """`page(gateway, **grant)` is a client with a new token."""

    def mint(gateway, **grant):
        minted = gateway.post("/v1/tokens", json={"models": ["anthropic/m"]} | grant)
        return holding(gateway, minted.json()["token"])

    return mint
