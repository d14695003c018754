import pytest

from tests.billing.cluster import cluster_on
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
def replicas(serve, sections):
    """`replicas(toml)` gives admins of two gateways that share their totals."""

    def start(toml=""):
        return [serve(sections + toml, **SECRETS) for _ in range(2)]

    return start


@pytest.fixture(params=["sqlite", "redis"])
async def cluster(request, tmp_path):
    url = request.getfixturevalue("redis").url if request.param == "redis" else None
    async with cluster_on(tmp_path / "usage.db", url) as cluster:
        yield cluster


@pytest.fixture
def anyio_backend():
    return "asyncio"
