import base64

from tests.support.artifacts import cited_texts, tool_steps
from tests.support.client import of_type, text_of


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


def test_the_demo_model_uses_the_tools_that_it_is_given(sandbox):
    search = {"type": "web_search", "blockedDomains": ["example.com"]}

    events = sandbox.events(model="sandbox/demo", providerTools=[search, "code_execution"])

    assert [source["url"] for source in events[-1]["sources"]] == ["https://example.org/trams"]
    assert events[-1]["usage"]["providerToolUses"] == {"web_search": 1, "code_execution": 1}


def test_it_uses_none_when_tools_are_forbidden(sandbox):
    events = sandbox.events(model="sandbox/demo", providerTools=["web_fetch"], toolChoice="none")

    assert (tool_steps(events), events[-1]["finishReason"]) == ([], "stop")


def test_a_second_turn_follows_one_with_a_search_and_a_picture(sandbox):
    history = [{"role": "user", "content": "Lisbon?"}]
    history += [sandbox.ending(model="sandbox/search", messages=history)["message"]]

    events = sandbox.events(
        model="sandbox/search", messages=[*history, {"role": "user", "content": "Porto?"}]
    )

    assert of_type("provider-tool", events)[0]["input"] == {"query": "Porto?"}


def test_it_searches_before_it_calls_the_callers_tool(sandbox):
    events = sandbox.events(model="sandbox/search", tools=[{"name": "write_file"}])

    assert of_type("source", events)
    assert [call["name"] for call in of_type("tool-call", events)] == ["write_file"]
