import base64

from tests.support.client import of_type, text_of
from tests.support.products import cited_texts, tool_steps


def test_the_search_model_searches_cites_and_draws(sandbox):
    events = sandbox.events(model="sandbox/search", prompt="Lisbon?")
    done = events[-1]

    assert tool_steps(events) == [
        ("web_search", "running"),
        ("web_search", "done"),
        ("image_generation", "running"),
        ("image_generation", "done"),
    ]
    assert of_type("provider-tool", events)[0]["input"] == {"query": "Lisbon?"}
    assert cited_texts(text_of(events), done) == [
        ("https://example.com/lisbon", "Lisbon 🌉 stands on seven hills."),
        ("https://example.org/trams", "Tram 28 climbs past the Sé."),
    ]
    assert base64.b64decode(done["files"][0]["data"]).startswith(b"\x89PNG")
    assert done["usage"]["providerToolUses"] == {"web_search": 1, "image_generation": 1}
    for kind in "source", "citation", "file":
        assert [{"type": kind} | each for each in done[f"{kind}s"]] == of_type(kind, events)


def test_a_client_that_chose_its_events_finds_the_rest_in_the_ending(sandbox):
    events = sandbox.events(model="sandbox/search", streamChunks={"reasoning": True})

    assert {event["type"] for event in events} == {"start", "delta", "done"}
    assert [len(events[-1][key]) for key in ("sources", "citations", "files")] == [2, 2, 1]
