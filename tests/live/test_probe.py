"""`gateway probe` on a real model, which is too small to pass every check."""

import re

import pytest

from tests.probe.support import probe

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]  # it may wait for the download


def test_the_probe_tells_what_a_small_model_can_do(ollama_url, write_config):
    config = write_config(f"""
        [providers.live]
        type = "ollama"
        base_url = "{ollama_url}"
        [models.smol]
        targets = ["live/smol"]
        temperature = 0
    """)

    run = probe("smol", "--config", config)

    print(run.stdout)  # for `-s`
    rows = (re.split(r" {2,}", line) for line in run.stdout.splitlines())
    statuses = {row[0]: row[1] for row in rows if len(row) > 1}
    assert [statuses[name] for name in ("text", "structured", "stop")] == ["ok"] * 3
    assert (statuses["image"], run.returncode) == ("FAILED", 1)
