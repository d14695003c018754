"""The routes that a page's requests take, and how long an outage lasts.

The outages here are short, on a gateway with short timings. browser/test sits through five minutes
on the default timings with a simulated clock, and `REAL_TIME=1 pytest --timeout 600` does so here.
"""

import os
import time
from typing import NamedTuple

import pytest

from tests.browser.network import Outage
from tests.support.servers import eventually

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

# The client sends a spare request beside one that is slow, as any can be on a busy machine. For a
# test that counts requests or plans the fate of each, the timers for that never fire.
_NO_LONG_TIMERS = """
    const startTimer = setTimeout;
    window.setTimeout = (then, milliseconds = 0) =>
        milliseconds < 2000 && startTimer(then, milliseconds);
"""
without_spares = pytest.mark.parametrize("timers", [_NO_LONG_TIMERS], ids=["no spares"])


def in_outages(*kinds):
    return pytest.mark.parametrize("kind", kinds or Outage, ids=lambda kind: kind.name)


def sit_out_a_long_outage():
    time.sleep(300 if REAL_TIME else 4.5)


def mint(gateway, subject, seconds=3600):
    grant = {"models": ["*/*"], "agents": ["*"], "subject": subject, "ttlSeconds": seconds}
    grant |= {"restart": True, "providerTools": True}
    return gateway.post("/v1/tokens", json=grant).raise_for_status()


def wait_until_expired(gateway, token):
    bearer = {"authorization": f"Bearer {token}"}
    eventually(lambda: gateway.get("/v1/models", headers=bearer).status_code == 401)
