import pytest

from tests.billing.support import PRICES, SECRETS, TEAMS


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    """The section that says where totals are kept."""
    if request.param == "sqlite":
        return f'[usage]\npath = "{tmp_path}/usage.db"\n'
    return f'[streams]\nstore = "{request.getfixturevalue("redis").url}"\n'


@pytest.fixture
def sections(store, provider):
    """More lines after these belong to the red key."""
    return provider.sections() + store + PRICES + TEAMS


@pytest.fixture
def replicas(serve, sections, store):
    """`replicas(toml)` gives admins of two gateways on Redis, or of the one on SQLite, twice."""

    def start(toml=""):
        first = serve(sections + toml, **SECRETS)
        return [first, serve(sections + toml, **SECRETS) if "redis:" in store else first]

    return start
