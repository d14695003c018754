"""Every test here runs as a real page does: on another origin, with a `token` function whose
requests share the gateway's outages. Each runs on every route."""

import pytest

from tests.browser.network import Network, http2_in_front_of
from tests.browser.outages.support import ROUTES, mint
from tests.browser.proxy import Reply
from tests.support.servers import KEYS

TOKEN_FUNCTION = """
    const uncached = { cache: "no-store" };
    window.token = async () => (await (await fetch("/api/token", uncached)).json()).token;
    window.gateway = new Gateway({ token });
"""


@pytest.fixture(params=ROUTES, ids=str)
def route(request):
    return request.param


@pytest.fixture
def engine(route):
    return route.engine


@pytest.fixture
def proxy(proxy_to):
    return proxy_to()


@pytest.fixture
def network(cleanup, route, proxy, tmp_path):
    port = proxy.server_port
    if route.http2:
        port = cleanup.enter_context(http2_in_front_of(port, tmp_path))
    return cleanup.enter_context(Network(port, latency=route.latency, tls=route.http2))


@pytest.fixture
def serve(serve, proxy, network, cleanup):
    """It runs a gateway with keys behind `proxy`, which then gives out Ada's token for it."""

    def start(toml):
        gateway = serve(f'[server]\ncors_origins = ["{network.site}"]\n{toml}', **KEYS)
        proxy.upstream = ("127.0.0.1", gateway.base_url.port)
        proxy.pages["/api/token"] = Reply(body=mint(gateway, "ada").text)
        cleanup.callback(proxy.hang_up)
        return gateway

    return start


@pytest.fixture
def timers():
    """`without_spares` overrides it."""
    return ""


@pytest.fixture
def script(open_script_page, network, gateway, timers):
    setup = f'window.gatewayOrigin = "{network.gateway}";{TOKEN_FUNCTION}{timers}'
    return open_script_page(network.site, network.gateway, setup)
