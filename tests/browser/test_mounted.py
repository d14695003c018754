"""The playground and /client.js, from a gateway that another application has mounted at /llm."""

import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.responses import HTMLResponse
from starlette.routing import Mount, Route

from gateway import create_app
from tests.browser.playground.support import expect_finish, send
from tests.browser.proxy import BLANK
from tests.support.hosting import hosted
from tests.support.provider import PROVIDER_KEY, Held
from tests.support.wires import Answer


@pytest.fixture
def site(cleanup, monkeypatch, provider, write_config, tmp_path):
    environ = {"PROVIDER_KEY": PROVIDER_KEY, "GATEWAY_DATA_DIR": str(tmp_path / "data")}
    with monkeypatch.context() as patch:
        patch.setattr("os.environ", environ)
        llm = create_app(write_config(provider.section("anthropic", "fake", models=["m"])))
    app = Starlette(
        routes=[Route("/", HTMLResponse(BLANK)), Mount("/llm", llm)],
        lifespan=lambda _: llm.router.lifespan_context(llm),
    )
    return cleanup.enter_context(hosted(app))


def test_the_playground_answers_and_carries_on_after_a_reload(page, site, provider):
    held = provider.script(Held(Answer("One two"), "One"))
    page.goto(f"{site}/llm")  # without the last slash, as people type it
    send(page)
    expect(page.locator(".text")).to_have_text("One")

    page.reload()
    held.resume()

    expect_finish(page, "Finished")
    expect(page.locator(".text")).to_have_text("One two")
    expect(page.locator("#curl")).to_contain_text(f"{site}/llm/v1/stream")
    assert len(provider.requests) == 1


def test_a_page_of_the_host_streams_and_stops(page, site, provider):
    provider.script(Held(Answer("One two"), "One"))
    page.goto(site)

    result = page.evaluate("""async () => {
        const { Gateway } = await import("/llm/client.js");
        const stream = new Gateway().stream({ model: "fake/m", prompt: "Hi" });
        return stream.on({ delta: () => stream.stop() }).result;
    }""")

    assert (result["text"], result["finishReason"]) == ("One", "cancelled")
    assert provider.request().hung_up.wait(20)
