"""Searches, sources and files. They come from a model, so none may run or load anything."""

import base64
import json

import pytest
from playwright.sync_api import expect

from tests.browser.engines import expect_text, in_both_browsers
from tests.browser.playground.support import AGENTS, choose, expect_finish, send, texts_sent
from tests.browser.proxy import Reply
from tests.browser.research import PIXEL, file, page_at, research, search, text, use
from tests.support.provider import Held
from tests.support.servers import KEYS
from tests.support.wires import Answer

ALPHA, BETA = page_at("alpha"), page_at("beta")


def expect_pictures(page, *widths):
    expect(page.locator("img")).to_have_count(len(widths))
    for picture, width in zip(page.locator("img").all(), widths, strict=True):
        expect(picture).to_have_js_property("naturalWidth", width)


@pytest.mark.parametrize("target", ["fake/m", "agent clerk"])
def test_a_search_is_shown_while_it_runs_and_its_sources_after(playground, provider, target):
    blocks = text("I will look."), *search("trams", ALPHA, BETA), text("Yellow.", BETA), file()
    held = provider.script(Held(research(*blocks), "trams"))
    choose(playground, target)
    playground.get_by_label("Search").check()

    send(playground)

    expect(playground.locator(".activity")).to_have_text("Searching for “trams”…")
    assert "web_search" in [tool["name"] for tool in provider.request().body["tools"]]
    held.resume()
    expect_finish(playground, "Finished")
    playground.reload()
    expect(playground.locator(".activity")).to_have_text("Searched for “trams”")
    expect(playground.locator(".text")).to_have_text(["I will look.", "Yellow.2"])
    expect(playground.get_by_role("link", name="Source 2")).to_have_attribute("href", BETA["url"])
    listed = ["Alpha alpha.example", "Beta beta.example"]
    expect(playground.locator(".sources li")).to_have_text(listed)
    expect(playground.get_by_label("Search")).to_be_checked()
    expect_pictures(playground, 1)


def test_code_is_shown_with_what_it_printed_and_a_fetch_in_one_line(playground, provider):
    printed = {"stdout": "42\n", "return_code": 0}
    provider.script(
        research(
            *use("code_execution", {"code": "print(6 * 7)"}, printed),
            *use("web_fetch", {"url": ALPHA["url"]}, {"error_code": "url_not_allowed"}),
        )
    )

    send(playground)

    shown = ["code_execution", "done", "print(6 * 7)", "42"]
    expect(playground.locator(".call :is(code, .state, dd, .outcome)")).to_have_text(shown)
    refused = f"Could not read {ALPHA['url']}: url_not_allowed"
    expect(playground.locator(".activity")).to_have_text(refused)


@pytest.mark.parametrize(
    ("before", "after", "selector", "shown"),
    [
        ("```\nOne\n", "Two\n```", "code", ["One\nTwo"]),
        ("| a |\n| - |\n| One |\n", "| Two |", "td", ["One", "Two"]),
        ("**One", " two**", "strong", ["One two"]),
        ("```\nOne\n```\n", "Two", "> *", ["One", "Two"]),
        ("Let me look", "Found it.", "p", ["Let me look", "Found it."]),
    ],
)
def test_a_search_splits_the_text_only_where_its_markdown_can_be_split(
    playground, provider, before, after, selector, shown
):
    provider.script(research(text(before), *search("trams"), text(after)))

    send(playground)

    expect_finish(playground, "Finished")
    expect(playground.locator(f".text {selector}")).to_have_text(shown)


# A citation ends at each ^, and is drawn there as 1.
MARKED = [
    ("🙂 日本^ and **bold.**^ then", "<p>🙂 日本^ and <strong>bold.^</strong> then</p>"),
    ("a &amp; b\\*^ c, `x`^ y", "<p>a &amp; b*^ c, <code>x</code>^ y</p>"),
    ("[in^side](a.b/c.)^. c^ d", "<p><a>inside</a>^^. c^ d</p>"),
    ("- one\r\n^- one^ two", "<ul><li>one^</li><li>one^ two</li></ul>"),
    ("```\ncode\n```^", "<pre><code>code</code>^</pre>"),
    (
        "| a | a^ |\n| - | - |",
        "<table><thead><tr><th>a</th><th>a^</th></tr></thead></table>",
    ),
    ("# End^", "<h1>End^</h1>"),
]


def test_a_mark_is_where_its_span_ends_and_leaves_the_markdown_as_it_was(playground, provider):
    *spans, _ = "\n\n".join(source for source, _ in MARKED).split("^")
    provider.script(research(*(text(span, ALPHA) for span in spans)))

    send(playground)

    expect_finish(playground, "Finished")
    expect(playground.locator(".cite")).to_have_text(["1"] * len(spans))
    drawn = playground.locator(".text").evaluate("""(node) => {
        for (const mark of node.querySelectorAll(".cite")) mark.replaceWith("^");
        return node.innerHTML;
    }""")
    assert drawn == "".join(html for _, html in MARKED)


def test_a_restart_takes_back_the_sources_and_files(page, serve, provider):
    broken = Held(research(*search("bad", ALPHA), file(), text("Bad", ALPHA)), "Bad").cut()
    provider.script(broken, research(text("Good", BETA)))
    page.goto(serve(provider.section("anthropic", "fake", models=["m"], retries=1) + AGENTS).url)

    send(page)

    expect_finish(page, "Finished")
    shown = page.locator(".activity, img, .text, .sources li")
    expect(shown).to_have_text(["Good1", "Beta beta.example"])


def replying_with(*events):
    """In the gateway's place, which would not let some of these through."""
    ending = {"type": "done", "finishReason": "stop", "message": {"content": ""}}
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in (*events, ending))
    return Reply(200, body, "text/event-stream")


def test_a_citation_that_comes_after_its_text_is_placed_once(page, proxy):
    words = {"type": "delta", "content": "One two\n\nb\n\nc\n\nd"}
    citation = {"type": "citation", "sourceId": "s", "start": 0, "end": 3}
    source = {"type": "source", "id": "s"}
    proxy.inject([replying_with(words, source, citation, citation | {"start": 1})])
    page.goto(proxy.url)

    send(page)

    expect(page.locator(".text p")).to_have_text(["One1 two", "b", "c", "d"])


def test_no_source_or_file_runs_or_loads(page, proxy, proxy_to):
    elsewhere, requests = proxy_to().url, []
    markup = f"<svg onload='oops()'><image href='{elsewhere}/a.png'/></svg>"
    data = base64.b64encode(markup.encode()).decode()
    urls = ["javascript:oops()", f"data:text/html;base64,{data}", f"{proxy.url}/v1/stream"]
    events = [{"type": "delta", "content": "Text"}]
    for url in urls:
        events += [
            {"type": "source", "id": url, "url": url, "title": markup},
            {"type": "citation", "sourceId": url, "start": 0, "end": 4},
            {"type": "file", "id": "f", "mediaType": "image/png", "url": url},
        ]
    events += [
        {"type": "file", "id": "f", "mediaType": "image/png", "url": f"{elsewhere}/b.png"},
        {"type": "file", "id": "f", "mediaType": "image/svg+xml", "data": data},
        {"type": "file", "id": "f", "mediaType": "text/html", "data": data},
    ]
    proxy.inject([replying_with(*events)])
    page.goto(proxy.url)
    expect(page.get_by_label("Model or agent")).to_have_value("model:fake/m")
    page.on("request", lambda request: requests.append(request.url))

    send(page)

    expect_finish(page, "Finished")
    expect(page.locator(".sources li")).to_have_text([markup] * 3)
    expect(page.locator("article :is(img, svg, iframe, object)")).to_have_count(0)
    links = page.locator("article a[href]")
    saved = f"data:application/octet-stream;base64,{data}"
    assert [a.get_attribute("href") for a in links.all()] == [f"{elsewhere}/b.png", saved, saved]
    assert [url.partition("?")[0] for url in requests] == [f"{proxy.url}/v1/stream"]
    with page.expect_download() as download:
        links.last.click()
    assert download.value.suggested_filename == "f.bin"
    assert download.value.path().read_text() == markup


def test_images_that_do_not_fit_in_storage_go_before_any_text(playground, provider):
    large = base64.b64encode(base64.b64decode(PIXEL) + bytes(1_200_000)).decode()
    held = Held(Answer("Three four"), "Three")
    provider.script(*(research(text(words), file(large)) for words in ("One", "Two")), held)
    for count in 1, 2:
        send(playground, "Draw")
        expect_finish(playground, *["Finished"] * count)
    expect_pictures(playground, 1, 1)
    expect(playground.locator("#full")).to_be_visible()
    assert len(playground.locator("aside").text_content()) < 20_000
    send(playground, "Go on")
    expect(playground.locator(".text").last).to_have_text("Three")

    playground.reload()
    held.resume()

    expect(playground.locator(".text")).to_have_text(["One", "Two", "Three four"])
    expect_pictures(playground, 1)
    expect(playground.locator("article .note")).to_contain_text("too large to keep")
    expect_finish(playground, *["Finished"] * 3)
    send(playground, "Last")
    assert texts_sent(provider.request(3))[-4:] == ["Two", "Go on", "Three four", "Last"]


@in_both_browsers
def test_a_page_with_a_token_searches_the_sandbox_and_sends_a_second_turn(page, serve):
    gateway = serve(GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND="1000", **KEYS)
    grant = {"models": ["sandbox/search"], "providerTools": ["web_search"]}
    page.goto(gateway.url)
    expect_text(page, "#access:not([hidden]) #connect", "Connect")
    token = gateway.post("/v1/tokens", json=grant).json()["token"]
    page.evaluate("(token) => (document.querySelector('#credential').value = token)", token)
    page.click("#connect")
    expect_text(page, "#examples b", "Search")

    page.click("#examples button")

    expect_text(page, ".finish", "Finished")
    expect_text(page, ".sources a", r"Lisbon at a glance\|The trams of Lisbon")
    expect_text(page, ".text", ".*seven hills.1.*past the Sé.2.*")
    page.type("#prompt", "And Porto?")
    page.click("#send")
    expect_text(page, ".finish", r"Finished\|Finished")
    expect_text(page, "article + article .activity", "Searched for .*Porto.*")


def test_the_sandbox_searches_with_the_file_tool_on(page, serve):
    page.goto(serve(GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND="1000").url)
    choose(page, "sandbox/search")
    page.get_by_label("File tool").check()

    send(page, "Lisbon")

    expect_finish(page, "Finished")
    expect(page.locator(".activity").first).to_contain_text("Searched for “Lisbon”")
