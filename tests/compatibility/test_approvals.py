"""Approvals as dff10b0 leaves them in Redis."""

import pytest
from redis import Redis

from tests.agents.support import ANSWERS, ToolServer, agent, results_of
from tests.compatibility.support import sample
from tests.support.servers import API_KEY, KEYS

STORED = sample("redis-approvals")
SHOP_KEY = "shop-key-0123456789"


@pytest.fixture
def tool(cleanup):
    return cleanup.enter_context(ToolServer())


def test_each_opens_for_its_owner_alone_and_runs_once(serve, provider, tool, redis, holding):
    with Redis.from_url(redis.url) as database:
        for key, value in STORED["values"].items():
            database.set(key, value, ex=600)
    toml = provider.section("anthropic") + tool.section("needs_approval = true") + agent()
    toml += f'[keys.shop]\nkey_env = "SHOP_KEY"\n[streams]\nstore = "{redis.url}"'
    rotated = {"GATEWAY_API_KEYS": f"a-new-key-0123456789,{API_KEY}", "SHOP_KEY": SHOP_KEY}
    key = serve(toml, **KEYS | rotated)
    shop = holding(key, SHOP_KEY)
    minted = (
        key.post("/v1/tokens", json={"agents": ["helper"], "subject": s}) for s in ("ann", "bob")
    )
    ann, bob = (holding(key, response.json()["token"]) for response in minted)
    provider.script(ANSWERS)

    def approve(client, name, **more):
        approvals = [{"callId": "call_1", "approved": True}]
        request = {"agent": "helper", "messages": STORED["histories"][name], "approvals": approvals}
        return [result["content"] for result in results_of(client.ending(**request, **more))]

    for name, owner, strangers, more in [
        ("key", key, [shop, ann], {}),
        ("key with user", key, [shop, bob], {"user": "ann"}),
        ("named key", shop, [key, ann], {}),
        ("token", ann, [bob, shop], {}),
        ("settled", key, [shop, ann], {}),
    ]:
        assert [approve(stranger, name) for stranger in strangers] == [[], []]
        assert approve(owner, name, **more) == approve(owner, name, **more) == ["mild in Oslo"]
    assert len(tool.requests) == 4
