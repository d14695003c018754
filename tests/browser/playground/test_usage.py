"""The playground's count of tokens, and their cost."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.playground.support import AGENTS, choose, expect_finish, send
from tests.support.provider import Held, Paced
from tests.support.servers import API_KEY
from tests.support.wires import Answer

PRICES = '[prices."fake/m"]\ninput = 10\noutput = 20\n'


@pytest.fixture
def gateway(serve, provider):
    """Its wire counts only at the end."""
    return serve(provider.section("openai-chat", "fake", models=["m"]) + AGENTS + PRICES)


@pytest.mark.parametrize("target", ["fake/m", "agent clerk"])
def test_the_count_is_an_estimate_until_the_provider_confirms_it(playground, provider, target):
    held = provider.script(Held(Answer("One two"), "One"))
    choose(playground, target)
    tokens = playground.locator(".tokens")

    send(playground)

    expect(tokens).to_have_text(re.compile(r"^\d+ tokens in, \d+ out, \$0.0+\d+ \(estimate\)$"))
    held.resume()
    expect_finish(playground, "Finished")
    expect(tokens).to_have_text("11 tokens in, 7 out, $0.00025")


def test_only_the_latest_count_is_stored(playground, provider):
    provider.script(Paced(Answer("One two three"), 0.3))

    send(playground)

    expect_finish(playground, "Finished")
    assert playground.locator("#events [data-type=usage]").count() > 1
    stored = playground.evaluate("Object.values(sessionStorage).join()")
    assert stored.count('"type":"usage"') == 1


def test_a_spent_budget_is_named(page, serve, provider, tmp_path):
    budget = f"""
        [usage]
        path = "{tmp_path / "usage.db"}"
        [keys.team]
        key_env = "TEAM_KEY"
        budget = {{ usd = 0.5, period = "day" }}
    """
    provider.script(Answer("Costly", input_tokens=1_000_000))
    section = provider.section("openai-chat", "fake", models=["m"])
    page.goto(serve(section + PRICES + budget, TEAM_KEY=API_KEY).url)
    page.get_by_label("API key or token").fill(API_KEY)
    send(page)
    expect_finish(page, "Finished")
    expect(page.locator(".tokens")).to_have_text("1000000 tokens in, 7 out, $10.00")

    send(page)

    expect(page.get_by_role("alert")).to_contain_text("The budget is spent")
