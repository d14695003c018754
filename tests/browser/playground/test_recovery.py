"""The playground carries on when the provider breaks off, and when the gateway is killed."""

import re

from playwright.sync_api import expect

from tests.browser.playground.support import expect_finish, send
from tests.support.provider import Held
from tests.support.wires import Answer, Call

PACE = "GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND"


def paragraphs_of_answer(serve, prompt):
    ending = serve(**{PACE: "1000"}).ending(model="sandbox/demo", prompt=prompt)
    return ending["message"]["content"].split("\n\n")


def test_it_carries_on_when_the_gateway_is_killed_and_started_again(
    page, spawn, serve, proxy_to, tmp_path
):
    first = spawn(GATEWAY_DATA_DIR=str(tmp_path), **{PACE: "5"})
    proxy = proxy_to(first)
    page.goto(proxy.url)
    page.get_by_label("Thinking").uncheck()
    send(page, "Hello")
    expect(page.locator(".text")).to_contain_text("This is the")

    first.kill()
    expect(page.locator("#status")).to_have_text("Reconnecting")
    second = spawn(GATEWAY_DATA_DIR=str(tmp_path), **{PACE: "1000"})
    proxy.upstream = ("127.0.0.1", second.base_url.port)

    expect(page.locator(".finish")).to_have_text("Finished", timeout=60_000)
    expect(page.locator(".text p")).to_have_text(paragraphs_of_answer(serve, "Hello"))
    expect(page.locator(".recovery")).to_have_text("Carried on after the gateway went down")
    expect(page.get_by_role("alert")).to_have_count(0)
    page.get_by_role("link", name="Console").click()
    page.locator("td a").first.click()
    expect(page.locator(".timeline ol")).to_contain_text("Another process took over after a crash")


def test_the_broken_stream_example_goes_on_and_counts_both_attempts(page, serve):
    gateway = serve(**{PACE: "1000"})
    page.goto(gateway.url)

    page.get_by_role("button", name="Broken stream").click()

    expect_finish(page, "Finished")
    expect(page.locator(".recovery")).to_have_text("Carried on after the provider broke off")
    stream_id = re.search(r"s_[\w-]+", page.locator("#events li").first.text_content())[0]
    total = gateway.replay(stream_id)[-1]["totalUsage"]
    counts = f"{total['input']} tokens in, {total['output']} out"
    expect(page.locator(".tokens")).to_contain_text(counts)


def test_a_call_that_was_being_written_is_withdrawn(page, serve, provider):
    half = Call("c1", "write_file", '{"path":"old#.txt"}')
    provider.script(Held(Answer(calls=[half]), "#").cut(), Answer("No file after all."))
    page.goto(serve(provider.section("anthropic", "fake", models=["m"], retries=1)).url)

    send(page)

    expect_finish(page, "Finished")
    expect(page.locator(".call, .text")).to_have_text(["No file after all."])


def test_thinking_that_starts_again_replaces_what_was_cut(page, serve, provider):
    provider.script(Held(Answer("No", "Old thought."), "Old").cut(), Answer("Yes", "New thought."))
    page.goto(serve(provider.section("anthropic", "fake", models=["m"], retries=1)).url)

    send(page)

    expect_finish(page, "Finished")
    expect(page.locator(".thinking, .text")).to_have_text(["New thought.", "Yes"])
    expect(page.locator(".recovery")).not_to_be_empty()
