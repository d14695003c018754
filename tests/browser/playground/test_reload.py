"""What the playground keeps over a reload."""

from playwright.sync_api import expect

from tests.browser.engines import expect_text, in_both_browsers
from tests.browser.playground.support import WRITE, choose, expect_finish, send, texts_sent
from tests.browser.proxy import Late, Lost
from tests.support.provider import Held
from tests.support.servers import API_KEY, KEYS
from tests.support.wires import Answer, Call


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
    expect_finish(playground, "Finished")
    playground.reload()

    expect(playground.locator("dd")).to_have_text(["a.txt", "first half#SECOND HALF"])
    expect(playground.locator(".outcome")).to_have_text("Showed a.txt (22 characters)")
    expect(playground.locator(".text")).to_have_text("It is done")
    expect(playground.locator(".tokens")).to_have_text("22 tokens in, 14 out")
    assert len(provider.requests) == 2


def test_an_input_with_any_keys_survives_a_reload(playground, provider):
    call = Call("c1", "other", '{"partialInput":"a","__proto__":"b"}')
    provider.script(Answer(calls=[call]), Answer("Done"))
    send(playground)
    expect_finish(playground, "Finished")

    playground.reload()

    expect(playground.locator("dd")).to_have_text(["a", "b"])


@in_both_browsers
def test_an_answer_carries_on_and_the_chat_after_it(page, gateway, provider):
    held = Held(Answer("**One** two"), "One")
    provider.script(held, Answer("Three"))
    page.goto(gateway.url)
    page.type("#prompt", "Count")
    page.click("#send")
    expect_text(page, ".text strong", "One")

    page.reload()
    held.resume()
    expect_text(page, ".text, .finish", r"One two\|Finished")
    page.type("#prompt", "Go on")
    page.click("#send")

    assert texts_sent(provider.request(1)) == ["Count", "**One** two", "Go on"]


def test_a_message_that_has_had_no_start_is_kept_and_paid_for_once(page, proxy, provider):
    proxy.inject([late := Late()])
    page.goto(proxy.url)
    send(page, "Still there?")
    provider.request()

    page.reload()
    late.release.set()

    expect_finish(page, "Finished")
    expect(page.locator(".prompt, .text")).to_have_text(["Still there?", "Hello there."])
    assert len(provider.requests) == 1


def test_a_message_that_a_reload_kept_from_being_sent_can_be_retried(
    page, serve, proxy_to, provider
):
    proxy = proxy_to(serve(provider.section("anthropic", "fake", models=["m"]), **KEYS))
    page.goto(proxy.url)
    page.get_by_label("API key").fill(API_KEY)
    page.keyboard.press("Enter")
    choose(page, "fake/m")
    proxy.pages["/v1/caller"] = Lost()
    send(page, "Still there?")
    expect(page.locator(".prompt")).to_have_text("Still there?")

    page.reload()
    del proxy.pages["/v1/caller"]

    expect(page.get_by_role("alert")).to_contain_text("This message was not sent")
    choose(page, "fake/m")
    page.get_by_role("button", name="Retry").click()
    expect_finish(page, "Finished")
    assert [texts_sent(request) for request in provider.requests] == [["Still there?"]]


def test_an_answer_that_the_gateway_has_lost_stays_and_can_go_on(page, serve, proxy, provider):
    provider.script(Held(Answer("One two"), "One"), Answer("Two"))
    page.goto(proxy.url)
    send(page, "Count")
    expect(page.locator(".text")).to_have_text("One")

    restarted = serve(provider.section("anthropic", "fake", models=["m"]))
    proxy.upstream = ("127.0.0.1", restarted.base_url.port)
    page.reload()

    expect(page.get_by_role("alert")).to_contain_text("The rest of this answer is lost")
    expect(page.locator(".text")).to_have_text("One")
    page.get_by_role("button", name="Go on").click()
    assert texts_sent(provider.request(1)) == ["Count", "One", "Go on from where you stopped."]


def test_the_draft_and_the_choices_are_kept(playground):
    choose(playground, "fake/…")
    playground.get_by_label("Model id").fill("fake/other")
    playground.get_by_label("Thinking").uncheck()
    playground.get_by_label("Message").fill("Half a thou")

    playground.reload()

    expect(playground.get_by_label("Model or agent")).to_have_value("other:fake/")
    expect(playground.get_by_label("Model id")).to_have_value("fake/other")
    expect(playground.get_by_label("Thinking")).not_to_be_checked()
    expect(playground.get_by_label("Message")).to_have_value("Half a thou")


def chat(page, count):
    """Inside the page, since Playwright's own steps take a second each in so long a chat."""
    page.evaluate(
        """async (count) => {
            for (let number = 0; number < count; number++) {
                document.querySelector("#prompt").value = `Question ${number}`;
                document.querySelector("#send").click();
                while (document.querySelectorAll("article:not(.live)").length <= number) {
                    await new Promise((resolve) => setTimeout(resolve, 10));
                }
            }
        }""",
        count,
    )


def test_thirty_long_answers_take_little_more_room_than_their_text(playground, provider):
    provider.script(Answer(text := ("word-" * 99 + "word ") * 15))  # 1,500 words in 15 frames
    chat(playground, 30)

    playground.reload()

    expect_finish(playground, *["Finished"] * 30)
    assert playground.evaluate("Object.values(sessionStorage).join('').length") < 3 * 30 * len(text)


def test_at_the_quota_the_oldest_messages_go_and_the_page_says_so(playground, provider):
    provider.script(Answer("x" * 10_000))
    playground.evaluate("""() => {
        sessionStorage.room = "x".repeat(100_000);
        for (let size = 2 ** 22; size > 100; size /= 2) {
            try {
                sessionStorage[`filler ${size}`] = "x".repeat(size);
            } catch {}
        }
        sessionStorage.removeItem("room");
    }""")
    chat(playground, 6)
    expect(playground.locator("#full")).to_be_visible()

    playground.reload()

    expect(playground.locator("#forgotten")).to_be_visible()
    prompts = playground.locator(".prompt").all_text_contents()
    assert "Question 0" not in prompts
    assert prompts[-2:] == ["Question 4", "Question 5"]
