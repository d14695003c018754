"""The commands of docs/guides/budgets.md run as they are written."""

import os
import subprocess
import sysconfig

import pytest

from tests.support.servers import BASE_ENV, free_port, program
from tests.test_docs import ROOT, examples


@pytest.mark.slow
def test_from_no_keys_to_two_teams_with_budgets(tmp_path):
    program("curl"), program("openssl")
    port = free_port()
    (tmp_path / "teams.toml").write_text("".join(examples("docs/guides/budgets.md", "toml")))
    commands = "".join(examples("docs/guides/budgets.md", "sh")).replace(":8080", f":{port}")
    env = BASE_ENV | {
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]),
        "GATEWAY_DATA_DIR": str(tmp_path / "data"),
        "PYTHONPATH": str(ROOT),
        "GATEWAY_HTTP_PORT": str(port),
        "GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND": "1000",
    }
    script = f"trap 'kill $!; wait' EXIT\n{commands}"

    run = subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True
    )

    assert run.returncode == 0, run.stderr
    expected = [
        '"costUsd":0.',
        '"forbidden"',
        '"budget_exceeded"',
        '"key":"support","subject":"ann"',
    ]
    assert [text for text in [*expected, "support   ann"] if text not in run.stdout] == []
    assert '"research","sandbox/demo","1"' in (tmp_path / "usage.csv").read_text()
