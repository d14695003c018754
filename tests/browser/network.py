"""The network between a browser and a `Proxy`: latency, HTTP/2, and outages below HTTP."""

import asyncio
import subprocess
import threading
from contextlib import contextmanager
from enum import Enum

from tests.support.servers import eventually, free_port, is_listening, program

_NGINX = """
daemon off;
master_process off;
pid {folder}/nginx.pid;
events {{}}
http {{
    access_log off;
    {temporary_paths}
    server {{
        listen 127.0.0.1:{port} ssl http2;
        ssl_certificate {folder}/certificate.pem;
        ssl_certificate_key {folder}/key.pem;
        location / {{
            proxy_pass http://127.0.0.1:{upstream};
            proxy_http_version 1.1;
            proxy_buffering off;
            proxy_read_timeout 1h;
        }}
    }}
}}
"""


class Outage(Enum):
    """How a network fails. A connection that an outage has touched never works again."""

    DROP = "both sides notice at once"
    STALL = "neither side notices"
    HALF_OPEN = "only the gateway notices"


class Network:
    """Forwards TCP to one port from two origins, `site` and `gateway`, which fail together.

    Over HTTP/2 all attempts share a connection, and a browser takes up to a minute to find that it
    is dead. So there a dead connection is reset when the outage ends, as a router would reset it,
    unless `resets` is turned off.
    """

    def __init__(self, port, *, latency=0, tls=False):
        self.latency = latency  # in seconds, each way
        self.resets = tls
        self._port = port
        self._scheme = "https" if tls else "http"
        self._outage = None
        self._connections = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)

    def __enter__(self):
        self._thread.start()
        self._servers = [self._run(self._listen()) for _ in range(2)]
        ports = (server.sockets[0].getsockname()[1] for server in self._servers)
        self.site, self.gateway = (f"{self._scheme}://127.0.0.1:{port}" for port in ports)
        return self

    def __exit__(self, *_):
        self._run(self._close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @contextmanager
    def outage(self, kind):
        self._run(self._set_outage(kind))
        yield
        self._run(self._set_outage(None))

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _listen(self):
        return await asyncio.start_server(self._forward, "127.0.0.1", 0)

    async def _close(self):
        for server in self._servers:
            server.close()
        self._outage = Outage.DROP
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            await self._set_outage(Outage.DROP)
            await asyncio.wait(tasks, timeout=0.05)
        await asyncio.sleep(0)  # Transports close their sockets in the next turn.

    async def _set_outage(self, kind):
        self._outage = kind
        for connection in self._connections:
            if kind:
                connection.sever(kind)
            elif self.resets and connection.is_dead:
                connection.sever(Outage.DROP)

    async def _forward(self, from_browser, to_browser):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        connection = _Connection(to_browser.transport, to_server.transport)
        self._connections.add(connection)
        if self._outage:
            connection.sever(self._outage)
        await asyncio.gather(
            connection.pump(from_browser, to_server, self.latency),
            connection.pump(from_server, to_browser, self.latency),
        )
        self._connections.remove(connection)
        for writer in to_browser, to_server:
            writer.close()


class _Connection:
    def __init__(self, browser, server):
        self.is_dead = False
        self._browser, self._server = browser, server

    def sever(self, outage):
        self.is_dead = True
        if outage is not Outage.STALL:
            self._server.abort()
        if outage is Outage.DROP:
            self._browser.abort()

    async def pump(self, reader, writer, latency):
        """Pass on each piece, and then the end, `latency` seconds after it came."""

        def deliver(data):
            if not self.is_dead and not writer.is_closing():
                writer.write(data) if data else writer.close()

        try:
            while data := await reader.read(65536):
                asyncio.get_running_loop().call_later(latency, deliver, data)
        except ConnectionError:
            pass
        await asyncio.sleep(latency + 0.001)
        deliver(b"")


@contextmanager
def http2_in_front_of(upstream, folder):
    """Run nginx, with a certificate of its own making, and give its port."""
    key = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command = [program("openssl"), *key.split(), "-keyout", "key.pem", "-out", "certificate.pem"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    kinds = "client_body", "proxy", "fastcgi", "scgi", "uwsgi"  # The built-in folders need root.
    paths = " ".join(f"{kind}_temp_path {folder};" for kind in kinds)
    port, config = free_port(), folder / "nginx.conf"
    config.write_text(
        _NGINX.format(folder=folder, temporary_paths=paths, port=port, upstream=upstream)
    )
    with subprocess.Popen([program("nginx"), "-e", folder / "nginx.log", "-c", config]) as process:
        try:
            eventually(lambda: is_listening(port))
            yield port
        finally:
            process.kill()
