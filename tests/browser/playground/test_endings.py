"""How an answer ends in the playground, and what the model gets after it."""

import pytest
from playwright.sync_api import expect

from tests.browser.playground.support import AGENTS, WRITE, choose, expect_finish, send, texts_sent
from tests.support.provider import Held
from tests.support.wires import Answer, Call

TARGETS = pytest.mark.parametrize("target", ["fake/m", "agent clerk"])


def test_a_message_that_was_stopped_during_thinking_is_still_sent(playground, provider):
    provider.script(Held(Answer("Hi", "Let me see."), "Let"), Answer("Ada."))
    send(playground, "My name is Ada")
    expect(playground.locator(".thinking")).to_have_text("Let")
    playground.keyboard.press("Escape")
    expect_finish(playground, "Stopped")
    expect(playground.locator(".tokens")).to_have_text("11 tokens in, 1 out (estimate)")

    send(playground, "What is my name?")

    assert texts_sent(provider.request(1)) == ["My name is Ada", "What is my name?"]


@TARGETS
def test_a_cut_answer_is_sent_as_far_as_it_came(playground, provider, target):
    provider.script(Held(Answer("One two"), "One").cut(), Answer("Two"))
    choose(playground, target)
    send(playground, "Count")
    expect_finish(playground, "Failed")

    send(playground, "Go on")

    assert texts_sent(provider.request(1)) == ["Count", "One", "Go on"]
    expect(playground.get_by_role("button", name="Retry")).to_have_count(0)


@pytest.mark.parametrize(
    ("target", "call"), [("fake/m", WRITE), ("agent clerk", Call("c1", "count", '{"content":"a"}'))]
)
def test_retry_replaces_the_broken_turn_and_keeps_the_tools_work(
    playground, provider, target, call
):
    provider.script(Answer(calls=[call]), Held(Answer("Bad start"), "Bad").cut(), Answer("Good"))
    choose(playground, target)
    playground.get_by_label("File tool").check()
    send(playground)
    expect_finish(playground, "Failed")
    playground.reload()

    playground.get_by_role("button", name="Retry").click()

    expect_finish(playground, "Finished")
    expect(playground.locator(".state, .text")).to_have_text(["done", "Good"])
    expect(playground.get_by_role("alert")).to_have_count(0)
    assert provider.requests[2].body == provider.requests[1].body


@TARGETS
def test_a_restart_takes_back_the_failed_attempt(page, serve, provider, target):
    provider.script(Held(Answer("Bad start", "Hm."), "Bad").cut(), Answer("Good"))
    page.goto(serve(provider.section("anthropic", "fake", models=["m"], retries=1) + AGENTS).url)
    choose(page, target)

    send(page)

    expect_finish(page, "Finished")
    expect(page.locator(".text, .thinking")).to_have_text(["Good"])
    expect(page.locator("article .note")).to_contain_text("started again")


def test_the_token_limit_is_named(playground, provider):
    provider.script(Answer("One", hits_limit=True))

    send(playground)

    expect_finish(playground, "Cut off at the token limit")


def test_endless_tool_calls_are_explained(playground, provider):
    provider.script(lambda _: Answer(calls=[Call(f"c{len(provider.requests)}", "again")]))

    send(playground)

    expect(playground.get_by_role("alert")).to_contain_text("The model kept calling tools")
    expect(playground.get_by_role("alert")).not_to_contain_text("maxRounds")


def test_a_file_without_content_tells_the_model_what_is_missing(playground, provider):
    provider.script(Answer(calls=[Call("c1", "write_file", '{"path":"a"}')]), Answer("Sorry."))
    playground.get_by_label("File tool").check()

    send(playground)

    expect(playground.locator(".outcome")).to_have_text("Give content as text.")


def test_warnings_are_shown(page, serve, provider):
    agent = '[agents.seeded]\nmodel = "fake/m"\nseed = 1\n'  # Anthropic takes no seed
    page.goto(serve(provider.section("anthropic", "fake") + agent).url)
    choose(page, "agent seeded")

    send(page)

    expect_finish(page, "Finished")
    expect(page.locator(".warning code")).to_have_text("seed")


def test_after_endless_tool_calls_the_sandbox_answers_the_next_message(page, serve):
    page.goto(serve(GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND="1000").url)
    choose(page, "sandbox/endless-tools")
    page.get_by_label("File tool").check()
    send(page)
    expect_finish(page, "Failed")

    choose(page, "sandbox/demo")
    page.get_by_label("File tool").uncheck()
    send(page, "Something new")

    expect(page.locator(".text").last).to_contain_text("Something new")
