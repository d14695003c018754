"""The routes that a page's requests take, and how long an outage lasts.

The outages here are short, on a gateway with short timings. browser/test sits through five minutes
on the default timings with a simulated clock, and `REAL_TIME=1 pytest --timeout 600` does so here.
"""

import os
import time
from typing import NamedTuple

import pytest

from tests.browser.network import Outage

REAL_TIME = bool(os.environ.get("REAL_TIME"))

# An attempt then starts every 0.5 s, so an outage sees more than a browser's six connections.
SHORT_TIMINGS = "[streams]\nheartbeat_seconds = 0.5\ndisconnect_grace_seconds = 15\n"
TIMINGS = "" if REAL_TIME else SHORT_TIMINGS


class Route(NamedTuple):
    engine: str
    http2: bool
    latency: float

    def __str__(self):
        return f"{self.engine}-{'h2' if self.http2 else 'h1'}{'-slow' if self.latency else ''}"


ROUTES = [
    Route("chromium", http2=False, latency=0.03),
    Route("firefox", http2=True, latency=0),
    Route("chromium", http2=True, latency=0.03),
    Route("firefox", http2=False, latency=0.03),
]
on_every_route = pytest.mark.parametrize("route", ROUTES, ids=str)
in_chromium = pytest.mark.parametrize("route", ROUTES[:1], ids=str)


def in_outages(*kinds):
    return pytest.mark.parametrize("kind", kinds or Outage, ids=lambda kind: kind.name)


def sit_out_a_long_outage():
    time.sleep(300 if REAL_TIME else 4.5)


def mint(gateway, subject):
    grant = {"models": ["*/*"], "agents": ["*"], "subject": subject, "ttlSeconds": 3600}
    return gateway.post("/v1/tokens", json=grant).raise_for_status()
