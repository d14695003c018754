"""Clients that send too much or too slowly are cut off, before any credential is checked."""

import json
import socket
from urllib.parse import urlsplit

import pytest

from tests.support.provider import Held
from tests.support.servers import API_KEY, KEYS, eventually
from tests.support.wires import Answer

POST = b"POST /v1/stream HTTP/1.1\r\nhost: localhost\r\n"
WITH_KEY = POST + f"authorization: Bearer {API_KEY}\r\n".encode()


def connect(gateway):
    return socket.create_connection(("127.0.0.1", urlsplit(gateway.url).port), timeout=20)


def until_closed(gateway, data):
    with connect(gateway) as connection:
        connection.sendall(data)
        return b"".join(iter(lambda: connection.recv(65536), b""))


@pytest.mark.parametrize(
    ("sent", "statuses"),
    [
        (b"", []),
        (POST + b"x: ", [408]),
        (WITH_KEY + b"content-length: 9\r\n\r\n{", [408]),
        (POST + b"content-length: 9\r\n\r\n{", [401]),
        (b"GET /healthz HTTP/1.1\r\n\r\nGET /hea", [200, 408]),
    ],
)
def test_a_request_that_stalls_is_cut_off(serve, sent, statuses):
    gateway = serve("[server]\nrequest_timeout_seconds = 0.2", **KEYS)

    responses = until_closed(gateway, sent).split(b"HTTP/1.1 ")[1:]

    assert [int(response[:3]) for response in responses] == statuses


def test_a_stream_is_not_held_to_the_time_for_its_request(serve, provider):
    timings = "[server]\nrequest_timeout_seconds = 0.2\n[streams]\nheartbeat_seconds = 0.1"
    gateway = serve(provider.section("anthropic", "p") + timings)
    held = provider.script(Held(Answer("One two"), "One"))

    with gateway.start(model="p/m") as stream:
        stream.until_heartbeats(5)
        held.resume()
        assert stream.until("done")


@pytest.mark.parametrize("start", [POST, POST + b"transfer-encoding: chunked\r\n\r\n0\r\n"])
def test_endless_headers_or_trailers_are_cut_off(serve, start):
    with connect(serve(**KEYS)) as connection, pytest.raises(ConnectionError):  # noqa: PT012
        connection.sendall(start)
        for _ in range(64):
            connection.sendall(b"ab: cd\r\n" * 2**17)


def test_a_stray_line_end_after_a_body_does_not_cut_its_stream(serve, provider):
    timings = "[server]\nrequest_timeout_seconds = 0.2\n[streams]\nheartbeat_seconds = 0.1"
    gateway = serve(provider.section("anthropic", "p") + timings)
    provider.script(Held(Answer("One two"), "One"))
    body = b'{"model": "p/m", "prompt": "Hi"}'

    with connect(gateway) as connection, connection.makefile("rb") as lines:
        connection.sendall(POST + b"content-length: %d\r\n\r\n%b" % (len(body), body))
        assert b"event: delta\n" in lines
        connection.sendall(b"\r\n")
        assert all(b": \n" in lines for _ in range(5))


def test_a_head_that_is_too_large_is_told_why(serve):
    response = until_closed(serve(), POST + b"x: " + b"y" * (128 * 1024 - len(POST)))

    head, _, body = response.partition(b"\r\n\r\n")
    assert (head[9:12], json.loads(body)["error"]["code"]) == (b"431", "too_large")


def test_a_client_may_leave_with_a_request_pipelined_behind_its_stream(spawn, provider):
    gateway = spawn(provider.section("anthropic", "p") + "[streams]\ndisconnect_grace_seconds = 0")
    provider.script(Held(Answer("One two"), "One"))
    stream = b"GET /v1/stream?model=p/m&prompt=Hi HTTP/1.1\r\nhost: localhost\r\n\r\n"

    with connect(gateway) as connection, connection.makefile("rb") as lines:
        connection.sendall(stream + b"GET /healthz HTTP/1.1\r\n\r\n")
        assert b"event: delta\n" in lines

    eventually(lambda: gateway.metric("gateway_streams_total", outcome="abandoned"))
    assert "Traceback" not in gateway.log


@pytest.mark.parametrize("route", ["/v1/complete", "/v1/chat/completions", "/v1/ai-sdk/chat"])
def test_too_many_messages_are_refused_by_their_number(serve, route):
    message = {"role": "user", "content": "a"} | ({"parts": []} if "ai-sdk" in route else {})

    status, _, reason = serve().refusal(route, model="sandbox/demo", messages=[message] * 50_001)

    assert (status, reason) == (400, "messages: should have at most 50000 items")
