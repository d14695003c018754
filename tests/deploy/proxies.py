"""Real nginx and Caddy on loopback, run from the files in deploy/."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx

from tests.support.client import Client
from tests.support.servers import API_KEY, eventually, free_port, program

DEPLOY = Path(__file__).parents[2] / "deploy"


def substituted(name, replacements):
    text = (DEPLOY / name).read_text()
    for old, new in replacements.items():
        assert old in text, f"{name} no longer has {old!r}"
        text = text.replace(old, new)
    return text


class Proxy(Client):
    """A client of a proxy that stands in front of the two `replica_ports`."""

    def __init__(self, folder, replica_ports, idle_seconds=60):
        self.folder = folder
        self.port = free_port()
        replicas = [f"127.0.0.1:{port}" for port in replica_ports]
        command = self._configure(replicas, idle_seconds)
        with (folder / "output.log").open("w") as log:
            self._process = subprocess.Popen(
                command, env={"HOME": str(folder)}, stdout=log, stderr=log, start_new_session=True
            )
        super().__init__(f"https://127.0.0.1:{self.port}", API_KEY)

    def wait_until_up(self):
        def answers():
            assert self._process.poll() is None, self.logs
            with suppress(httpx.ConnectError):  # Caddy makes its certificate after it listens
                return self.get("/v1/streams/none")

        eventually(answers)

    def wait_until_checked(self):
        """Until the proxy knows of a replica that was not ready when it started.

        nginx needs no wait, as it asks for each request.
        """

    @property
    def logs(self):
        return "".join(path.read_text() for path in self.folder.glob("*.log"))

    def close(self):
        super().close()
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, 9)
        self._process.wait()


class Nginx(Proxy):
    def _configure(self, replicas, idle_seconds):
        nginx, folder = program("nginx"), self.folder
        certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        files = "-keyout privkey.pem -out fullchain.pem"
        command = [program("openssl"), *certificate.split(), *files.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        # The built-in folders need root.
        kinds = "client_body", "proxy", "fastcgi", "scgi", "uwsgi"
        temporary = "".join(f"{kind}_temp_path {folder}/{kind};\n" for kind in kinds)
        config = substituted(
            "nginx.conf",
            {
                "listen 443": f"listen 127.0.0.1:{self.port}",
                "server 127.0.0.1:8081": f"server {replicas[0]}",
                "server 127.0.0.1:8082": f"server {replicas[1]}",
                "/run/": f"{folder}/",
                "/var/log/nginx/": f"{folder}/",
                "/etc/nginx/tls/": f"{folder}/",
                "\nhttp {\n": f"\nhttp {{\n{temporary}",
                "proxy_read_timeout 60s": f"proxy_read_timeout {idle_seconds}s",
            },
        )
        (folder / "nginx.conf").write_text(config)
        return [nginx, "-e", "stderr", "-c", folder / "nginx.conf", "-g", "daemon off;"]


class Caddy(Proxy):
    def wait_until_checked(self):
        # Only failures are logged, and a round has at most four: two routes, two replicas.
        eventually(lambda: self.logs.count("health_checker.active") >= 8)

    def _configure(self, replicas, idle_seconds):
        offline = "admin off\nlocal_certs\nskip_install_trust\nauto_https disable_redirects\n"
        config = substituted(
            "Caddyfile",
            {
                "\n{\n": f"\n{{\n{offline}",
                "{$GATEWAY_SITE:localhost} {": f"https://127.0.0.1:{self.port} {{\nbind 127.0.0.1",
                "{$GATEWAY_REPLICAS:127.0.0.1:8081 127.0.0.1:8082}": " ".join(replicas),
                "import replicas 60s": f"import replicas {idle_seconds}s",
            },
        )
        (self.folder / "Caddyfile").write_text(config)
        return [program("caddy"), "run", "--config", self.folder / "Caddyfile"]
