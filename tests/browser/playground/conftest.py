import pytest
from playwright.sync_api import expect

from tests.browser.playground.support import AGENTS


@pytest.fixture
def gateway(serve, provider):
    return serve(provider.section("anthropic", "fake", models=["m"]) + AGENTS)


@pytest.fixture
def playground(page, gateway):
    page.goto(gateway.url)
    expect(page.get_by_label("Model or agent")).to_have_value("model:fake/m")
    return page
