"""Pages on another origin than the gateway's."""

import pytest

from tests.browser.proxy import Cut, Reply
from tests.support.provider import Held
from tests.support.servers import KEYS
from tests.support.wires import Answer

ASK = """async ({ source, ...options }) => {
    const { Gateway } = await import(source);
    const stream = new Gateway(options).stream({ model: "fake/m", prompt: "Hi" });
    return stream.result.then(({ text }) => text, ({ code }) => code);
}"""
LISTEN = """(url) => new Promise((resolve) => {
    const source = new EventSource(url);
    source.addEventListener("done", ({ data }) => resolve(JSON.parse(data).message.content));
    source.onerror = () => source.readyState === EventSource.CLOSED && resolve("closed");
})"""


@pytest.fixture
def site(proxy_to):
    return proxy_to()


@pytest.fixture
def gateway(serve, provider, site):
    cors = f'[server]\ncors_origins = ["{site.url}"]\n'
    return serve(cors + provider.section("anthropic", "fake"), **KEYS)


def mint(gateway):
    grant = {"ttlSeconds": 60, "models": ["fake/m"]}
    return gateway.post("/v1/tokens", json=grant).json()["token"]


def test_the_client_works_with_a_token_and_fails_without(page, site, gateway, proxy, provider):
    page.goto(f"{site.url}/blank")
    source = f"{proxy.url}/client.js"

    assert page.evaluate(ASK, {"source": source}) == "unauthorized"
    assert provider.requests == []

    proxy.inject([Cut(200, "ends")] * 2)
    assert page.evaluate(ASK, {"source": source, "token": mint(gateway)}) == "Hello there."
    assert set(proxy.methods) == {"POST", "GET"}  # None is a preflight.
    assert len(provider.requests) == 1


def test_an_event_source_works_with_a_token_and_fails_without(page, site, proxy, gateway, provider):
    page.goto(f"{site.url}/blank")
    url = f"{proxy.url}/v1/stream?model=fake/m&prompt=Hi"

    assert page.evaluate(LISTEN, url) == "closed"
    assert provider.requests == []

    proxy.inject([Cut(200, then="ends")])
    assert page.evaluate(LISTEN, f"{url}&token={mint(gateway)}") == "Hello there."
    assert len(provider.requests) == 1


def test_a_capability_url_is_enough_to_read_and_stop(page, site, gateway, provider):
    provider.script(Held(Answer("One two"), "One"))
    url = gateway.post("/v1/streams", json={"model": "fake/m", "prompt": "Hi"}).json()["url"]
    page.goto(f"{site.url}/blank")

    result = page.evaluate(
        """async ([source, url]) => {
            const stream = new (await import(source)).Gateway().attach(url);
            return stream.on({ delta: () => stream.stop() }).result;
        }""",
        [f"{gateway.url}/client.js", url],
    )

    assert (result["finishReason"], result["text"]) == ("cancelled", "One")


def test_an_unlisted_origin_fails_even_with_a_token(page, proxy_to, gateway, provider):
    stranger = proxy_to()
    stranger.pages["/client.js"] = Reply(200, gateway.get("/client.js").text, "text/javascript")
    page.goto(f"{stranger.url}/blank")
    options = {"url": gateway.url, "token": mint(gateway), "maxReconnects": 0}

    code = page.evaluate(ASK, {"source": "/client.js", **options})

    assert code == "connection"
    assert provider.requests == []


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"], ids=["same site", "cross site"])
def test_a_foreign_page_cannot_spend_a_keyless_gateway(page, site, serve, proxy_to, provider, host):
    keyless = proxy_to(serve(provider.section("anthropic", "fake")))
    page.goto(f"{site.url}/blank".replace("127.0.0.1", host))

    page.evaluate(
        """(url) => {
            const get = `${url}?model=fake/m&prompt=Hi`;
            const body = JSON.stringify({ model: "fake/m", prompt: "Hi" });
            const load = (tag) => new Promise((settle) => document.body.append(Object.assign(
                document.createElement(tag),
                { referrerPolicy: "no-referrer", src: get, onload: settle, onerror: settle },
            )));
            return Promise.allSettled([
                fetch(url, { method: "POST", mode: "no-cors", body }),
                fetch(get, { mode: "no-cors", referrerPolicy: "no-referrer" }),
                new Promise((settle) => (new EventSource(get).onerror = settle)),
                ...["img", "script", "iframe"].map(load),
            ]).then(() => null);
        }""",
        f"{keyless.url}/v1/stream",
    )

    assert len(keyless.methods) == 6
    assert provider.requests == []
