"""The page and its controls, used as a person would use them."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.browser.network import Network, Outage
from tests.browser.playground.support import WRITE, expect_finish, send, texts_sent
from tests.support.provider import Held
from tests.support.wires import Answer, Call


def test_with_no_configuration_an_example_runs_the_sandbox_agent(page, serve):
    gateway = serve()
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(f"{gateway.url}/?model=sandbox/demo&prompt=Hi#prompt=Hi")
    agent = page.get_by_role("button", name="Agent")
    expect(agent).to_be_visible()
    assert requests[1:] == [f"{gateway.url}/v1/models"]

    page.get_by_label("Thinking").uncheck()
    page.get_by_label("Message").fill("My draft")
    agent.click()

    expect(page.locator(".call .outcome")).to_contain_text('"words"')
    assert [url.partition("?")[0] for url in requests[2:]] == [f"{gateway.url}/v1/stream"]
    assert complaints == []
    expect(page.get_by_label("Message")).to_have_value("My draft")


def test_a_chat_shows_thinking_text_tokens_and_events(playground, provider):
    held = provider.script(Held(Answer("One two", "Let me see."), "One"), Answer("Three"))

    send(playground, "Count")

    expect(playground.locator(".thinking")).to_have_text("Let me see.")
    expect(playground.locator(".text")).to_have_text("One")
    expect(playground.locator(".tokens")).to_contain_text("11 tokens in")
    held.resume()
    expect_finish(playground, "Finished")
    expect(playground.locator(".tokens")).to_have_text("11 tokens in, 7 out")
    types = ["start", *["reasoning"] * 3, "delta", "delta", "done"]
    expect(playground.locator("#events b").filter(has_not_text="usage")).to_have_text(types)

    send(playground, "Go on")

    expect_finish(playground, "Finished", "Finished")
    history = provider.requests[1].body["messages"]
    assert [turn["content"][-1]["text"] for turn in history] == ["Count", "One two", "Go on"]


@pytest.mark.parametrize("way", ["Stop", "Escape", "New chat"])
def test_stopping_closes_the_upstream_socket(playground, provider, way):
    provider.script(Held(Answer("One two"), "One"))
    send(playground)
    expect(playground.locator(".text")).to_have_text("One")

    if way == "Escape":
        playground.keyboard.press(way)
    else:
        playground.get_by_role("button", name=way).click()

    assert provider.request().hung_up.wait(20)
    expect_finish(playground, *([] if way == "New chat" else ["Stopped"]))
    expect(playground.get_by_role("button", name="Send")).to_be_visible()


def test_a_double_click_on_send_does_not_stop_and_focus_is_never_lost(playground, provider):
    held = provider.script(Held(Answer("One two"), "One"))
    playground.get_by_label("Message").fill("Hi")

    playground.get_by_role("button", name="Send").dblclick()
    expect(playground.locator(".text")).to_have_text("One")
    playground.get_by_role("button", name="Stop").focus()
    held.resume()

    expect_finish(playground, "Finished")
    expect(playground.get_by_label("Message")).to_be_focused()


def test_failures_and_invalid_calls_are_shown_and_the_chat_goes_on(playground, provider):
    provider.script(
        Held(Answer(calls=[WRITE]), "#").cut(), Answer(calls=[Call("c2", "write_file", "[1]")])
    )

    send(playground, "First")
    expect(playground.get_by_role("alert")).to_contain_text("The answer broke off")
    expect_finish(playground, "Failed")
    send(playground, "Second")

    expect(playground.locator(".state")).to_have_text(["unfinished", "invalid"])
    expect(playground.locator(".outcome")).to_contain_text("[1]")


def test_any_model_id_can_be_typed_by_keyboard_at_phone_width(playground, provider):
    provider.script(Answer("x" * 500))
    playground.set_viewport_size({"width": 320, "height": 600})
    keyboard = playground.keyboard

    keyboard.type("Hi")
    for key in ("Tab", "End", "ArrowUp", "Tab", "End"):
        keyboard.press(key)
    keyboard.type("org/new-model\n")

    expect_finish(playground, "Finished")
    assert provider.request().body["model"] == "org/new-model"
    expect(playground.get_by_role("button", name="Send")).to_be_in_viewport(ratio=1)
    expect(playground.locator(".text")).to_be_in_viewport(ratio=0.5)
    assert playground.evaluate("document.documentElement.scrollWidth") == 320
    playground.get_by_role("button", name="Events").click()
    expect(playground.locator("#events li").last).to_be_in_viewport()
    playground.get_by_role("button", name="New chat").click()
    expect(playground.get_by_label("Message")).to_be_focused()


def test_a_clipboard_that_refuses_leaves_the_curl_line_selected(playground):
    playground.evaluate("() => { navigator.clipboard.writeText = () => Promise.reject(Error()) }")

    playground.get_by_role("button", name="Copy").click()

    expect(playground.locator("#copy")).to_have_text("Selected")
    assert playground.evaluate("String(getSelection())").startswith("curl -N")


def test_the_page_has_a_strict_policy_and_can_be_cached(gateway):
    response = gateway.get("/")

    policy = response.headers["content-security-policy"]
    assert policy.startswith("default-src 'none';")
    assert "unsafe" not in policy
    assert "frame-ancestors 'none'" in policy
    assert gateway.get("/", headers={"if-none-match": response.headers["etag"]}).status_code == 304


def test_it_works_under_a_path_prefix(page, proxy):
    proxy.prefix = "/llm"
    page.goto(f"{proxy.url}/llm/")

    send(page)

    expect_finish(page, "Finished")
    expect(page.locator("#curl")).to_contain_text(f"{proxy.url}/llm/v1/stream")


def test_a_double_click_on_stop_keeps_the_draft(playground, provider):
    provider.script(Held(Answer("One two"), "One"))
    send(playground)
    expect(playground.locator(".text")).to_have_text("One")
    playground.get_by_label("Message").fill("Not yet")

    playground.get_by_role("button", name="Stop").hover()
    for click_count in 1, 2:
        playground.mouse.down(click_count=click_count)
        playground.mouse.up(click_count=click_count)
        expect_finish(playground, "Stopped")

    expect(playground.get_by_label("Message")).to_have_value("Not yet")
    expect(playground.locator("article")).to_have_count(1)


def test_the_events_are_one_tab_stop_and_arrows_move_among_them(playground):
    send(playground)
    expect_finish(playground, "Finished")
    events, keyboard = playground.get_by_role("region", name="Events"), playground.keyboard
    events.focus()

    for key in "ArrowDown", "ArrowDown", "Enter":
        keyboard.press(key)
    expect(events.locator("li:nth-child(2) [open]")).to_have_count(1)
    keyboard.press("Tab")

    expect(events.locator(":focus")).to_have_count(0)


def test_on_a_phone_the_status_is_a_word_and_the_controls_fit_a_finger(playground, provider):
    provider.script(Held(Answer("One two"), "One"))
    playground.set_viewport_size({"width": 320, "height": 600})

    send(playground)

    status = playground.locator("#status")
    expect(status).to_have_text("Streaming")
    assert status.evaluate("(node) => node.scrollWidth === node.clientWidth")
    controls = playground.locator(":is(button, select, .switch):visible").all()
    assert min(control.bounding_box()["height"] for control in controls) >= 44


def test_the_status_says_when_it_is_connected_again_while_the_model_is_silent(
    page, cleanup, gateway, provider
):
    provider.script(Held(Answer("One two"), "One"))
    network = cleanup.enter_context(Network(gateway.base_url.port))
    page.goto(network.site)
    send(page)
    expect(page.locator(".text")).to_have_text("One")

    with network.outage(Outage.DROP):
        expect(page.locator("#status")).to_have_text("Reconnecting")

    expect(page.locator("#status")).to_have_text("Streaming")


def test_escape_in_an_input_method_does_not_stop_the_answer(playground, provider):
    held = provider.script(Held(Answer("One two"), "One"))
    send(playground)
    expect(playground.locator(".text")).to_have_text("One")

    escape = {"key": "Escape", "isComposing": True}
    playground.get_by_label("Message").dispatch_event("keydown", escape)
    held.resume()

    expect_finish(playground, "Finished")


def test_a_long_chats_command_is_shown_short_and_runs_whole(playground, provider):
    provider.script(Answer("Fine."))
    prompt = "it's $HOME `id` \\ é\nEOF\n" + "word " * 30_000 + "end"
    playground.get_by_label("File tool").check()  # Some of its fields are not for the gateway.
    message = playground.get_by_label("Message")
    message.evaluate("(field, text) => { field.value = text }", prompt)  # `fill` takes minutes.
    message.press("Enter")
    expect_finish(playground, "Finished")
    playground.evaluate("() => { navigator.clipboard.writeText = async (t) => window.copied = t }")

    playground.get_by_role("button", name="Copy").click()
    command = playground.evaluate("copied")
    subprocess.run(["sh"], input=command.encode(), check=True, capture_output=True, timeout=20)

    assert len(playground.locator("#curl").text_content()) < 5000
    assert texts_sent(provider.requests[1]) == [prompt]


def test_with_storage_blocked_it_answers_and_says_what_a_reload_loses(page, gateway):
    with page.context.new_page() as tab:
        tab.add_init_script("""
            for (const name of ["sessionStorage", "localStorage"]) {
                Object.defineProperty(window, name, { get() { throw new Error("denied"); } });
            }
        """)
        tab.goto(gateway.url)

        send(tab)

        expect_finish(tab, "Finished")
        expect(tab.get_by_text("This browser blocks storage")).to_be_visible()
