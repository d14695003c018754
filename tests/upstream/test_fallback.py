"""Retries, fallback and timeouts, with providers that refuse, stall and reset."""

import time

import pytest

from tests.support.client import of_type, text_of
from tests.support.provider import Dripping, FakeProvider, Held, Paced, Raw
from tests.support.servers import free_port
from tests.support.wires import Answer, Call, sse

OVERLOADED = Raw({"error": {"type": "overloaded_error", "message": "Overloaded"}}, 529)
COUNTING = Answer("One two three")


@pytest.fixture
def backup(cleanup):
    backup = cleanup.enter_context(FakeProvider())
    backup.script(Answer("From the backup."))
    return backup


@pytest.fixture
def with_alias(serve, provider, backup):
    def start(alias="", **settings):
        first = provider.section(
            "anthropic", "first", **{"max_retry_wait_seconds": 0.01} | settings
        )
        second = backup.section("openai-chat", "second")
        return serve(f'{first}{second}[models.smart]\ntargets = ["first/a", "second/b"]\n{alias}')

    return start


@pytest.mark.parametrize(
    "failure",
    [
        lambda: OVERLOADED,
        lambda: Raw(b"<html>Bad Gateway</html>", 502),
        lambda: Raw(status=429),
        lambda: Raw(sse(OVERLOADED.body | {"type": "error"})),
        lambda: Held(COUNTING, "message_start").cut().cut(),
        lambda: Held(COUNTING, "message_start").reset().reset(),
        lambda: Held(COUNTING, "message_start"),
    ],
    ids=["529", "502", "429", "error after 200", "cut", "reset", "silence"],
)
def test_a_temporary_failure_is_retried_and_then_falls_over(with_alias, provider, failure):
    gateway = with_alias(retries=1, idle_timeout_seconds=1.5)
    provider.script(failure())

    events = gateway.events(model="smart")

    assert text_of(events) == "From the backup."
    assert (events[-1]["provider"], events[-1]["model"]) == ("second", "b")
    assert len(provider.requests) == 2
    assert gateway.metric("gateway_retries_total", provider="first") == 1
    assert gateway.metric("gateway_fallbacks_total", provider="first") == 1


def test_an_unreachable_provider_falls_over_and_its_address_stays_private(with_alias):
    port = free_port()
    gateway = with_alias(base_url=f"http://127.0.0.1:{port}")

    assert gateway.ending(model="smart")["provider"] == "second"
    error = gateway.ending(model="first/a")
    assert (error["code"], error["retryable"]) == ("provider_error", True)
    assert str(port) not in error["message"]


def test_a_bad_request_is_neither_retried_nor_passed_on(with_alias, provider, backup):
    provider.script(Raw({"error": {"type": "invalid_request_error", "message": "No."}}, 400))

    error = with_alias(retries=2).ending(model="smart")

    assert (error["code"], error["status"], error["message"]) == ("invalid_request", 400, "No.")
    assert (len(provider.requests), len(backup.requests)) == (1, 0)


def test_a_bad_key_falls_over_without_a_retry(with_alias, provider):
    provider.script(Raw(status=401))

    assert with_alias(retries=2).ending(model="smart")["provider"] == "second"
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    ("answer", "marker"),
    [
        (COUNTING, "One"),
        (Answer(reasoning="Hmm so"), "Hmm"),
        (Answer(calls=[Call("call_1", "f", '{"a":12345}')]), "partial_json"),
    ],
)
def test_content_that_was_sent_rules_out_another_attempt(
    with_alias, provider, backup, answer, marker
):
    provider.script(Held(answer, marker).cut())

    error = with_alias(retries=2).ending(model="smart")

    assert (error["code"], error["usage"]["input"]) == ("incomplete", 11)
    assert (len(provider.requests), len(backup.requests)) == (1, 0)


def test_content_that_the_client_never_saw_does_not(with_alias, provider):
    gateway = with_alias()
    provider.script(Held(Answer("One two", "Hmm so"), "Hmm").cut(), Held(COUNTING, "One").cut())

    lean = gateway.events(model="smart", streamChunks=False)
    collected = gateway.post("/v1/complete", json={"model": "smart", "prompt": "Hi"}).json()

    assert text_of(lean) == collected["message"]["content"] == "From the backup."


def test_the_final_error_lists_the_attempts(with_alias, provider, backup):
    provider.script(OVERLOADED)
    backup.script(Raw({"error": {"message": "Slow down."}}, 429, {"retry-after": "7"}))

    assert with_alias(retries=1).ending(model="smart") == {
        "type": "error",
        "code": "rate_limited",
        "message": "Slow down.",
        "retryable": True,
        "status": 429,
        "retryAfterSeconds": 7,
        "provider": "second",
        "attempts": [
            {"provider": "first", "model": "a", "code": "overloaded", "status": 529},
            {"provider": "first", "model": "a", "code": "overloaded", "status": 529},
            {"provider": "second", "model": "b", "code": "rate_limited", "status": 429},
        ],
    }


def test_retry_after_is_honoured_up_to_the_cap(with_alias, provider):
    gateway = with_alias(retries=1, max_retry_wait_seconds=2)
    provider.script(Raw(status=429, headers={"retry-after": "1"}), COUNTING)
    asked_at = time.monotonic()

    assert gateway.ending(model="smart")["provider"] == "first"
    assert time.monotonic() - asked_at > 0.99

    provider.script(Raw(status=429, headers={"retry-after": "3600"}), COUNTING)
    assert gateway.ending(model="smart")["provider"] == "second"


def test_a_target_that_keeps_failing_is_skipped_unless_no_other_is_left(
    with_alias, provider, backup
):
    gateway = with_alias("skip_after_failures = 2")
    provider.script(OVERLOADED, OVERLOADED, COUNTING)

    assert [gateway.ending(model="smart")["provider"] for _ in range(4)] == ["second"] * 4
    assert len(provider.requests) == 2
    backup.script(OVERLOADED)
    assert gateway.ending(model="smart")["provider"] == "first"


def test_a_skipped_target_is_tried_again_after_a_while(with_alias, provider):
    gateway = with_alias("skip_after_failures = 1\nskip_seconds = 0")
    provider.script(OVERLOADED, COUNTING)

    assert [gateway.ending(model="smart")["provider"] for _ in range(2)] == ["second", "first"]


def test_a_target_that_cannot_honour_the_request_is_passed_over(with_alias, provider):
    sound = {"type": "file", "mediaType": "audio/wav", "data": "AAAA"}

    done = with_alias().ending(model="smart", messages=[{"role": "user", "content": [sound]}])

    assert (done["provider"], provider.requests) == ("second", [])


def test_a_stall_in_mid_answer_is_a_timeout_that_closes_the_connection(with_alias, provider):
    provider.script(Held(COUNTING, "One"))

    events = with_alias(idle_timeout_seconds=1.5).events(model="smart")

    assert (text_of(events), events[-1]["code"]) == ("One", "timeout")
    assert "idle_timeout_seconds" in events[-1]["message"]
    assert provider.request().hung_up.wait(10)


def test_steady_tokens_outlast_the_idle_timeout_but_not_the_total(with_alias, provider):
    provider.script(Paced(Answer("word " * 1000), 0.02))

    events = with_alias(idle_timeout_seconds=1.5, total_timeout_seconds=2).events(model="smart")

    assert of_type("delta", events)
    assert "total_timeout_seconds" in events[-1]["message"]


@pytest.mark.parametrize("afterwards", [Held.reset, lambda held: held], ids=["reset", "left open"])
def test_a_finished_answer_is_done_whatever_becomes_of_the_connection(
    with_alias, provider, afterwards
):
    held = provider.script(Held(COUNTING, "three", "message_stop"))
    with with_alias().start(model="smart") as stream:
        held.resume()
        while stream.until("usage")["usage"]["output"] != 7:
            pass
        afterwards(held)

        assert stream.until("done")["provider"] == "first"


def test_stop_during_a_backoff_is_a_clean_stop(with_alias, provider):
    provider.script(Raw(status=429, headers={"retry-after": "50"}))
    gateway = with_alias(retries=1, max_retry_wait_seconds=60)
    with gateway.start(model="smart") as stream:
        provider.request()
        gateway.delete(f"/v1/streams/{stream.id}")

        assert stream.until("done")["finishReason"] == "cancelled"
    assert len(provider.requests) == 1


TOO_LONG = Raw({"error": {"message": "Too long.", "code": "context_length_exceeded"}}, 400)


def chain(serve, provider, *models):
    targets = ", ".join(f'"p/{model}"' for model in models)
    return serve(provider.section("openai-chat", "p") + f"[models.smart]\ntargets = [{targets}]")


def test_a_fallback_whose_context_is_too_small_is_passed_over(serve, provider):
    gateway = chain(serve, provider, "first", "small", "large")

    provider.script(OVERLOADED, TOO_LONG, COUNTING)
    assert gateway.ending(model="smart")["model"] == "large"

    # The history suits the first target, so the client should try again and not shorten it.
    provider.script(OVERLOADED, TOO_LONG)
    assert gateway.ending(model="smart")["code"] == "overloaded"

    provider.script(TOO_LONG, COUNTING)
    assert gateway.ending(model="smart")["code"] == "context_length"


def test_keep_alive_comments_do_not_put_off_the_first_token_timeout(with_alias, provider):
    gateway = with_alias("first_token_seconds = 0.5", retries=2)
    provider.script(Dripping(b': keep-alive\n\nevent: ping\ndata: {"type": "ping"}\n\n'))

    done = gateway.ending(model="smart")

    assert (done["provider"], [a["code"] for a in done["attempts"]]) == ("second", ["timeout"])
    assert provider.request().hung_up.wait(10)


def test_a_providers_first_token_timeout_ends_with_the_first_token(with_alias, provider):
    gateway = with_alias(first_token_seconds=0.5)
    provider.script(Held(COUNTING, "message_start"), Paced(Answer("word " * 30), 0.02))

    assert "first_token_seconds" in gateway.ending(model="first/a")["message"]
    assert gateway.ending(model="first/a")["finishReason"] == "stop"


@pytest.mark.slow
def test_on_defaults_a_silent_target_is_left_within_90_seconds_unless_it_is_the_last(
    with_alias, provider
):
    gateway = with_alias(retries=2)
    held = provider.script(Held(COUNTING, "message_start"))
    with gateway.start(model="first/a") as last:
        provider.request()
        asked_at = time.monotonic()

        assert gateway.ending(model="smart")["provider"] == "second"
        assert time.monotonic() - asked_at < 90
        assert provider.request(1).hung_up.wait(10)
        held.resume()
        assert text_of(last.finish()) == COUNTING.text


def test_callers_who_give_up_on_a_silent_target_get_it_skipped(with_alias, provider):
    gateway = with_alias("skip_after_failures = 1")
    provider.script(Held(COUNTING, ""))
    with gateway.start(model="smart") as stream:
        provider.request()
        time.sleep(1.1)  # a quicker Stop says nothing about the target
        gateway.delete(f"/v1/streams/{stream.id}")
        stream.until("done")

    assert gateway.ending(model="smart")["provider"] == "second"
    assert len(provider.requests) == 1


def test_a_refusal_of_a_forced_tool_moves_an_alias_on(serve, provider):
    message = "tool_choice: type 'any' is not supported for this model"
    provider.script(Raw({"error": {"message": message}}, 400), Answer(calls=[Call("c", "now")]))
    alias = '[models.pair]\ntargets = ["anthropic/m", "gemini/m"]'

    gateway = serve(provider.sections() + alias)
    done = gateway.ending(model="pair", tools=[{"name": "now"}], toolChoice="required")

    assert (done["provider"], done["finishReason"]) == ("gemini", "tool_calls")


def test_an_exact_alias_wins_and_then_the_longer_pattern(serve, provider):
    names = {"claude-*": "any", "claude-haiku-*": "haiku", "claude-haiku-1": "exact"}
    aliases = (f'[models."{name}"]\ntargets = ["ollama/{to}"]\n' for name, to in names.items())
    gateway = serve(provider.sections() + "".join(aliases))

    asked = "claude-opus-1", "claude-haiku-2", "claude-haiku-1"

    assert [gateway.ending(model=name)["model"] for name in asked] == list(names.values())
