"""The playground of a gateway that has keys."""

import json
import shlex

import pytest
from playwright.sync_api import expect

from tests.browser.playground.support import expect_finish, send
from tests.support.servers import API_KEY, KEYS


@pytest.fixture
def gateway(serve, provider):
    return serve(provider.section("anthropic", "fake", models=["m", "n"]), **KEYS)


@pytest.fixture
def field(page, gateway):
    page.goto(gateway.url)
    field = page.get_by_label("API key or token")
    expect(field).to_be_focused()
    return field


def test_a_new_credential_keeps_the_chats_model(page, gateway):
    page.goto(gateway.url)
    credential, target = page.get_by_label("API key or token"), page.get_by_label("Model or agent")
    credential.fill(API_KEY)
    credential.press("Enter")
    target.select_option("model:fake/n")
    send(page)
    expect_finish(page, "Finished")

    credential.press("Enter")

    expect(page.get_by_label("Message")).to_be_focused()
    expect(target).to_have_value("model:fake/n")


def test_with_keys_it_asks_for_one_and_leaves_it_out_of_the_curl_line(page, gateway):
    prompt = 'it\'s "$(date)" `id` \\ !\nand more'
    page.goto(gateway.url)
    for key, outcome in (("wrong", page.get_by_role("alert")), (API_KEY, page.locator("optgroup"))):
        page.get_by_label("API key or token").fill(key)
        page.keyboard.press("Enter")
        expect(outcome).to_have_count(1 if key == "wrong" else 2)

    send(page, prompt)

    expect_finish(page, "Finished")
    *command, body = shlex.split(page.locator("#curl").text_content().replace("\\\n", ""))
    header = "Authorization: Bearer $GATEWAY_KEY"
    assert command == ["curl", "-N", f"{gateway.url}/v1/stream", "-H", header, "-d"]
    assert json.loads(body) == {
        "model": "fake/m",
        "prompt": prompt,
        "reasoning": True,
        "estimateUsage": True,
        "recover": True,
        "restart": True,
    }
    assert API_KEY not in page.content()
    expect(page.get_by_text("export GATEWAY_KEY=")).to_be_visible()


@pytest.mark.parametrize(
    ("wrong", "message"),
    [("wrong", "does not know this key"), ("half…", "cannot hold the character “…”")],
)
def test_a_key_that_is_typed_again_replaces_the_wrong_one(page, field, wrong, message):
    page.keyboard.type(f"{wrong}\n")
    expect(page.get_by_role("alert")).to_contain_text(message)

    page.keyboard.type(f"{API_KEY}\n")

    expect(page.get_by_label("Model or agent")).to_have_value("model:fake/m")
    expect(page.get_by_label("Message")).to_have_value("")
    expect(page.get_by_role("alert")).to_have_count(0)


@pytest.mark.parametrize("pasted", ["“{}”", " '{}' ", "Bearer {}"])
def test_a_key_works_as_it_was_pasted(page, field, pasted):
    field.fill(pasted.format(API_KEY))

    send(page)

    expect_finish(page, "Finished")


def test_send_without_a_key_asks_for_one_and_keeps_the_message(page, field):
    send(page, "Hello?")

    expect(page.get_by_role("alert")).to_contain_text("needs an API key")
    expect(field).to_be_focused()
    expect(page.get_by_label("Message")).to_have_value("Hello?")


def test_a_token_works_without_being_granted_restart(page, field, gateway):
    field.fill(gateway.post("/v1/tokens", json={"models": ["fake/n"]}).json()["token"])

    send(page)

    expect_finish(page, "Finished")


def test_it_says_that_it_is_connected_and_the_key_can_be_removed(page, field):
    expect(page.locator("#curl")).to_be_empty()
    page.keyboard.type(f"{API_KEY}\n")
    expect(page.locator("#connected")).to_have_text("Connected")
    expect(page.locator("#curl")).to_contain_text("fake/m")

    page.get_by_role("button", name="Remove").click()

    expect(page.locator("#connected, #curl")).to_have_text(["", ""])
    expect(field).to_have_value("")
    assert API_KEY not in page.evaluate("Object.values(sessionStorage).join()")
