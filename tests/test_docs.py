"""The examples of the README and the reference pages run, and their links lead somewhere."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from gateway.config.loading import load_config
from gateway.model.errors import Code
from tests.support.servers import API_KEY, KEYS, program

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


def run_curl_examples(page, gateway):
    program("curl")
    script = "".join(example for example in examples(page, "sh") if "localhost:8080" in example)
    command = ["sh", "-e", "-c", script.replace("localhost:8080", gateway.url)]
    env = {"PATH": os.environ["PATH"], "GATEWAY_API_KEYS": API_KEY}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        (
            "README.md",
            [f"event: {e}" for e in ("reasoning", "tool-args", "usage", "tool-call", "done")],
        ),
        ("docs/request.md", ["event: done", "The tool returned: 4 degrees"]),
        ("docs/events.md", [".5\nevent: delta", "event: done"]),
        ("docs/failures.md", ['"code":"overloaded"']),
        ("docs/access.md", ['"expiresAt"']),
    ],
)
@pytest.mark.slow
def test_the_curl_examples(serve, page, expected):
    keys = KEYS if "access" in page else {}
    gateway = serve(GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND="1000", **keys)

    output = run_curl_examples(page, gateway)

    assert [text for text in expected if text not in output] == []


@pytest.mark.parametrize("page", ["docs/providers.md", "docs/failures.md"])
def test_the_toml_examples(write_config, page):
    text = "".join(examples(page, "toml"))

    config = load_config(write_config(text), {"AZURE_OPENAI_API_KEY": "key"})

    assert list(config.providers) == re.findall(r"\[providers\.(\w+)", text)


def test_the_table_of_codes_is_the_codes():
    rows = re.findall(r"\| `(\w+)` \| (\d+) \| (\w+) \|", (ROOT / "docs/failures.md").read_text())

    codes = {(str(c), str(c.http_status), "yes" if c.retryable else "no") for c in Code}
    assert set(rows) == codes


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
