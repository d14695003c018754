"""Providers' refusals as stable codes. The bodies are written, not recorded."""

import json
import time
from email.utils import formatdate

import pytest

from gateway.providers.parsing.errors import http_error
from tests.providers.replay import replay
from tests.support.provider import PROVIDER_KEY, Raw
from tests.support.wires import sse


def refused(status, body, headers=None):
    return http_error(status, headers or {}, json.dumps(body).encode())


@pytest.mark.parametrize(
    ("status", "body", "code", "retryable"),
    [
        (
            400,
            {"error": {"type": "invalid_request_error", "message": "Why."}},
            "invalid_request",
            False,
        ),
        (
            422,
            {"detail": [{"msg": "Why.", "input": {"message": "private"}}]},
            "invalid_request",
            False,
        ),
        (
            400,
            {"error": {"code": "context_length_exceeded", "message": "Why."}},
            "context_length",
            False,
        ),
        (400, {"error": {"code": "model_not_found", "message": "Why."}}, "not_found", False),
        (404, {"error": "Why."}, "not_found", False),
        (401, {"detail": "Why."}, "provider_auth", False),
        (
            400,
            [{"error": {"message": "Why.", "details": [{"reason": "API_KEY_INVALID"}]}}],
            "provider_auth",
            False,
        ),
        (429, {"message": "Why."}, "rate_limited", True),
        (
            429,
            {"error": {"code": "insufficient_quota", "message": "Why."}},
            "provider_quota",
            False,
        ),
        (
            429,
            {"error": {"message": "Why.", "details": [{"violations": [{"quotaId": "XPerDay"}]}]}},
            "provider_quota",
            False,
        ),
        (
            429,
            {"error": {"type": "exceeded_current_quota_error", "message": "Why."}},
            "provider_quota",
            False,
        ),
        (500, {"message": "Why.", "type": "server_error"}, "provider_error", True),
        (529, {"error": {"type": "overloaded_error", "message": "Why."}}, "overloaded", True),
    ],
)
def test_a_refusal_gets_its_code_and_keeps_its_reason(status, body, code, retryable):
    expected = {"code": code, "message": "Why.", "retryable": retryable, "status": status}

    assert refused(status, body).failure() == expected


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("prompt is too long: 9 > 8", "context_length"),
        ("Input Tokens Exceeded: too many.", "context_length"),
        ("Please reduce the length of the messages.", "context_length"),
        ("exceeded max context length by 9 tokens", "context_length"),
        ("Your credit balance is too low.", "provider_quota"),
        ("The provided model identifier is invalid.", "not_found"),
    ],
)
def test_some_400s_are_known_only_by_their_words(message, code):
    assert str(refused(400, {"error": {"message": message}}).code) == code


def test_a_403_from_moderation_is_not_about_the_key():
    refusal = {"error": {"code": 403, "message": 'Your input was flagged for "violence".'}}

    assert str(refused(403, refusal).code) == "invalid_request"


def test_plain_text_and_the_refused_field_are_passed_on():
    assert http_error(404, {}, b"page not found\n").message == "page not found"
    assert (
        refused(422, {"detail": [{"loc": ["tools", 0], "msg": "Why."}]}).message == "tools.0: Why."
    )


def test_the_provider_can_forbid_a_retry():
    assert not refused(500, {}, {"x-should-retry": "false"}).retryable


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        ({"retry-after": "3"}, {}, 3),
        ({"retry-after": "3", "retry-after-ms": "1500"}, {}, 1.5),
        ({}, {"error": {"details": [{"retryDelay": "34.4s"}]}}, 34.4),
        ({"retry-after": "soon"}, {}, None),
    ],
)
def test_each_way_of_saying_when_to_retry(headers, body, seconds):
    assert refused(429, body, headers).retry_after_seconds == seconds


def test_retry_after_as_a_date():
    headers = {"retry-after": formatdate(time.time() + 600, usegmt=True)}

    assert refused(429, {}, headers).retry_after_seconds == pytest.approx(600, abs=30)


@pytest.mark.parametrize("echo", [PROVIDER_KEY, "sk-prov*********cdef", "x" * 990 + PROVIDER_KEY])
@pytest.mark.parametrize("status", [401, 200])
def test_no_part_of_a_key_reaches_the_client(gateway, provider, echo, status):
    provider.script(Raw({"error": {"message": f"Bad: {echo}."}}, status))

    message = gateway.ending(model="openai-chat/m")["message"]

    assert message.startswith("Bad: ")
    assert "sk-" not in message


@pytest.mark.parametrize("status", [400, 500, 200])
@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("Your 9 input tokens are over the maximum of 8.", "context_length"),
        ("The history overflows this model's context window.", "context_length"),
        ("The prompt length exceeds what is allowed.", "context_length"),
        ("This team is out of credits.", "provider_quota"),
        ("The workspace has reached its spending cap.", "provider_quota"),
        ("Billing must be enabled first.", "provider_quota"),
        ("Your account has been suspended.", "provider_auth"),
        ("That model was retired in May.", "not_found"),
    ],
)
def test_a_message_is_known_by_its_shape_under_any_status(status, message, code):
    body = {"error": {"message": message}}
    if status == 200:
        assert replay("openai-chat", sse(body)).finish == f"error: {code}"
    else:
        assert str(refused(status, body).code) == code


@pytest.mark.parametrize(
    ("status", "body", "headers", "code", "retryable"),
    [
        (400, {"message": "max_tokens exceeds the maximum of 8"}, {}, "invalid_request", False),
        (429, {"message": "Too many input tokens, please wait."}, {}, "rate_limited", True),
        (429, {"message": "Quota exceeded: see your billing details."}, {}, "rate_limited", True),
        (
            429,
            {"code": "token_quota_exceeded", "message": "Tokens per minute"},
            {},
            "rate_limited",
            True,
        ),
        (413, {"message": "TPM: Limit 10, Requested 11"}, {}, "rate_limited", False),
        (400, {}, {"x-amzn-errortype": "ServiceQuotaExceededException:x"}, "provider_quota", False),
        (400, {"type": "invalid_model"}, {}, "not_found", False),
        (498, {}, {}, "overloaded", True),
        (400, {}, {"x-should-retry": "true"}, "provider_error", True),
        (424, {"originalStatusCode": 400}, {}, "invalid_request", False),
        (429, {"metadata": {"raw": '{"code":"insufficient_quota"}'}}, {}, "provider_quota", False),
    ],
)
def test_the_status_alone_would_mislead(status, body, headers, code, retryable):
    error = refused(status, body, headers)

    assert (str(error.code), error.retryable, error.status) == (code, retryable, status)


@pytest.mark.parametrize("wire", ["openai-chat", "openai-responses", "anthropic"])
@pytest.mark.parametrize(
    "body",
    [
        {"base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}},
        {"code": 7, "msg": "insufficient balance"},
    ],
)
def test_an_error_in_a_vendors_own_envelope_under_a_200(wire, body):
    assert replay(wire, json.dumps(body).encode()).finish == "error: provider_quota"


@pytest.mark.parametrize(
    ("reason", "code"),
    [("PUP_LIMITED_DISABLED", "provider_auth"), ("MISSING_THOUGHT_SIGNATURE", "invalid_request")],
)
def test_a_finish_reason_that_is_an_error(reason, code):
    assert (
        replay("gemini", sse({"candidates": [{"finishReason": reason}]})).finish == f"error: {code}"
    )
