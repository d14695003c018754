"""An agent's run in the playground."""

import pytest
from playwright.sync_api import expect

from tests.browser.playground.support import AGENTS, WRITE, choose, expect_finish, send, texts_sent
from tests.support.provider import Held
from tests.support.wires import Answer, Call


def test_an_agents_arguments_arrive_before_its_tools_result(playground, provider):
    call = Call("c1", "count", '{"content":"one two#three"}')
    held = provider.script(Held(Answer(calls=[call]), "#"), Answer("Two words."))
    playground.get_by_label("Model or agent").select_option(label="agent clerk")

    send(playground)

    expect(playground.locator("dd")).to_have_text("one two#")
    expect(playground.locator(".state")).to_have_text("writing")
    expect(playground.locator(".outcome")).to_have_count(0)
    held.resume()
    expect(playground.locator(".outcome")).to_contain_text('"words":2')
    expect(playground.locator("dd")).to_have_text("one two#three")
    expect(playground.locator(".text")).to_have_text("Two words.")


def test_a_page_tools_input_is_shown_when_an_agent_streams_none(page, serve, provider):
    provider.script(Answer(calls=[WRITE]), Answer("Done"))
    page.goto(serve(provider.section("ollama", "fake") + AGENTS).url)
    page.get_by_label("Model or agent").select_option(label="agent clerk")
    page.get_by_label("File tool").check()

    send(page)

    expect_finish(page, "Finished")
    expect(page.locator("dd")).to_have_text(["a.txt", "first half#SECOND HALF"])


def test_a_nested_run_is_drawn_inside_its_call(playground, provider):
    provider.script(
        Answer(calls=[Call("c1", "ask_clerk", '{"prompt":"Count"}')]),
        Answer(calls=[Call("c1", "count", "{}")]),
        Answer("I could not."),
        Answer("Nor can I."),
    )
    playground.get_by_label("Model or agent").select_option(label="agent boss")

    send(playground)

    expect_finish(playground, "Finished")
    expect(playground.locator(".call .nested .text")).to_have_text("I could not.")
    expect(playground.locator(".state")).to_have_text(["done", "failed"])
    expect(playground.locator("article > .run > .text")).to_have_text("Nor can I.")
    expect(playground.locator(".tokens")).to_have_text("44 tokens in, 28 out")


def test_trips_are_marked(playground, provider):
    provider.script(Answer("Counting.", calls=[Call("c1", "count")]), Answer("Done."))
    choose(playground, "agent clerk")

    send(playground)

    expect(playground.locator(".trip, .text")).to_have_text(
        ["Trip 1", "Counting.", "Trip 2", "Done."]
    )


def test_unticking_thinking_turns_an_agents_off(playground):
    choose(playground, "agent auditor")
    playground.get_by_label("Thinking").uncheck()

    with playground.expect_request("**/v1/stream?*") as sent:
        send(playground)

    expect_finish(playground, "Finished")
    assert sent.value.post_data_json["reasoning"] == {"effort": "none"}


@pytest.mark.parametrize(
    ("choice", "state", "outcome"),
    [("Approve", "done", '"words":2'), ("Deny", "denied", "the user denied this call")],
)
def test_a_call_waits_for_approval_even_over_a_reload(playground, provider, choice, state, outcome):
    provider.script(Answer(calls=[Call("c1", "audit", '{"content":"a b"}')]), Answer("Noted."))
    choose(playground, "agent auditor")
    send(playground)
    expect(playground.locator("#status")).to_have_text("Waiting for you")
    playground.reload()
    expect(playground.locator(".state")).to_have_text("waiting")

    playground.get_by_role("button", name=choice).click()

    expect_finish(playground, "Finished")
    expect(playground.locator(".call")).to_have_count(1)
    expect(playground.locator(".outcome")).to_contain_text(outcome)
    expect(playground.locator(".state")).to_have_text(state)
    expect(playground.get_by_label("Message")).to_be_focused()
    assert outcome in texts_sent(provider.requests[1])[-1]


def test_stop_at_an_approval_runs_nothing_and_the_chat_goes_on(playground, provider):
    provider.script(Answer(calls=[Call("c1", "audit", '{"content":"a b"}')]), Answer("Fine."))
    choose(playground, "agent auditor")
    send(playground, "Audit")
    expect(playground.get_by_role("button", name="Approve")).to_be_visible()

    playground.keyboard.press("Escape")
    expect_finish(playground, "Stopped")
    expect(playground.locator(".state")).to_have_text("not run")
    send(playground, "Never mind")

    expect_finish(playground, "Stopped", "Finished")
    expect(playground.get_by_role("button", name="Approve")).to_have_count(0)
    sent = ["Audit", "not run: the loop ended first", "Never mind"]
    assert texts_sent(provider.requests[1]) == sent


def test_an_approval_that_has_gone_says_that_nothing_ran(page, serve, proxy, provider):
    provider.script(Answer(calls=[Call("c1", "audit", '{"content":"a b"}')]), Answer("Fine."))
    page.goto(proxy.url)
    choose(page, "agent auditor")
    send(page)
    expect(page.locator("#status")).to_have_text("Waiting for you")
    another = serve(provider.section("anthropic", "fake") + AGENTS)
    proxy.upstream = ("127.0.0.1", another.base_url.port)

    page.get_by_role("button", name="Approve").click()

    expect(page.get_by_role("alert")).to_contain_text("The approval came too late")
    expect(page.locator(".state")).to_have_text("not run")
    page.get_by_role("button", name="Retry").click()
    expect_finish(page, "Finished")
