"""Builds the image with Podman or Docker, and runs it. `make test-container` runs these tests.

`CONTAINER_ENGINE` chooses the engine where both are installed, and `CONTAINER_BUILD_OPTIONS` adds
options to the build, such as a company's certificates. Ports are published on loopback only.
"""

import os
import shlex

import pytest

from tests.container.engine import ENGINE, IMAGE, ROOT, Compose, Container, engine, unique_name


@pytest.fixture(scope="session")
def image():
    options = shlex.split(os.environ.get("CONTAINER_BUILD_OPTIONS", ""))
    if ENGINE == "podman":
        options += ["--format", "docker"]  # Podman's own format has no HEALTHCHECK
    engine("build", *options, "--tag", IMAGE, ROOT)


@pytest.fixture
def volume(cleanup):
    name = unique_name()
    engine("volume", "create", name)
    cleanup.callback(engine, "volume", "rm", name)
    return name


@pytest.fixture
def run(image, cleanup):
    """`run(*options)` starts a container with those options of `docker run`."""

    def start(*options):
        container = Container(*options)
        cleanup.callback(container.remove)
        container.wait_until_ready()
        return container

    return start


@pytest.fixture
def compose(image, cleanup, tmp_path):
    deployment = Compose(tmp_path / "deploy")
    cleanup.callback(deployment.remove)
    deployment.up()
    return deployment
