"""Trouble that no client sees still leaves a metric, and a log line at a bounded rate."""

from tests.agents.support import ANSWERS, ASKS, ToolServer, agent, by_model
from tests.support.provider import Raw
from tests.support.servers import KEYS, eventually


def test_a_providers_refusal_behind_a_working_fallback(spawn, provider):
    alias = '[models.smart]\ntargets = ["p/a", "p/b"]'
    gateway = spawn(provider.section("anthropic", "p") + alias)
    provider.script(by_model(a=[Raw({}, 401)], b=[ANSWERS]))

    assert {gateway.ending(model="smart")["type"] for _ in range(3)} == {"done"}

    (line,) = gateway.log_lines("attempt failed")
    expected = {"provider": "p", "model": "a", "code": "provider_auth", "status": 401}
    assert line.items() >= expected.items()
    assert gateway.metric("gateway_attempt_failures_total", provider="p", code="provider_auth") == 3


def test_a_tool_that_fails(spawn, provider, cleanup):
    tool = cleanup.enter_context(ToolServer())
    tool.reply = lambda _: Raw(b"", 500)
    gateway = spawn(provider.section("anthropic") + tool.section() + agent())
    provider.script(ASKS, ANSWERS)

    assert gateway.ending(agent="helper")["finishReason"] == "stop"

    assert [(x["tool"], x["code"]) for x in gateway.log_lines("tool failed")] == [
        ("weather", "http_500")
    ]
    assert gateway.metric("gateway_tool_calls_total", tool="weather", outcome="http_500") == 1


def test_many_wrong_keys_and_a_lost_redis(spawn, redis):
    gateway = spawn(f'[streams]\nstore = "{redis.url}"', **KEYS)

    for _ in range(20):
        gateway.get("/v1/models", headers={"authorization": "Bearer wrong-key"})
    assert gateway.metric("gateway_store_unreachable") == 0
    redis.stop()

    eventually(lambda: gateway.metric("gateway_store_unreachable") == 1)
    assert gateway.metric("gateway_bad_credentials_total") == 20
    assert [line["route"] for line in gateway.log_lines("credential refused")] == ["/v1/models"]
    assert len(gateway.log_lines("redis unreachable")) == 1
    assert "wrong-key" not in gateway.log
