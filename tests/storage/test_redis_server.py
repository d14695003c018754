"""What the gateway needs of a Redis server."""

import pytest
from redis import Redis

from gateway.model.errors import ConfigError
from gateway.storage.redis.connection import check_server
from tests.support.servers import RedisServer, eventually
from tests.support.site import Site

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("has_slots", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_one_in_cluster_mode_is_refused_by_name(tmp_path, cleanup, has_slots):
    server = RedisServer(tmp_path, "--cluster-enabled", "yes")
    server.start()
    cleanup.callback(server.stop)
    if has_slots:
        admin = cleanup.enter_context(Redis.from_url(server.url))
        admin.execute_command("CLUSTER", "ADDSLOTS", *range(16384))
        eventually(lambda: admin.cluster("INFO")["cluster_state"] == "ok")
    site = Site(server.url, tmp_path)

    with pytest.raises(ConfigError, match="cluster mode"):
        async with site.resources:
            await site.start()
    with pytest.raises(ConfigError, match="cluster mode"):
        await check_server(server.url)
