"""Anthropic's errors and statuses. `../contract` has what all formats share."""

import anthropic
import pytest

from tests.formats.messages.support import OSLO, USER, arguments_in, events_of, post
from tests.support.provider import Held, Raw
from tests.support.wires import Answer, Call

CUT_CALL = Call("call_2", "weather", '{"city": "Ro')


@pytest.mark.parametrize("wire", ["anthropic", "openai-chat"])
def test_a_call_before_a_cut_never_parses_or_ends(gateway, provider, wire):
    provider.script(Held(Answer(calls=[OSLO, CUT_CALL]), "call_2").cut())

    events = events_of(post(gateway, f"{wire}/m", stream=True))

    assert "".join(arguments_in(events)) == '{"city": "Oslo"'
    assert [e["type"] for e in events if "delta" not in e["type"]] == [
        "message_start",
        "content_block_start",
        "error",
    ]


@pytest.mark.parametrize("wire", ["anthropic", "openai-chat"])
def test_a_broken_call_raises(ask, client, provider, wire):
    provider.script(Answer(calls=[CUT_CALL]))

    with pytest.raises(anthropic.APIStatusError, match="is unusable"):
        ask(client, f"{wire}/m")


@pytest.mark.parametrize("wire", ["anthropic", "openai-chat"])
def test_the_limit_accounts_for_a_call_that_was_never_sent(ask, client, provider, wire):
    provider.script(Answer(calls=[OSLO, CUT_CALL], hits_limit=True))

    message = ask(client, f"{wire}/m")

    assert (message.stop_reason, [call.id for call in message.content]) == ("max_tokens", [OSLO.id])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("refusal", "status", "kind", "retry"),
    [
        (Raw({}, 529), 529, "overloaded_error", "true"),
        (Raw({}, 429), 429, "rate_limit_error", "true"),
        (Raw({}, 401), 502, "api_error", "false"),
        (Raw({"error": {"message": "no"}}, 400), 400, "invalid_request_error", "false"),
    ],
)
def test_a_failure_before_content_has_a_status(
    gateway, provider, stream, refusal, status, kind, retry
):
    provider.script(refusal)

    response = post(gateway, "anthropic/m", stream=stream)

    assert (response.status_code, response.headers["x-should-retry"]) == (status, retry)
    assert (response.json()["type"], response.json()["error"]["type"]) == ("error", kind)


def test_a_full_context_is_told_in_anthropics_words(gateway, provider):
    error = {"code": "context_length_exceeded", "message": "maximum context length is 8192 tokens"}
    provider.script(Raw({"error": error}, 400))

    message = post(gateway, "openai-chat/m").json()["error"]["message"]

    assert message.startswith("prompt is too long: ")


@pytest.mark.parametrize("wire", ["anthropic", "openai-chat"])
def test_a_whole_answer_is_retried_after_a_cut(sdk, serve, provider, wire):
    client = sdk(serve(provider.section(wire, retries=1, max_retry_wait_seconds=0.01)))
    provider.script(Held(Answer("Hello there."), "Hello").cut(), Answer("Again."))

    message = client.messages.create(model=f"{wire}/m", max_tokens=9, messages=[USER])

    assert [block.text for block in message.content] == ["Again."]
