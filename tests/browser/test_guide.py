"""Every example in docs/guides/browser.md, run as it is written."""

import re
from pathlib import Path

import pytest

from tests.browser.engines import expect_text, in_both_browsers
from tests.browser.proxy import Reply
from tests.support.provider import Held
from tests.support.servers import KEYS
from tests.support.wires import Answer, Call

GUIDE = (Path(__file__).parents[2] / "docs" / "guides" / "browser.md").read_text("utf-8")
EXAMPLES = [
    (section.partition("\n")[0], code)
    for section in GUIDE.split("\n## ")
    for code in re.findall(r"```js\n(.*?)```", section, re.DOTALL)
]
GREETING = "This is the sandbox.*“Hello”.*real answers\\."
OUTPUTS = {  # The model's words, a bar, and the notice.
    "The client": GREETING + r"\|stop, \d+ tokens",
    "Another origin": GREETING + r"\|",
    "Failures": r"This is.*\|incomplete: .* Try again.",
    "Tools in the page": r"Small pieces arrive,.*The tool returned: Saved notes/haiku.txt.*\|",
    "Agents and approvals": r'.*count gave {"words":.*The tool returned.*\|',
    "Structured answers": r"Lisbon\|",
    "Sources and files": r".*seven hills.” Lisbon at a glance.*The trams of Lisbon\n\|",
    "After a reload": r".*The tool returned: http.*/app.*\|",
    "A stream that your back end starts": GREETING + r"\|",
    "Plain EventSource": GREETING + r"\|",
}
ELSEWHERE = "https://gateway.example.com"
SANDBOX = """
[providers.sandbox]
type = "sandbox"
tokens_per_second = 1000
[tools.count]
builtin = "word_count"
needs_approval = true
[agents.clerk]
model = "sandbox/demo"
tools = ["count"]
"""


@pytest.fixture
def run_example(page, serve, proxy_to):
    """Opens an example. One that names another origin gets a gateway with keys there, at /llm."""

    def run(code, config):
        site = proxy_to()
        if ELSEWHERE in code:
            gateway = serve(f'[server]\ncors_origins = ["{site.url}"]\n{config}', **KEYS)
            front = proxy_to(gateway)
            front.prefix = "/llm"
            site.pages |= back_end(gateway, code, front.prefix)
            code = code.replace(ELSEWHERE, front.url + front.prefix)
        else:
            site.upstream = ("127.0.0.1", serve(config).base_url.port)
        page.goto(site.host(f"window.confirm = () => true;\n{code}"))

    return run


def back_end(gateway, code, prefix):
    if "/api/token" in code:
        token = gateway.post("/v1/tokens", json={"models": ["sandbox/demo"], "subject": "ada"})
        return {"/api/token": Reply(body=token.text)}
    answer = gateway.post("/v1/streams", json={"model": "sandbox/demo", "prompt": "Hello"})
    return {"/api/answer": Reply(body=answer.text.replace('"/v1/', f'"{prefix}/v1/'))}


@pytest.fixture
def scripted_sandbox(provider):
    """Its `sandbox` is really `provider`, so that a test can hold an answer back."""
    return provider.section("anthropic", "sandbox")


@in_both_browsers
@pytest.mark.parametrize(("heading", "code"), EXAMPLES, ids=[heading for heading, _ in EXAMPLES])
def test_example(page, run_example, heading, code):
    run_example(code, SANDBOX)

    expect_text(page, "#output, #notice", OUTPUTS[heading])


def test_the_reload_example_carries_on_in_each_round(page, run_example, scripted_sandbox, provider):
    looking = Held(Answer("One two", calls=[Call("c1", "page_address")]), "One")
    answering = Held(Answer(" three four"), "three")
    provider.script(looking, answering)
    run_example(dict(EXAMPLES)["After a reload"], scripted_sandbox)

    for held, text in (looking, "One"), (answering, "One two three"):
        expect_text(page, "#output", text)
        page.reload()
        expect_text(page, "#output", text)
        held.resume()

    expect_text(page, "#output", "One two three four")
    assert len(provider.requests) == 2


@pytest.mark.parametrize("heading", ["The client", "Plain EventSource"])
def test_the_stop_button_closes_the_upstream_socket(
    page, run_example, scripted_sandbox, provider, heading
):
    provider.script(Held(Answer("One two"), "One"))
    run_example(dict(EXAMPLES)[heading], scripted_sandbox)
    expect_text(page, "#output", "One")

    page.click("#stop")

    assert provider.request().hung_up.wait(20)
