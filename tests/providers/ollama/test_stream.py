"""The oddities of Ollama's stream. The fixtures are written, not recorded."""

from tests.providers.replay import replay


def test_an_error_line():
    assert replay("ollama", b'{"error":"out of memory"}\n').finish == "error: provider_error"


def test_the_last_line_may_carry_content_and_no_counts():
    outcome = replay("ollama", b'{"message":{"content":"Hi"},"done":true}')

    assert (outcome.joined("delta"), outcome.finish, outcome.usage) == ("Hi", "stop", None)
