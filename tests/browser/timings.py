"""The real default timings, all shortened by one factor so that the tests stay quick.

The client derives its own from the gateway's. `TIME_SCALE=1 pytest tests/browser` takes real time.
"""

import os
import re
import time
from pathlib import Path

from gateway.config.schema import StreamSettings

GUIDE = (Path(__file__).parents[2] / "docs" / "browser.md").read_text(encoding="utf-8")
SCALE = float(os.environ.get("TIME_SCALE", "0.25"))
DEFAULTS = StreamSettings()
LONGEST_OUTAGE_SECONDS = int(re.search(r"up to \*\*(\d+) seconds\*\*", GUIDE)[1])

SCALED_STREAMS = f"""
[streams]
heartbeat_seconds = {DEFAULTS.heartbeat_seconds * SCALE}
disconnect_grace_seconds = {DEFAULTS.disconnect_grace_seconds * SCALE}
"""


def sit_out_the_longest_outage():
    time.sleep(LONGEST_OUTAGE_SECONDS * SCALE)
