"""Every example in docs/browser.md, run as it is written."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.proxy import Reply
from tests.support.provider import Held
from tests.support.servers import KEYS
from tests.support.wires import Answer

DOCS = Path(__file__).parents[2] / "docs"
GUIDE = (DOCS / "browser.md").read_text(encoding="utf-8")
EXAMPLES = [
    (section.partition("\n")[0], code)
    for section in GUIDE.split("\n## ")
    for code in re.findall(r"```js\n(.*?)```", section, re.DOTALL)
]
GREETING = "^This is the sandbox.*“Hello”.*real answers\\."
OUTPUTS = {
    "The client": GREETING + r"\nstop, \d+ tokens$",
    "A conversation": "“My name is Ada.”.*“What is my name\\?”",
    "After a reload": GREETING + "$",
    "Tools in the page": "^Small pieces arrive,.*The tool returned: Saved notes/haiku.txt",
    "Agents": 'word_count gave {"words":.*The tool returned',
    "Another origin": GREETING + "$",
    "A stream that your back end starts": GREETING + "$",
    "Failures": "^incomplete: .* Try again.$",
    "Plain EventSource": GREETING + "$",
}
ELSEWHERE = "https://gateway.example.com"
SANDBOX = """
[providers.sandbox]
type = "sandbox"
tokens_per_second = 1000
[tools.word_count]
builtin = "word_count"
[agents.sandbox]
model = "sandbox/demo"
tools = ["word_count"]
"""


@pytest.fixture
def gateway(serve, provider):
    """Its `sandbox` is really `provider`, so that a test can hold an answer back."""
    return serve(provider.section("anthropic", "sandbox"))


@pytest.mark.parametrize(("heading", "code"), EXAMPLES, ids=[heading for heading, _ in EXAMPLES])
def test_example(page, serve, proxy_to, heading, code):
    if ELSEWHERE in code:
        site = proxy_to()
        gateway = serve(f'[server]\ncors_origins = ["{site.url}"]\n{SANDBOX}', **KEYS)
        token = gateway.post("/v1/tokens", json={"ttlSeconds": 60, "models": ["sandbox/demo"]})
        answer = gateway.post("/v1/streams", json={"model": "sandbox/demo", "prompt": "Hello"})
        site.pages |= {"/api/token": Reply(body=token.text), "/api/answer": Reply(body=answer.text)}
        code = code.replace(ELSEWHERE, gateway.url)
    else:
        site = proxy_to(serve(SANDBOX))

    page.goto(site.host(code))

    expect(page.locator("#output")).to_have_text(re.compile(OUTPUTS[heading], re.DOTALL))


def test_the_example_in_the_page_on_tools(page, serve, proxy_to):
    (code,) = re.findall(r"```js\n(.*?)```", (DOCS / "tools.md").read_text("utf-8"), re.DOTALL)
    code = code.replace("http://localhost:8080", "")
    site = proxy_to(serve(SANDBOX))

    page.goto(site.host(f'document.title = "Inbox";\n{code}\noutput.append(text);'))

    expect(page.locator("#output")).to_contain_text("The tool returned: Inbox")


def test_the_reload_example_carries_on_in_mid_answer(page, proxy, provider):
    held = provider.script(Held(Answer("One two three"), "two"))
    page.goto(proxy.host(dict(EXAMPLES)["After a reload"]))
    expect(page.locator("#output")).to_have_text("One two")

    page.reload()
    held.resume()

    expect(page.locator("#output")).to_have_text("One two three")
    assert len(provider.requests) == 1


@pytest.mark.parametrize("heading", ["The client", "Plain EventSource"])
def test_the_stop_button_of_an_example_closes_the_upstream_socket(page, proxy, provider, heading):
    provider.script(Held(Answer("One two"), "One"))
    page.goto(proxy.host(dict(EXAMPLES)[heading]))
    expect(page.locator("#output")).to_have_text("One")

    page.click("#stop")

    assert provider.request().hung_up.wait(20)
