"""A real model's answer is recorded, and replayed when the model has been stopped."""

import pytest

from tests.live.conftest import running_ollama
from tests.live.test_ollama import CAPITAL, PATHS, WEATHER

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]  # it may wait for the download

REQUESTS = [{"prompt": CAPITAL}, {"prompt": "What is the weather in London?", "tools": [WEATHER]}]


def answers(gateway):
    """Each request's events on each wire, without the stream's id."""
    return [
        gateway.events(model=f"{wire}/smol", maxTokens=40, **request)[1:]
        for wire in PATHS
        for request in REQUESTS
    ]


def test_answers_replay_to_the_same_events(serve, tmp_path):
    with running_ollama() as url:
        sections = (
            f'[providers.{wire}]\ntype = "{wire}"\nbase_url = "{url}{path}"\n'
            f'record = "{tmp_path / wire}"\n'
            for wire, path in PATHS.items()
        )
        recorded = answers(serve("".join(sections)))

    sections = (f'[providers.{w}]\ntype = "replay"\npath = "{tmp_path / w}"\n' for w in PATHS)

    assert answers(serve("".join(sections))) == recorded
    assert {events[-1]["type"] for events in recorded} == {"done"}
