"""The console, open on one replica while the streams run on another."""

import csv
import re
import time

import pytest
from playwright.sync_api import expect

from tests.browser.engines import expect_text, in_both_browsers
from tests.support.provider import Held, Raw
from tests.support.servers import eventually
from tests.support.wires import Answer

SECRETS = {name: f"{name}-key-0123456789abcdef" for name in ("ops", "app", "other")}
MARKUP = "<img src=x><h6>big</h6>"
SETTINGS = """
[keys.ops]
key_env = "OPS"
admin = true
[keys.app]
key_env = "APP"
budget = { usd = 100, period = "week" }
[keys.other]
key_env = "OTHER"
[models.chat]
targets = ["fake/first", "fake/second"]
skip_after_failures = 1
[prices."fake/m"]
input = 10
output = 20
[prices."fake/first"]
input = 10
output = 20
[prices."fake/second"]
input = 10
output = 20
"""


@pytest.fixture
def replicas(serve, provider, redis):
    config = f'[streams]\nstore = "{redis.url}"\n{provider.section("anthropic", "fake")}{SETTINGS}'
    env = {name.upper(): secret for name, secret in SECRETS.items()}
    return [serve(config, **env) for _ in range(2)]


@pytest.fixture
def app(replicas, holding):
    return holding(replicas[0], SECRETS["app"])


@pytest.fixture
def other(replicas, holding):
    return holding(replicas[0], SECRETS["other"])


@pytest.fixture
def open_console(page, replicas):
    def open_view(view="now", key="ops", replica=1):
        page.goto(f"{replicas[replica].url}/console#{view}")
        page.get_by_label("API key").fill(SECRETS[key])
        page.keyboard.press("Enter")
        expect(page.locator("#connected")).to_have_text("Connected")

    return open_view


def rows(page, section):
    return page.get_by_role("region", name=section, exact=True).locator("tbody tr, ol li")


def test_a_runaway_is_found_watched_and_kept_stopped(page, open_console, app, other, provider):
    provider.script(lambda _: Held(Answer(f"{MARKUP} again and again"), "again"))
    with (
        other.start(model="fake/m") as bystander,
        app.start(model="fake/m", user=MARKUP) as runaway,
    ):
        bystander.until("delta")
        open_console()
        expect(rows(page, "Open")).to_have_count(2)
        page.get_by_label("User").fill(MARKUP)
        page.keyboard.press("Enter")
        expect(rows(page, "Open")).to_have_count(1)
        assert "again" not in page.locator("main").text_content()

        rows(page, "Open").get_by_role("link").first.press("Enter")
        expect(page.locator(".text")).to_have_text(f"{MARKUP} again")
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Suspend user").click()

        assert runaway.finish()[-1]["type"] in ("done", "error")
        expect(rows(page, "Suspended")).to_contain_text([MARKUP])
        assert app.refusal(model="fake/m", user=MARKUP)[0] == 403
        expect(page.locator("img, h6")).to_have_count(0)
        page.get_by_role("link", name="Now").click()
        expect(rows(page, "Open")).to_contain_text(["other"])

    page.get_by_role("button", name="Lift").click()
    provider.script(Answer("Calm now."))
    expect(rows(page, "Suspended")).to_have_count(0)
    eventually(lambda: app.post("/v1/complete", json=ask(MARKUP)).is_success)


def ask(user):
    return {"model": "fake/m", "prompt": "Hi", "user": user}


def test_leaving_a_stream_does_not_stop_it_and_stop_does(page, open_console, app, provider):
    held = provider.script(Held(Answer("One two three"), "One", "two"))
    with app.start(model="fake/m") as stream:
        open_console(f"stream?id={stream.id}")
        expect(page.locator(".text")).to_have_text("One")
        page.get_by_role("link", name="Targets").click()
        page.go_back()
        held.resume()
        expect(page.locator(".text")).to_have_text("One two")
        expect(page.locator(".facts div", has_text="Readers").locator("dd")).to_have_text("1")

        page.get_by_role("button", name="Stop").click()

        assert stream.finish()[-1]["finishReason"] == "cancelled"
    expect(page.locator(".heading .badge, .finish")).to_have_text(["Stopped", "Stopped"])


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/chat/completions"])
def test_an_sdks_stream_can_be_watched(page, open_console, app, provider, path):
    provider.script(Held(Answer("One two", "Let me see."), "One"))
    messages = [{"role": "user", "content": "Hi"}]
    request = {"model": "fake/m", "max_tokens": 99, "messages": messages, "stream": True}
    with app.stream("POST", path, json=request):
        open_console()

        rows(page, "Open").get_by_role("link").first.click()

        expect(page.locator(".text")).to_have_text("One")


def test_the_timeline_and_the_targets_explain_a_slow_answer(page, open_console, app, provider):
    held = Held(Answer("One two"), "One")
    provider.script(Raw(status=529), held)
    with app.start(model="chat") as stream:
        stream.until("delta")
    time.sleep(1.1)  # Only a silence of over a second is a gap.
    open_console(f"stream?id={stream.id}")
    expect(rows(page, "Timeline").last).to_contain_text("A reader dropped")
    expect(page.locator(".facts")).to_contain_text(re.compile(r"Duration[\d.]+ s"))
    with app.resume(stream.ids[-1]) as resumed:
        held.resume()
        resumed.finish()

    expect(rows(page, "Timeline")).to_contain_text(
        [
            "Asked fake/first",
            "fake/first failed: overloaded (529)",
            "Fell back to fake/second",
            "First token",
            "A reader dropped",
            "A reader came back",
            "Ended: stop",
        ]
    )
    expect(rows(page, "Timeline").filter(has_text="Nothing came for")).to_have_count(1)
    expect(page.locator(".legend")).to_contain_text(re.compile("Failed attempts.*Gaps"))

    open_console("targets", replica=0)
    expect(rows(page, "Targets")).to_contain_text(
        [re.compile(r"fake/firstSkipped.*\(overloaded\)"), re.compile(r"secondHealthy.*\d m?s")]
    )


def test_it_shows_who_spent_what_this_week(page, open_console, app, other, provider, replicas):
    provider.script(Answer("Costly", input_tokens=1_000_000, output_tokens=0))
    for client, user in (app, "ada"), (app, "ada"), (app, "=bob"), (other, "ada"):
        client.post("/v1/complete", json=ask(user)).raise_for_status()
    as_admin = {"authorization": f"Bearer {SECRETS['ops']}"}
    eventually(lambda: "other" in replicas[1].get("/v1/usage", headers=as_admin).text)

    open_console("spending")
    page.get_by_label("Period").select_option(label="This week")
    page.get_by_label("Chart by").select_option(label="User")

    expect(page.locator(".u-legend")).to_contain_text("ada (app)$20.00")
    expect(rows(page, "By key")).to_have_text(["app$30.00", "other$10.00"])
    expect(rows(page, "By model")).to_have_text(["fake/m$40.00"])
    expect(rows(page, "By user").first).to_have_text("ada (app)$20.00")
    expect(rows(page, "Budgets")).to_contain_text(["app$100.00 a week$30.00$0.00$70.00"])
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    lines = csv.DictReader(download.value.path().read_text().splitlines())
    assert sorted((line["subject"], float(line["costUsd"])) for line in lines) == [
        ("'=bob", 10),
        ("ada", 10),
        ("ada", 20),
    ]


def test_a_key_that_is_no_admin_sees_only_its_own(page, open_console, app, other):
    with app.start(model="fake/m") as foreign, other.start(model="fake/m") as own:
        foreign.finish()
        own.finish()

    open_console(key="other")

    expect(rows(page, "Recent")).to_contain_text([own.id[:10]])
    expect(rows(page, "Recent")).to_have_count(1)
    rows(page, "Recent").get_by_role("link").first.click()
    expect(page.locator(".text")).to_have_text("Hello there.")
    expect(page.get_by_role("button", name="Suspend")).to_have_count(0)
    page.evaluate("(id) => { location.hash = `stream?id=${id}` }", foreign.id)
    expect(page.get_by_role("alert")).to_contain_text("belongs to someone else")
    page.get_by_role("link", name="Targets").click()
    expect(page.locator("main")).to_contain_text("This key may not see targets")
    page.get_by_role("button", name="Remove").click()
    expect(page.locator("main")).to_contain_text("Connect with an API key")


def test_every_view_fits_a_phone(page, open_console, app):
    with app.start(model="chat", user="x" * 200) as stream:
        stream.finish()
    page.set_viewport_size({"width": 320, "height": 600})
    open_console()

    views = {"now": "td", f"stream?id={stream.id}": ".text", "spending": "canvas", "targets": "td"}
    for view, content in views.items():
        page.evaluate("(view) => { location.hash = view }", view)
        expect(page.locator(content).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 320


@in_both_browsers
def test_a_new_gateway_says_what_to_do_in_each_view(page, serve):
    page.goto(serve('[streams]\nstore = "memory"\n').url + "/console")
    expect_text(page, ".empty b", r"Nothing is streaming\|None have ended lately")

    for view, title in ("spending", "Cost is not counted"), ("targets", "No targets yet"):
        page.click(f'nav [href="#{view}"]')
        expect_text(page, ".empty b", title)
