"""The manual's example of the `anthropic` package runs."""

from tests.test_docs import examples


def test_the_example_streams_an_answer(serve, capsys, monkeypatch):
    gateway = serve(GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND="100000")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (code,), names = examples("docs/messages.md", "python"), {}

    exec(code.replace("http://127.0.0.1:8080", gateway.url), names)

    names["client"].close()
    assert "You said: “Hello!”" in capsys.readouterr().out
