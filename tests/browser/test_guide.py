"""Every example in docs/browser.md, run as it is written."""

import re
from pathlib import Path

import pytest

from tests.browser.engines import expect_text, in_both_browsers
from tests.browser.proxy import Outage, Reply
from tests.browser.timings import GUIDE, SCALE, SCALED_STREAMS, sit_out_the_longest_outage
from tests.support.provider import Held
from tests.support.servers import KEYS, eventually
from tests.support.wires import Answer, Call

BLOCKS = [
    (section.partition("\n")[0], code)
    for section in GUIDE.split("\n## ")
    for code in re.findall(r"```js\n(.*?)```", section, re.DOTALL)
]
(FOLLOW,) = (code for _, code in BLOCKS if code.startswith("// follow.js"))
EXAMPLES = [(heading, code) for heading, code in BLOCKS if code != FOLLOW]
GREETING = "This is the sandbox.*“Hello”.*real answers\\."
OUTPUTS = {
    "The client": GREETING + r"\nstop, \d+ tokens",
    "A conversation": ".*“My name is Ada.”.*“What is my name\\?”.*",
    "After a reload": ".*The tool returned: http.*/app.*",
    "Tools in the page": "Small pieces arrive,.*The tool returned: Saved notes/haiku.txt.*",
    "Agents and approvals": '.*count gave {"words":.*The tool returned.*',
    "Sources and files": (
        "Searching for Lisbon.*seven hills.” Lisbon at a glance.*The trams of Lisbon\n"
    ),
    "Another origin": GREETING,
    "A stream that your back end starts": GREETING,
    "Failures": "incomplete: .* Try again.",
    "Plain EventSource": GREETING,
    "EventSource with a back end": GREETING,
}
EVENT_SOURCES = ["Plain EventSource", "EventSource with a back end"]
SHOW_PING = 'if (event.type === "ping") output.append(" ping");'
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
    """Opens an example, and returns the proxy in front of its gateway.

    One that names another origin gets a gateway with keys there, under a path prefix.
    """

    def run(code, config, follow=FOLLOW):
        site = front = proxy_to()
        if ELSEWHERE in code:
            gateway = serve(f'[server]\ncors_origins = ["{site.url}"]\n{config}', **KEYS)
            front = proxy_to(gateway)
            front.prefix = "/llm"
            site.pages |= back_end(gateway, code, front.prefix)
            code = code.replace(ELSEWHERE, front.url + front.prefix)
        else:
            site.upstream = ("127.0.0.1", serve(config).base_url.port)
        site.pages["/follow.js"] = Reply(200, follow, "text/javascript")
        page.goto(site.host(f"window.confirm = () => true;\n{code}"))
        return front

    return run


def back_end(gateway, code, prefix):
    if "/api/token" in code:
        token = gateway.post("/v1/tokens", json={"models": ["sandbox/demo"]})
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

    expect_text(page, "#output", OUTPUTS[heading])


def test_the_example_in_the_page_on_tools(page, run_example):
    text = (Path(__file__).parents[2] / "docs" / "tools.md").read_text("utf-8")
    code = re.search(r"## In the page.*?```js\n(.*?)```", text, re.DOTALL)[1]
    code = code.replace("http://localhost:8080", "")

    run_example(f'document.title = "Inbox";\n{code}\noutput.append(text);', SANDBOX)

    expect_text(page, "#output", ".*The tool returned: Inbox.*")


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


@pytest.mark.parametrize("heading", ["The client", *EVENT_SOURCES])
def test_the_stop_button_closes_the_upstream_socket(
    page, run_example, scripted_sandbox, provider, heading
):
    provider.script(Held(Answer("One two"), "One"))
    run_example(dict(EXAMPLES)[heading], scripted_sandbox)
    expect_text(page, "#output", "One")

    page.click("#stop")

    assert provider.request().hung_up.wait(20)


def scaled_follow():
    return re.sub(r"(?<=_SECONDS = )\d+", lambda seconds: str(int(seconds[0]) * SCALE), FOLLOW)


@in_both_browsers
@pytest.mark.parametrize("kind", [Outage.DROP, Outage.HALF_OPEN], ids=lambda kind: kind.name)
def test_an_event_source_outlasts_the_longest_outage(
    page, run_example, scripted_sandbox, provider, kind
):
    held = provider.script(Held(Answer("One two"), "One"))
    code = dict(EXAMPLES)["Plain EventSource"]
    front = run_example(code, SCALED_STREAMS + scripted_sandbox, scaled_follow())
    expect_text(page, "#output", "One")

    with front.outage(kind):
        sit_out_the_longest_outage()
    eventually(lambda: len(front.methods) > 1)
    held.resume()

    expect_text(page, "#output", "One two")
    assert len(provider.requests) == 1


def test_pings_keep_an_event_source_open_while_the_model_is_silent(
    page, run_example, scripted_sandbox, provider
):
    provider.script(Held(Answer("One two"), "One"))
    code = dict(EXAMPLES)["Plain EventSource"].replace("(event) => {", "(event) => {" + SHOW_PING)

    front = run_example(code, SCALED_STREAMS + scripted_sandbox, scaled_follow())

    expect_text(page, "#output", "One ping ping")
    assert front.methods == ["GET"]
