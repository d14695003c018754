"""What the documents say of the routes is so."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from gateway.config.loading import load_config
from gateway.service import Service
from gateway.web.app import create_app

PAGE = (Path(__file__).parents[2] / "docs" / "clients.md").read_text(encoding="utf-8")


@pytest.fixture
def example(serve):
    """`example(language)` is the page's, pointed at a gateway with no configuration."""
    url = serve().url

    def find(language):
        (code,) = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
        return code.replace("http://127.0.0.1:8080", url)

    return find


def test_the_openai_example_runs_its_tool_loop(example, capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    names = {}

    exec(example("python"), names)

    names["client"].close()
    assert "The tool returned: 4 °C, rain" in capsys.readouterr().out


def test_the_use_chat_example_renders_an_agents_run(example, node):
    command = [*node("render.js"), "The tool returned"]

    output = subprocess.check_output(command, input=example("jsx"), encoding="utf-8", timeout=60)

    paragraphs = json.loads(output)
    assert paragraphs[0] == "Count my words"
    assert "tool-sandbox_word_count: output-available" in paragraphs


def test_the_openapi_document_has_every_v1_route(serve, write_config):
    app = create_app(Service(load_config(write_config(""), {})))
    routes = [route for route in app.routes if route.path.startswith("/v1/")]

    paths = serve().get("/openapi.json").json()["paths"]

    assert {(r.path_format, method) for r in routes for method in r.methods - {"HEAD"}} == {
        (path, key.upper())
        for path, item in paths.items()
        for key in item.keys() - {"parameters"}
        if path.startswith("/v1/")
    }
