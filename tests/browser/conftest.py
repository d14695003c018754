import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.proxy import Proxy
from tests.support.servers import program

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=20_000)


# Not for the whole session: while Playwright runs, `asyncio.run` fails in this thread.
@pytest.fixture(scope="package")
def tab():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser.new_page()
        browser.close()


@pytest.fixture
def uncaught():
    """The page's uncaught errors and unhandled rejections. Any that are left fail the test."""
    errors = []
    yield errors
    assert errors == []


@pytest.fixture
def page(tab, uncaught, cleanup):
    """It asks for `cleanup` so as to leave first: no server then waits for its connections."""

    def record(error):
        uncaught.append(error.message)

    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.on("pageerror", record)
    yield tab
    if tab.url != "about:blank":
        tab.evaluate("sessionStorage.clear()")  # a later server may get the same port
    tab.goto("about:blank")
    tab.remove_listener("pageerror", record)


@pytest.fixture
def proxy_to(cleanup):
    return lambda gateway=None: cleanup.enter_context(Proxy(gateway))


@pytest.fixture
def gateway(serve, provider):
    """Keyless, with `provider` as `fake`."""
    return serve(provider.section("anthropic", "fake"))


@pytest.fixture
def proxy(proxy_to, gateway):
    return proxy_to(gateway)


@pytest.fixture
def script(page, proxy):
    """`script(body, **values)` runs an async function's body in a page behind `proxy`."""
    page.goto(f"{proxy.url}/blank")
    page.evaluate(
        """async () => {
            Object.assign(window, await import("/client.js"));
            window.gateway = new Gateway();
            window.request = { model: "fake/m", prompt: "Hi" };
            window.next = (stream, type) => new Promise((got) => stream.on({ [type]: got }));
            window.failure = (stream) => stream.result.then(
                () => "no failure",
                (error) => ({ ...error, message: error.message }),
            );
            window.collect = async (stream) => {
                const events = [];
                for await (const event of stream) events.push(event);
                return events;
            };
        }"""
    )
    return lambda body, **values: page.evaluate(
        f"async ({{ {', '.join(values)} }}) => {{ {body} }}", values
    )
