"""/client.js: a token that the gateway refuses is asked for again."""

import pytest

from tests.support.provider import Held
from tests.support.servers import KEYS, eventually
from tests.support.wires import Answer


def mint(gateway, seconds):
    grant = {"ttlSeconds": seconds, "models": ["fake/m"], "subject": "ada"}
    return gateway.post("/v1/tokens", json=grant).json()["token"]


@pytest.fixture
def gateway(serve, provider):
    return serve(provider.section("anthropic", "fake"), **KEYS)


@pytest.mark.parametrize("action", ["resume", "stop"])
def test_a_token_that_expires_after_a_reload_is_replaced(script, gateway, provider, action):
    held = provider.script(Held(Answer("One two"), "One"))
    first, brief, fresh = (mint(gateway, seconds) for seconds in (60, 2, 60))
    script(
        """
        const before = new Gateway({ token: first }).stream(request);
        const { id } = await next(before, "start");
        window.stream = new Gateway({ token: () => tokens.shift() }).attach(id);
        await next(stream, "delta");
        """,
        first=first,
        tokens=[brief, fresh],
    )
    bearer = {"authorization": f"Bearer {brief}"}
    eventually(lambda: gateway.get("/v1/models", headers=bearer).status_code == 401)

    if action == "stop":
        script("stream.stop()")
        assert provider.request().hung_up.wait(20)
    else:
        script("dispatchEvent(new Event('online')); await next(stream, 'reconnected')")
        held.resume()
        assert script("return (await stream.result).text") == "One two"


def test_a_token_that_is_refused_again_is_not_asked_for_a_third_time(script):
    error, asked = script("""
        let asked = 0;
        const stream = new Gateway({ token: () => `wrong-${++asked}` }).stream(request);
        return [await failure(stream), asked];
    """)

    assert (error["code"], asked) == ("unauthorized", 2)
