"""The manual's examples run, its generated parts are fresh, and its links lead somewhere."""

import functools
import io
import os
import re
import subprocess
from base64 import b64encode
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from docs import generate
from gateway.auth.browser_tokens import TokenRequest
from gateway.config.loading import load_config
from gateway.model.request import Request
from tests.support.servers import API_KEY, KEYS, program

ROOT = Path(__file__).parent.parent
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md", *MANUAL]
QUICK = {"GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND": "100000"}


def examples(page, language, heading=""):
    """The page's code in that language, or only the code under one of its headings."""
    text = (ROOT / page).read_text("utf-8")
    if heading:
        text = text.split(f"\n## {heading}\n")[1].partition("\n## ")[0]
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def execute(code):
    """The names that the code defines, and what it prints, apart from the gateway's own log."""
    printed = io.StringIO()
    exec(code, names := {"print": functools.partial(print, file=printed)})
    return names, printed


def relative(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("docs/start/quickstart.md", ["event: delta", "event: done"]),
        ("docs/guides/recovery.md", ["event: recovered", '"finishReason":"stop"']),
        ("docs/guides/access.md", ['"expiresAt"']),
        ("docs/guides/tools.md", ["event: agent.tool.called", "event: agent.completed"]),
        (
            "docs/guides/search.md",
            [
                f"event: {kind}\n"
                for kind in ("provider-tool", "source", "citation", "file", "done")
            ],
        ),
        ("docs/reference/request.md", ["The tool returned: 4 degrees"]),
        ("docs/reference/events.md", [".5\nevent: delta", "event: done"]),
        ("docs/reference/errors.md", ['"code":"overloaded"']),
    ],
)
@pytest.mark.slow
def test_the_curl_examples(serve, page, expected):
    program("curl")
    gateway = serve(**QUICK, **(KEYS if "access" in page else {}))
    script = "".join(example for example in examples(page, "sh") if "localhost:8080" in example)
    command = ["sh", "-e", "-c", script.replace("localhost:8080", gateway.url)]
    env = {"PATH": os.environ["PATH"], "GATEWAY_API_KEYS": API_KEY}

    output = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout

    assert [text for text in expected if text not in output] == []


@pytest.mark.parametrize(
    ("page", "heading", "expected"),
    [
        ("sdks.md", "Chat Completions", "The tool returned: 4 °C, rain"),
        ("sdks.md", "Responses", "The tool returned: 4 °C, rain"),
        ("sdks.md", "Messages", "You said: “Hello!”"),
        ("tools.md", "On your server", "The tool returned: 21 C in"),
        ("application.md", "Call it from Python", "You said: “Hi”"),
    ],
)
def test_the_python_examples(serve, monkeypatch, page, heading, expected):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (code,) = examples(f"docs/guides/{page}", "python", heading)

    names, printed = execute(re.sub(r"http://[\w.]+:8080", serve(**QUICK).url, code))

    if "client" in names:
        names["client"].close()
    assert expected in printed.getvalue()


def test_the_mounted_example():
    (code,) = examples("docs/guides/application.md", "python", "Mount it in FastAPI or Starlette")
    names, printed = execute(code)

    async def signed_in(scope, receive, send):
        await names["app"](scope | {"session": {"user": "ann"}}, receive, send)

    with TestClient(signed_in, "http://localhost") as client:
        request = {"model": "sandbox/demo", "prompt": "Hi", "maxTokens": 2}
        ending = client.post("/llm/v1/complete", json=request).json()

    assert ending["finishReason"] == "length"
    assert " ann done\n" in printed.getvalue()


def gateway_configuration(page):
    """A page's TOML as one file, without the examples that say they are another program's."""
    return "".join(code for code in examples(page, "toml") if not code.startswith("# ~/"))


@pytest.mark.parametrize("page", [*filter(gateway_configuration, MANUAL)], ids=relative)
def test_the_toml_examples(write_config, tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    text = gateway_configuration(page)
    variables = {*re.findall(r'"([A-Z][A-Z_]+)"', text), "ANTHROPIC_API_KEY", "OPENAI_API_KEY"}
    env = {name: b64encode(name.ljust(32).encode()).decode() for name in variables}

    config = load_config(write_config(text), env)

    for section, name in re.findall(r'^\[(\w+)\."?([^\]"]+)', text, re.M):
        assert name in getattr(config, section)


@pytest.mark.parametrize("page", generate.GENERATED)
def test_the_generated_reference_is_fresh_and_complete(page):
    fresh = generate.fresh(page)

    assert re.findall(r"^\| (\S+).*\|  \|$", fresh, re.M) == [], "describe these in the source"
    assert (generate.REFERENCE / page).read_text("utf-8") == fresh, "run `make docs`"


@pytest.mark.parametrize(
    ("page", "model"), [("reference/request.md", Request), ("guides/access.md", TokenRequest)]
)
def test_every_field_of_a_request_is_described(page, model):
    text = (ROOT / "docs" / page).read_text("utf-8")

    fields = [field.alias for field in model.model_fields.values() if not field.exclude]

    assert [field for field in fields if f"`{field}`" not in text] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def leads_somewhere(target, anchor):
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=relative)
def test_links_lead_somewhere(page):
    assert [link for link in links(page) if not leads_somewhere(*link)] == []


def test_the_readme_lists_every_page():
    assert set(MANUAL) - {target for target, _ in links(ROOT / "README.md")} == set()


def test_the_pages_that_the_source_names_exist():
    sources = [*ROOT.glob("gateway/**/*.py"), *ROOT.glob("examples/**/*.py"), *ROOT.glob("*.toml")]
    sources += [ROOT / "Makefile", *ROOT.glob("deploy/*file"), *ROOT.glob("deploy/**/*.*[lf]")]
    named = {
        (relative(source), page, anchor)
        for source in sources
        for page, anchor in re.findall(r"\b(docs/[\w/-]+\.md)#?([\w-]*)", source.read_text("utf-8"))
    }

    assert named
    assert [each for each in named if not leads_somewhere(ROOT / each[1], each[2])] == []
