"""What can be run of the Dockerfile, the Compose file and the manifest without a container."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import yaml

from gateway.config.loading import load_config
from tests.deploy.proxies import DEPLOY
from tests.support.servers import KEYS, eventually, free_port, is_listening

DOCKERFILE = (DEPLOY.parent / "Dockerfile").read_text().replace("\\\n", "")
EXIT_SECONDS = 5  # after the drain: the last writes, and closing


def command(pattern):
    return json.loads(re.search(rf"^{pattern} (\[.*\])$", DOCKERFILE, re.MULTILINE)[1])


def drain_seconds(variables):
    return load_config(None, {k: str(v) for k, v in variables.items()} | KEYS).server.drain_seconds


def test_the_image_has_every_runtime_extra():
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]

    installed = re.search(r"'\.\[(.*)\]'", DOCKERFILE)[1].split(",")

    assert set(installed) == project["optional-dependencies"].keys() - {"dev"}


def test_the_images_command_serves_and_its_health_check_can_tell(cleanup, tmp_path):
    port = free_port()
    env = {"PATH": str(Path(sys.executable).parent), "GATEWAY_HTTP_PORT": str(port)}
    env["GATEWAY_DATA_DIR"] = str(tmp_path)

    def is_healthy():
        check = command("HEALTHCHECK .* CMD")
        return subprocess.run(check, env=env, stderr=subprocess.DEVNULL).returncode == 0

    server = cleanup.enter_context(
        subprocess.Popen(command("ENTRYPOINT") + command("CMD"), env=env, stderr=subprocess.PIPE)
    )
    cleanup.callback(server.kill)
    eventually(lambda: is_listening(port))
    assert is_healthy()

    server.terminate()

    assert b'"draining"' in server.communicate()[1]
    assert not is_healthy()


def test_compose_waits_for_the_drain():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]

    for address in services["proxy"]["environment"]["GATEWAY_REPLICAS"].split():
        replica = services[address.removesuffix(":8080")]
        drain = {k: v for k, v in replica["environment"].items() if "DRAIN" in k}
        grace_seconds = int(replica["stop_grace_period"].removesuffix("s"))
        assert grace_seconds >= drain_seconds(drain) + EXIT_SECONDS


def test_kubernetes_waits_for_the_drain():
    deployment, *_ = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
    pod = deployment["spec"]["template"]["spec"]
    (container,) = pod["containers"]

    drain = drain_seconds({v["name"]: v["value"] for v in container["env"] if "DRAIN" in v["name"]})

    pause = container["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert pod["terminationGracePeriodSeconds"] >= pause + drain + EXIT_SECONDS
