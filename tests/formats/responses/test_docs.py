"""The manual's example runs."""


def test_the_example_runs_its_tool_loop_and_resumes(example, capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    names = {}

    exec(example("python", page="responses.md"), names)

    names["client"].close()
    assert "The tool returned: 4 °C, rain" in capsys.readouterr().out
