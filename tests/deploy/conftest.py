import socket

import pytest

from tests.deploy.proxies import Caddy, Nginx


@pytest.fixture(params=[Nginx, Caddy], ids=["nginx", "caddy"])
def proxy_kind(request):
    return request.param


@pytest.fixture
def front(proxy_kind, cleanup, tmp_path):
    """`front(port, port)` runs the proxy in front of two replicas, and gives a client of it."""

    def start(*replica_ports, **options):
        (folder := tmp_path / "proxy").mkdir()
        proxy = proxy_kind(folder, replica_ports, **options)
        cleanup.callback(proxy.close)
        proxy.wait_until_up()
        return proxy

    return start


@pytest.fixture
def closed_port():
    """It refuses connections, and no other test can take it."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]
