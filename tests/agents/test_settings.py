"""What start-up accepts in `[agents.*]` and `[tools.*]`, and how it refuses the rest."""

import select
import socket
import subprocess
import sys

import pytest
from click.testing import CliRunner

from gateway.cli import main
from gateway.config.loading import load_config
from tests.agents.support import agent

URL = 'url = "http://127.0.0.1:9000/"'
MCP = 'mcp_command = ["server"]'


def using(*tools, name="a", settings=""):
    return agent(name, settings, model="sandbox/demo", tools=tools)


@pytest.mark.parametrize(
    ("toml", "fault"),
    [
        (using("a"), "agents.a.tools: agents may not call in a cycle: a -> a"),
        (
            using("b") + using("t", name="b") + using("a", name="c") + '[tools.t]\nagent = "c"',
            "cycle: a -> b -> c -> a",
        ),
        (using("wether") + f"[tools.weather]\n{URL}", "the nearest known one is 'weather'"),
        ('[tools.t]\nagent = "sandbx"', "tools.t.agent: unknown agent 'sandbx'"),
        ('[tools.t]\ndescription = "?"', "tools.t: give exactly one of url, mcp_url"),
        (f"[tools.t]\n{URL}\n{MCP}", "tools.t: give exactly one of"),
        ('[tools.t]\nulr = "x"', "unknown key 'ulr'; the nearest known one is 'url'"),
        (f'[tools.t]\n{URL}\nallow = ["x"]', "allow applies only beside mcp_url or mcp_command"),
        (f"[tools.t]\n{MCP}", "tools.t: list the server's tools that agents may call in `allow`"),
        (f'[tools.t]\n{URL}\nheaders_env = {{ x = "UNSET" }}', "UNSET is not set"),
        (
            using("t", "kit") + f'[tools.t]\n{URL}\n[tools.kit]\n{MCP}\nallow = ["t"]',
            "agents.a.tools: t and kit both offer a tool named 't'",
        ),
        (
            f'[tools.t]\n{URL}\nparameters = {{ required = "x" }}',
            "tools.t.parameters: not a valid JSON Schema: $.required:",
        ),
        (f'[tools.t]\n{URL}\nparameters = {{ type = "array" }}', "a tool takes an object"),
        (f'[tools.t]\n{URL}\nparameters.city.type = "string"', "under `properties`"),
        (f'[tools.t]\n{URL}\nparameters.items."$ref" = "#/$defs/x"', "is not in this schema"),
        (f'[tools.t]\n{URL}\nneeds_approval = "yes"', "tools.t.needs_approval: should be true"),
        (
            f'[tools.t]\n{MCP}\nallow = ["pay"]\nneeds_approval = ["pya"]',
            "tools.t.needs_approval: unknown tool 'pya'",
        ),
        (
            using("b") + using("t", name="b") + f"[tools.t]\n{URL}\nneeds_approval = true",
            "agents.a.tools: b cannot be nested, because its tool t needs approval",
        ),
        (f'[tools.t]\n{URL}\nparameters = {{ "$ref" = "#/x", x = [] }}', "'#/x' is not a valid"),
        (f'[tools.t]\n{URL}\nparameters = {{ "$ref" = "#/x", x."$ref" = "y" }}', "'y' is not in"),
        (f'[tools.t]\n{URL}\nparameters.items.pattern = "(a{{999}}){{999}}"', "repeats too much"),
        (using(settings="reasoning = { budgetTokens = 9 }"), "known one is 'budget_tokens'"),
        (using(settings='stream_chunks = "no"'), "agents.a.stream_chunks: should be true, false"),
    ],
)
def test_a_fault_is_one_line(write_config, toml, fault):
    result = CliRunner().invoke(main, ["check", str(write_config(toml))])

    (line,) = result.output.splitlines()
    assert result.exit_code == 1
    assert fault in line


def test_a_remote_reference_is_refused_without_being_fetched(write_config, cleanup):
    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
    remote = f"http://127.0.0.1:{listener.getsockname()[1]}/schema.json"
    toml = f'[tools.t]\n{URL}\nparameters.properties.x."$ref" = "{remote}"'

    result = CliRunner().invoke(main, ["check", str(write_config(toml))])

    assert "is not in this schema" in result.output
    assert select.select([listener], [], [], 0)[0] == []


def test_only_a_tool_that_reaches_outside_needs_guarding(write_config):
    assert not load_config(None, {}).needs_guarding
    assert load_config(write_config(f"[tools.t]\n{URL}"), {}).needs_guarding
    assert load_config(write_config(f'[tools.t]\n{MCP}\nallow = ["x"]'), {}).needs_guarding


@pytest.mark.slow
def test_a_gateway_without_tools_of_its_own_imports_neither_jsonschema_nor_mcp():
    program = (
        "import sys, gateway.cli as cli, gateway.service.service as service;"
        "service.Service(cli.load_config(None, {}));"
        "print({'jsonschema', 'mcp'} & sys.modules.keys())"
    )

    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
