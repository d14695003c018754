"""What an agent's ending gathers from its turns."""

from gateway.model.agent_run_state import RunState

PAGE = {"id": "src_1", "url": "https://example.com/"}
FILE = {"id": "file_1", "mediaType": "image/png", "data": "cG5n"}


def artifacts_of(trips):
    checkpoints = [{"type": "trip", "runId": "run_1", "done": done} for done in trips]
    return RunState.restored(checkpoints).artifacts()


def turn(text, start, end, **more):
    cited = [{"sourceId": "src_1", "start": start, "end": end}]
    return {"message": {"content": text}, "sources": [PAGE], "citations": cited, **more}


def test_citations_index_all_the_turns_joined_as_javascript_counts():
    artifacts = artifacts_of([turn("😀 One.", 3, 7, files=[FILE]), turn(" Two.", 1, 5)])

    assert [(cited["start"], cited["end"]) for cited in artifacts["citations"]] == [(3, 7), (8, 12)]
    assert (artifacts["sources"], artifacts["files"]) == ([PAGE], [FILE])


def test_a_runs_ending_has_what_its_trip_streamed(serve):
    toml = '[agents.reader]\nmodel = "sandbox/search"'
    gateway = serve(toml, GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND="10000")

    direct, run = gateway.ending(model="sandbox/search"), gateway.ending(agent="reader")

    assert (run["sources"], run["citations"]) == (direct["sources"], direct["citations"])


def test_a_plain_run_gains_no_field():
    assert artifacts_of([{"message": {"content": "Hello."}}]) == {}
