import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.firefox import firefox_tab
from tests.browser.proxy import BLANK, Proxy, Reply
from tests.browser.research import ResearchingProvider
from tests.support.servers import program

HELPERS = """
    Object.assign(window, client);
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
"""

FORGET = """() => {
    sessionStorage.clear();
    localStorage.clear();
    Storage.prototype.setItem = () => {};
}"""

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
def chromium_tab():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        # With no GPU, animations cost CPU.
        context = browser.new_context(reduced_motion="reduce", ignore_https_errors=True)
        yield context.new_page()
        browser.close()


@pytest.fixture(scope="package")
def firefox(tmp_path_factory):
    with firefox_tab(tmp_path_factory.mktemp("firefox")) as tab:
        yield tab


@pytest.fixture
def uncaught():
    """Chromium's uncaught errors and unhandled rejections. Any that are left fail the test."""
    errors = []
    yield errors
    assert errors == []


@pytest.fixture
def chromium(chromium_tab, uncaught):
    def record(error):
        uncaught.append(error.message)

    chromium_tab.set_viewport_size({"width": 1280, "height": 720})
    chromium_tab.on("pageerror", record)
    yield chromium_tab
    chromium_tab.remove_listener("pageerror", record)


@pytest.fixture
def engine():
    """`in_both_browsers` overrides it."""
    return "chromium"


@pytest.fixture
def page(request, engine, cleanup):
    """It asks for `cleanup` so as to leave first: no server then waits for its connections."""
    tab = request.getfixturevalue(engine)
    yield tab
    if tab.url.startswith("http"):
        # A later server may get the same port, and the playground saves as it leaves.
        tab.evaluate(FORGET)
    tab.goto("about:blank")


@pytest.fixture
def proxy_to(cleanup):
    return lambda gateway=None: cleanup.enter_context(Proxy(gateway))


@pytest.fixture
def provider(cleanup):
    return cleanup.enter_context(ResearchingProvider())


@pytest.fixture
def gateway(serve, provider):
    """Keyless, with `provider` as `fake`."""
    return serve(provider.section("anthropic", "fake"))


@pytest.fixture
def proxy(proxy_to, gateway):
    return proxy_to(gateway)


@pytest.fixture
def open_script_page(page, proxy):
    """Opens a page of `site` that has the client of `gateway`, and gives its `script` function."""

    def open_page(site, gateway, setup=""):
        module = f'import * as client from "{gateway}/client.js";{HELPERS}{setup}'
        proxy.pages["/scripted"] = Reply(body=f'{BLANK}<script type="module">{module}</script>')
        page.goto(f"{site}/scripted")
        return lambda body, **values: page.evaluate(
            f"async ({{ {', '.join(values)} }}) => {{ {body} }}", values
        )

    return open_page


@pytest.fixture
def script(open_script_page, proxy):
    """`script(body, **values)` runs an async function's body in a page behind `proxy`."""
    return open_script_page(proxy.url, proxy.url)
