"""The tutorial's page and the README's demonstration work in Chromium, as they are written."""

import functools
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.conftest import QUIET
from tests.support.servers import free_port, program
from tests.test_docs import QUICK, examples

pytestmark = pytest.mark.slow


@pytest.fixture
def page():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser.new_page()
        browser.close()


@pytest.fixture
def site(tmp_path, cleanup):
    """The origin of a server of the files in `tmp_path`."""
    files = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    server = cleanup.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), files))
    threading.Thread(target=server.serve_forever).start()
    cleanup.callback(server.shutdown)
    return f"http://localhost:{server.server_port}"


@pytest.fixture
def start(spawn, tmp_path):
    """`start(toml)` runs a gateway with the same port and data as the one before."""
    port, data = str(free_port()), str(tmp_path / "data")
    return lambda toml, **env: spawn(toml, "--port", port, GATEWAY_DATA_DIR=data, **env)


@pytest.fixture
def whole_answer(serve):
    return serve(**QUICK).ending(model="sandbox/demo", prompt="Hi")["message"]["content"]


def test_the_tutorials_page_survives_a_reload_and_a_kill(page, site, start, tmp_path, whole_answer):
    (toml,), (html,) = (examples("docs/start/tutorial.md", kind) for kind in ("toml", "html"))
    toml = toml.replace("http://localhost:3000", site)
    gateway = start(toml)
    (tmp_path / "index.html").write_text(html.replace("http://localhost:8080", gateway.url))
    lines, words = page.locator("#chat p"), whole_answer.split()

    page.goto(site)
    page.get_by_label("Question").fill("Hi")
    page.get_by_text("Send").click()
    expect(lines.nth(1)).to_contain_text(" ".join(words[:2]))
    page.reload()
    expect(lines.nth(1)).to_contain_text(" ".join(words[:4]))
    gateway.kill()
    expect(page.get_by_role("status")).to_have_text("Reconnecting…")
    start(toml)

    expect(page.get_by_text("Send")).to_be_enabled(timeout=60_000)
    expect(page.get_by_role("status")).to_be_empty()
    page.reload()
    expect(lines).to_have_text(["Hi", whole_answer])


def test_the_playground_survives_a_kill(page, start, whole_answer):
    (command,) = examples("README.md", "sh", "Kill it in mid-answer")
    env = dict(re.findall(r"(\w+)=(\w+)", command))
    gateway = start("", **env)

    page.goto(gateway.url)
    page.get_by_role("textbox").last.fill("Hi")
    page.get_by_role("textbox").last.press("Enter")
    expect(page.get_by_text(" ".join(whole_answer.split()[:3])).first).to_be_visible(timeout=60_000)
    gateway.kill()
    successor = start("", **env)

    expect(page.get_by_text(whole_answer[-30:]).first).to_be_visible(timeout=60_000)
    assert successor.metric("gateway_recoveries_total", cause="crash", result="continued") == 1
