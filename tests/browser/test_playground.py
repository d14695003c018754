"""The playground, used as a person would use it."""

import json
import shlex

import pytest
from playwright.sync_api import expect

from tests.support.provider import Held
from tests.support.servers import API_KEY, KEYS
from tests.support.wires import Answer, Call

WRITE = Call("c1", "write_file", '{"path":"a.txt","content":"first half#SECOND HALF"}')
AGENTS = """
[tools.count]
builtin = "word_count"
[tools.ask_clerk]
agent = "clerk"
[agents.clerk]
model = "fake/m"
tools = ["count"]
[agents.boss]
model = "fake/m"
tools = ["ask_clerk"]
"""


@pytest.fixture
def gateway(serve, provider):
    return serve(provider.section("anthropic", "fake", models=["m"]) + AGENTS)


@pytest.fixture
def playground(page, gateway):
    page.goto(gateway.url)
    expect(page.get_by_label("Model or agent")).to_have_value("model:fake/m")
    return page


def send(page, text="Hi"):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def expect_finish(page, *reasons):
    expect(page.locator(".finish")).to_have_text(list(reasons))


def test_with_no_configuration_an_example_runs_the_sandbox_agent(page, serve):
    gateway = serve()
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(f"{gateway.url}/?model=sandbox/demo&prompt=Hi#prompt=Hi")
    agent = page.get_by_role("button", name="Agent")
    expect(agent).to_be_visible()
    assert requests[1:] == [f"{gateway.url}/client.js", f"{gateway.url}/v1/models"]

    page.get_by_label("Thinking").uncheck()
    agent.click()

    expect(page.locator(".call .outcome")).to_contain_text('"words"')
    assert requests[3:] == [f"{gateway.url}/v1/stream"]
    assert complaints == []


def test_a_chat_shows_thinking_text_tokens_and_events(playground, provider):
    held = provider.script(Held(Answer("One two", "Let me see."), "One"), Answer("Three"))

    send(playground, "Count")

    expect(playground.locator(".thinking")).to_have_text("Let me see.")
    expect(playground.locator(".text")).to_have_text("One")
    expect(playground.locator(".tokens")).to_have_text("11 tokens in, 1 out")
    held.resume()
    expect_finish(playground, "stop")
    expect(playground.locator(".tokens")).to_have_text("11 tokens in, 7 out")
    types = ["start", "usage", *["reasoning"] * 3, "delta", "delta", "usage", "done"]
    expect(playground.locator("#events b")).to_have_text(types)

    send(playground, "Go on")

    expect_finish(playground, "stop", "stop")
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
    expect_finish(playground, *([] if way == "New chat" else ["cancelled"]))
    expect(playground.get_by_role("button", name="Send")).to_be_visible()


def test_a_double_click_on_send_does_not_stop_and_focus_is_never_lost(playground, provider):
    held = provider.script(Held(Answer("One two"), "One"))
    playground.get_by_label("Message").fill("Hi")

    playground.get_by_role("button", name="Send").dblclick()
    expect(playground.locator(".text")).to_have_text("One")
    playground.get_by_role("button", name="Stop").focus()
    held.resume()

    expect_finish(playground, "stop")
    expect(playground.get_by_label("Message")).to_be_focused()


def test_a_tool_loop_carries_on_through_a_reload_in_each_round(playground, provider):
    writing, answering = Held(Answer(calls=[WRITE]), "#"), Held(Answer("It is done"), "It")
    provider.script(writing, answering)
    playground.get_by_label("File tool").check()
    send(playground)
    expect(playground.locator("dd")).to_have_text(["a.txt", "first half#SE"])

    playground.reload()
    expect(playground.locator("dd")).to_have_text(["a.txt", "first half#SE"])
    writing.resume()
    expect(playground.locator(".text")).to_have_text("It")
    playground.reload()
    answering.resume()
    expect_finish(playground, "stop")
    playground.reload()

    expect(playground.locator("dd")).to_have_text(["a.txt", "first half#SECOND HALF"])
    expect(playground.locator(".outcome")).to_have_text("Showed a.txt (22 characters)")
    expect(playground.locator(".text")).to_have_text("It is done")
    expect(playground.locator(".tokens")).to_have_text("22 tokens in, 14 out")
    assert len(provider.requests) == 2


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

    expect_finish(page, "stop")
    expect(page.locator("dd")).to_have_text(["a.txt", "first half#SECOND HALF"])


def test_an_input_with_any_keys_survives_a_reload(playground, provider):
    call = Call("c1", "other", '{"partialInput":"a","__proto__":"b"}')
    provider.script(Answer(calls=[call]), Answer("Done"))
    send(playground)
    expect_finish(playground, "stop")

    playground.reload()

    expect(playground.locator("dd")).to_have_text(["a", "b"])


def test_a_nested_run_is_drawn_inside_its_call(playground, provider):
    provider.script(
        Answer(calls=[Call("c1", "ask_clerk", '{"prompt":"Count"}')]),
        Answer(calls=[Call("c1", "count", "{}")]),
        Answer("I could not."),
        Answer("Nor can I."),
    )
    playground.get_by_label("Model or agent").select_option(label="agent boss")

    send(playground)

    expect_finish(playground, "stop")
    expect(playground.locator(".call .nested .text")).to_have_text("I could not.")
    expect(playground.locator(".state")).to_have_text(["done", "failed"])
    expect(playground.locator("article > .run > .text")).to_have_text("Nor can I.")
    expect(playground.locator(".tokens")).to_have_text("44 tokens in, 28 out")


def test_failures_and_invalid_calls_are_shown_and_the_chat_goes_on(playground, provider):
    provider.script(
        Held(Answer(calls=[WRITE]), "#").cut(), Answer(calls=[Call("c2", "write_file", "[1]")])
    )

    send(playground, "First")
    expect(playground.get_by_role("alert")).to_contain_text("incomplete")
    expect_finish(playground, "error")
    send(playground, "Second")

    expect(playground.locator(".state")).to_have_text(["unfinished", "invalid"])
    expect(playground.locator(".outcome")).to_contain_text("[1]")
    assert "First" not in provider.requests[1].raw.decode()


def test_everything_that_a_model_writes_stays_text(playground, provider):
    markup = "<img src=x><h6>big</h6>"
    call = Call("c1", "write_file", json.dumps({"path": markup, "content": "", markup: 1}))
    provider.script(Answer(markup, markup, [call]), Answer("Done"))
    playground.get_by_label("File tool").check()

    send(playground, markup)

    expect_finish(playground, "stop")
    for place in (".prompt", ".thinking", ".text", "dt", "dd", ".outcome", "#curl"):
        expect(playground.locator(place, has_text=markup)).to_have_count(1)
    expect(playground.locator("img, h6")).to_have_count(0)


def test_any_model_id_can_be_typed_by_keyboard_at_phone_width(playground, provider):
    provider.script(Answer("x" * 500))
    playground.set_viewport_size({"width": 320, "height": 600})
    keyboard = playground.keyboard

    keyboard.type("Hi")
    for key in ("Tab", "End", "ArrowUp", "Tab", "End"):
        keyboard.press(key)
    keyboard.type("org/new-model\n")

    expect_finish(playground, "stop")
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


def test_a_new_credential_keeps_the_chats_model(page, serve, provider):
    page.goto(serve(provider.section("anthropic", "fake", models=["m", "n"]), **KEYS).url)
    credential, target = page.get_by_label("API key or token"), page.get_by_label("Model or agent")
    credential.fill(API_KEY)
    credential.press("Enter")
    target.select_option("model:fake/n")
    send(page)
    expect_finish(page, "stop")

    credential.press("Enter")

    expect(page.get_by_label("Message")).to_be_focused()
    expect(target).to_have_value("model:fake/n")


def test_with_keys_it_asks_for_one_and_leaves_it_out_of_the_curl_line(page, serve, provider):
    gateway = serve(provider.section("anthropic", "fake", models=["m"]), **KEYS)
    prompt = 'it\'s "$(date)" `id` \\ !\nand more'
    page.goto(gateway.url)
    for key, outcome in (("wrong", page.get_by_role("alert")), (API_KEY, page.locator("optgroup"))):
        page.get_by_label("API key or token").fill(key)
        page.keyboard.press("Enter")
        expect(outcome).to_have_count(1 if key == "wrong" else 2)

    send(page, prompt)

    expect_finish(page, "stop")
    *command, body = shlex.split(page.locator("#curl").text_content().replace("\\\n", ""))
    header = "Authorization: Bearer $GATEWAY_KEY"
    assert command == ["curl", "-N", f"{gateway.url}/v1/stream", "-H", header, "-d"]
    assert json.loads(body) == {"model": "fake/m", "prompt": prompt, "reasoning": True}
    assert API_KEY not in page.content()


def test_the_page_has_a_strict_policy_and_can_be_cached(gateway):
    response = gateway.get("/")

    policy = response.headers["content-security-policy"]
    assert policy.startswith("default-src 'none';")
    assert "unsafe" not in policy
    assert "frame-ancestors 'none'" in policy
    assert gateway.get("/", headers={"if-none-match": response.headers["etag"]}).status_code == 304
