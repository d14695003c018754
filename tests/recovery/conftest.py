import pytest

from tests.support.site import Site


@pytest.fixture(params=["sqlite", "redis"])
async def site(request, tmp_path):
    """Only the back ends on which a stream can outlive its process."""
    store = request.getfixturevalue("redis").url if request.param == "redis" else request.param
    site = Site(store, tmp_path / "data")
    async with site.resources:
        yield site
