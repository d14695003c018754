"""The gateway mounted in another application, under a prefix and behind its middleware."""

import pytest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.routing import Mount

from gateway import create_app
from tests.support.client import Client, text_of
from tests.support.hosting import hosted
from tests.support.provider import PROVIDER_KEY, Held
from tests.support.wires import Answer


@pytest.fixture
def host(cleanup, monkeypatch):
    """`host(app)` serves it, and gives a client of its `/llm`."""
    monkeypatch.setattr("os.environ", {"PROVIDER_KEY": PROVIDER_KEY})
    return lambda app: cleanup.enter_context(Client(f"{cleanup.enter_context(hosted(app))}/llm"))


async def stamp(request, call_next):
    response = await call_next(request)
    response.headers["x-host"] = "seen"
    return response


@pytest.fixture
def mounted(host, provider, write_config):
    llm = create_app(write_config(provider.section("anthropic", "p")))
    app = Starlette(
        routes=[Mount("/llm", llm)],
        middleware=[Middleware(BaseHTTPMiddleware, stamp), Middleware(GZipMiddleware, 1)],
        lifespan=lambda _: llm.router.lifespan_context(llm),
    )
    return host(app)


def test_a_stream_is_live_and_resumes_through_the_hosts_middleware(mounted, provider):
    held = provider.script(Held(Answer("One two three"), "One"))

    with mounted.start(model="p/m") as first:
        first.until("delta")  # the provider is still holding the rest
    with mounted.resume(first.ids[-1]) as second:
        held.resume()
        events = first.events + second.finish()

    assert first.response.headers["x-host"] == "seen"
    assert (text_of(events), events[-1]["type"]) == ("One two three", "done")
    assert len(provider.requests) == 1


def test_stop_works_at_the_location_that_a_stream_gives(mounted, provider):
    provider.script(Held(Answer("One two"), "One"))

    with mounted.start(model="p/m") as stream:
        stream.until("delta")
        location = stream.response.headers["location"]
        assert location == f"/llm/v1/streams/{stream.id}"
        assert mounted.delete(mounted.base_url.join(location)).status_code == 204

        assert stream.finish()[-1]["finishReason"] == "cancelled"
    assert provider.request().hung_up.wait(20)


def test_every_url_that_is_handed_out_has_the_prefix(mounted):
    created = mounted.post("/v1/streams", json={"model": "p/m", "prompt": "Hi"})

    assert created.headers["location"] == created.json()["url"]
    assert "event: done" in mounted.get(mounted.base_url.join(created.json()["url"])).text
    assert mounted.get("/openapi.json").json()["servers"] == [{"url": "/llm"}]
    assert "/llm/openapi.json" in mounted.get("/nothing").json()["error"]["message"]


def test_routes_are_told_apart_under_the_prefix(mounted):
    from_elsewhere = {"origin": "https://elsewhere.example"}

    assert mounted.get("/", headers=from_elsewhere).headers["content-encoding"] == "gzip"
    assert mounted.get("/healthz", headers={"host": "pod.internal"}).status_code == 200
    assert mounted.get("/v1/models", headers=from_elsewhere).status_code == 403
    assert mounted.post("/v1/chat/completions", json={}).json()["error"]["param"] == "model"
