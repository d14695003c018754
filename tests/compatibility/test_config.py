"""A configuration file written for the release."""

import subprocess
import sys

from tests.compatibility.support import SAMPLES
from tests.support.servers import BASE_ENV


def test_a_file_with_every_released_key_offers_what_it_did():
    command = [sys.executable, "-m", "gateway", "check", SAMPLES / "every-key.toml"]
    env = BASE_ENV | {"SAMPLE_API_KEYS": "one,two", "SAMPLE_SECRET": "secret"}
    released = (SAMPLES / "config-check.txt").read_text().splitlines()

    check = subprocess.run(command, env=env, capture_output=True, text=True)

    assert (check.returncode, check.stderr) == (0, "")
    assert [line for line in released if line not in check.stdout.splitlines()] == []
