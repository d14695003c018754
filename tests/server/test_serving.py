"""The running process: how it starts, and how it drains on a signal."""

import re
import signal
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from gateway.config.loading import load_config
from gateway.model.errors import ConfigError
from tests.support.client import text_of
from tests.support.provider import Held
from tests.support.servers import eventually, is_listening
from tests.support.wires import Answer

COUNTING = Answer("One two three")


def test_sigterm_lets_open_streams_finish_and_refuses_new_ones(spawn, provider):
    gateway = spawn(provider.section("anthropic", "p") + "[streams]\nheartbeat_seconds = 0.1")
    held = provider.script(Held(COUNTING, "One"))
    with gateway.start(model="p/m") as stream:
        stream.until("delta")
        gateway.process.send_signal(signal.SIGTERM)
        eventually(lambda: gateway.get("/readyz").status_code == 503)

        refused = gateway.post("/v1/stream", json={"model": "p/m", "prompt": "Hi"})
        assert (refused.status_code, refused.json()["error"]["retryable"]) == (503, True)
        assert gateway.get("/healthz").status_code == 200
        with gateway.resume(stream.ids[-1]) as resumed:
            resumed.until_heartbeats(8)  # past the point where sse-starlette would cut it
            held.resume()
            assert text_of(resumed.finish()) == " two three"
        assert stream.until("done")["finishReason"] == "stop"

    assert gateway.process.wait(20) == 0


@pytest.mark.parametrize(("number", "seconds"), [(signal.SIGTERM, 0.2), (signal.SIGINT, 600)])
def test_without_recovery_a_stream_that_outlasts_the_drain_fails(spawn, provider, number, seconds):
    settings = f"[server]\ndrain_seconds = {seconds}\n[streams]\nrecover = false"
    gateway = spawn(provider.section("anthropic", "p") + settings)
    provider.script(Held(COUNTING, "One"))
    with gateway.start(model="p/m", streamChunks=False) as stream:
        stream.until("delta")
        gateway.process.send_signal(number)
        _, _, error = stream.finish()

    assert (error["type"], error["code"], error["retryable"]) == ("error", "unavailable", True)
    gateway.process.wait(20)
    assert "Traceback" not in gateway.log


def test_workers_leave_with_a_supervisor_that_is_killed(spawn, redis):
    gateway = spawn(f'[streams]\nstore = "{redis.url}"', "--workers", "2")

    gateway.process.kill()

    eventually(lambda: not is_listening(urlsplit(gateway.url).port))


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_start_that_fails_says_why_and_exits_with_a_failure(redis, workers):
    env = {
        "OPENAI_API_KEY": "key",
        "SSL_CERT_FILE": "/nowhere.pem",
        "GATEWAY__STREAMS__STORE": redis.url,
    }
    command = [sys.executable, "-m", "gateway", "serve", "--port", "0", "--workers", workers]

    serve = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)

    assert (serve.returncode, serve.stderr.startswith("Error: SSL_CERT_FILE")) == (1, True)


@pytest.mark.parametrize(
    ("ending", "complaint"),
    [
        ("?protocol=3", "`protocol`"),
        ("?decode_responses=true", "`decode_responses`"),
        ("/prod", "a database's number"),
        ("?socket_timeout=0.5", "`socket_timeout`"),
        ("?ssl_cert_reqs=none", "'ssl_cert_reqs'"),
    ],
)
def test_a_redis_url_that_cannot_be_honoured_is_named(ending, complaint):
    with pytest.raises(ConfigError, match=complaint):
        load_config(None, {"GATEWAY__STREAMS__STORE": f"redis://cache:6379{ending}"})


def test_a_variable_that_looks_like_a_typo_is_named(spawn):
    typos = {"GATEWAY_API_KEY": "k", "GATEWAY_STREAMS_STORE": "memory", "GATEWAY_PORT": "80"}
    not_ours = {"GATEWAY_SITE": "a", "GATEWAY_SERVICE_HOST": "b", "GATEWAY_TOKEN_SECRET2": "c" * 32}

    log = spawn('[auth]\ntoken_secret_env = "GATEWAY_TOKEN_SECRET2"', **typos, **not_ours).log

    assert re.findall(r"(\w+) is set but not read; did you mean (\w+)", log) == [
        ("GATEWAY_API_KEY", "GATEWAY_API_KEYS"),
        ("GATEWAY_PORT", "GATEWAY_HTTP_PORT"),
        ("GATEWAY_STREAMS_STORE", "GATEWAY__STREAMS__STORE"),
    ]
