"""One container, the Compose deployment, and a reader that outlasts both."""

import os
import secrets
import shutil
import subprocess
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import yaml

from tests.support.client import Client, text_of
from tests.support.servers import API_KEY, eventually, free_port

ROOT = Path(__file__).parents[2]
ENGINE = os.environ.get("CONTAINER_ENGINE") or ("podman" if shutil.which("podman") else "docker")
COMPOSE = ["podman-compose"] if ENGINE == "podman" else [ENGINE, "compose"]
IMAGE = "localhost/llm-stream-gateway:test"
REPLICAS = "gateway-1", "gateway-2"

# An answer takes about 15 s, so it is still running when a drain of 1 s ends.
ENV = {
    "GATEWAY_API_KEYS": API_KEY,
    "GATEWAY__PROVIDERS__SANDBOX__TYPE": "sandbox",
    "GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND": "3",
    "GATEWAY__SERVER__DRAIN_SECONDS": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def unique_name():
    return f"gateway-test-{secrets.token_hex(4)}"


def engine(*arguments):
    return _output([ENGINE, *arguments])


def _output(command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def _is_ready(client):
    with suppress(httpx.TransportError):
        return client.get("/readyz").status_code == 200
    return False


class Container(Client):
    """The image under `docker run`, and a client of it."""

    def __init__(self, *options):
        self.name, port = unique_name(), free_port()
        variables = [f"--env={name}={value}" for name, value in ENV.items()]
        publish = f"--publish=127.0.0.1:{port}:8080"
        engine("run", "--detach", "--name", self.name, publish, *variables, *options, IMAGE)
        super().__init__(f"http://127.0.0.1:{port}", API_KEY)

    def wait_until_ready(self):
        eventually(lambda: _is_ready(self))

    def inspect(self, template):
        return engine("inspect", "--format", template, self.name)

    @property
    def log(self):
        return subprocess.run([ENGINE, "logs", self.name], capture_output=True, text=True).stderr

    def remove(self):
        self.close()
        print(self.log)  # pytest shows it if the test has failed
        engine("rm", "--force", self.name)


class Compose(Client):
    """A copy of deploy/ that uses the built image and a free port, and a client of its proxy."""

    def __init__(self, folder):
        self._folder, self._project, port = folder, unique_name(), free_port()
        shutil.copytree(ROOT / "deploy", folder, ignore=shutil.ignore_patterns(".env"))
        variables = ENV | {"REDIS_PASSWORD": secrets.token_hex(8)}
        (folder / ".env").write_text("".join(f"{k}={v}\n" for k, v in variables.items()))
        (folder / "config/gateway.toml").write_text("[prices]")  # so that usage is counted
        document = yaml.safe_load((folder / "compose.yaml").read_text())
        document["name"], services = self._project, document["services"]
        services["proxy"]["ports"] = [f"127.0.0.1:{port}:443"]
        for name in REPLICAS:
            replica = services[name] = services[name] | {"image": IMAGE}
            del replica["build"]
            replica["environment"] = replica["environment"] | ENV
        (folder / "compose.yaml").write_text(yaml.safe_dump(document))
        super().__init__(f"https://localhost:{port}", API_KEY)

    def __call__(self, *arguments):
        return _output([*COMPOSE, *arguments], cwd=self._folder)

    def container(self, service):
        labels = {"project": self._project, "service": service}
        filters = [f"--filter=label=com.docker.compose.{k}={v}" for k, v in labels.items()]
        return engine("ps", "--all", "--quiet", *filters)

    def up(self, *services):
        self._with_health_checks("up", "--detach", *services)
        eventually(lambda: all(map(self._is_serving, REPLICAS)) and _is_ready(self))

    def _is_serving(self, service):
        probe = "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/readyz')"
        command = [ENGINE, "exec", self.container(service), "python", "-c", probe]
        return subprocess.run(command, capture_output=True).returncode == 0

    def _with_health_checks(self, *arguments):
        """Without systemd, Podman checks Redis only when asked, and the replicas wait for that."""
        finished = threading.Event()

        def check():
            while ENGINE == "podman" and not finished.wait(1):
                command = [ENGINE, "healthcheck", "run", self.container("redis")]
                subprocess.run(command, capture_output=True)

        with ExitStack() as stack:
            checker = threading.Thread(target=check)
            checker.start()
            stack.callback(checker.join)
            stack.callback(finished.set)
            self(*arguments)

    def remove(self):
        self.close()
        self("down", "--volumes", "--timeout", "2")


class Reader:
    """Starts an answer and reads its first words. `finish` resumes it, as an EventSource would."""

    def __init__(self, gateway, prompt):
        with gateway.start(model="sandbox/demo", prompt=prompt) as stream:
            stream.until("delta")
        self.events, self.ids = stream.events, stream.ids

    def finish(self, gateway):
        def has_ended():
            with suppress(httpx.TransportError), gateway.resume(self.ids[-1]) as stream:
                with suppress(httpx.TransportError):
                    stream.finish()
                self.events += stream.events
                self.ids += stream.ids
            return self.events[-1]["type"] in ("done", "error")

        eventually(has_ended)

    @property
    def causes(self):
        return [event["cause"] for event in self.events if event["type"] == "recovered"]

    def assert_whole(self):
        ending = self.events[-1]
        assert ending.get("finishReason") == "stop", ending
        assert text_of(self.events) == ending["message"]["content"]
        assert len(set(self.ids)) == len(self.ids)
