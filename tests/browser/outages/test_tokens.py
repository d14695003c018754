"""/client.js: a token that the gateway refuses is asked for again."""

import pytest

from tests.browser.outages.support import mint, wait_until_expired, without_spares
from tests.support.provider import Held
from tests.support.wires import Answer


@pytest.mark.parametrize("action", ["resume", "stop"])
def test_a_token_that_expires_after_a_reload_is_replaced(script, page, gateway, provider, action):
    held = provider.script(Held(Answer("One two"), "One"))
    stream_id = script("return (await next(gateway.stream(request), 'start')).id")
    page.reload()
    brief = mint(gateway, "ada", seconds=2).json()["token"]
    script(
        """
        const tokens = [brief];
        window.stream = new Gateway({ token: () => tokens.pop() ?? token() }).attach(id);
        await next(stream, "delta");
        """,
        id=stream_id,
        brief=brief,
    )
    wait_until_expired(gateway, brief)

    if action == "stop":
        script("stream.stop()")
        assert provider.request().hung_up.wait(20)
    else:
        script("dispatchEvent(new Event('online')); await next(stream, 'reconnected')")
        held.resume()
        assert script("return (await stream.result).text") == "One two"


@without_spares
def test_a_token_that_is_refused_again_is_not_asked_for_a_third_time(script):
    error, asked = script("""
        let asked = 0;
        const stream = new Gateway({ token: () => `wrong-${++asked}` }).stream(request);
        return [await failure(stream), asked];
    """)

    assert (error["code"], asked) == ("unauthorized", 2)
