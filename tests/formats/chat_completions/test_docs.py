"""The manual's example of the `openai` package runs."""


def test_the_openai_example_runs_its_tool_loop(example, capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    names = {}

    exec(example("python"), names)

    names["client"].close()
    assert "The tool returned: 4 °C, rain" in capsys.readouterr().out
