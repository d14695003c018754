"""What an agent's ending gathers from its turns."""

from gateway.agents.transcript import artifacts_of

PAGE = {"id": "src_1", "url": "https://example.com/"}
FILE = {"id": "file_1", "mediaType": "image/png", "data": "cG5n"}


def turn(text, start, end, **more):
    cited = [{"sourceId": "src_1", "start": start, "end": end}]
    return {"message": {"content": text}, "sources": [PAGE], "citations": cited, **more}


def test_citations_index_all_the_turns_joined_as_javascript_counts():
    produced = artifacts_of([turn("😀 One.", 3, 7, files=[FILE]), turn(" Two.", 1, 5)])

    assert [(cited["start"], cited["end"]) for cited in produced["citations"]] == [(3, 7), (8, 12)]
    assert (produced["sources"], produced["files"]) == ([PAGE], [FILE])


def test_a_runs_ending_has_what_its_trip_streamed(serve):
    toml = '[agents.reader]\nmodel = "sandbox/search"'
    gateway = serve(toml, GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND="10000")

    direct, run = gateway.ending(model="sandbox/search"), gateway.ending(agent="reader")

    assert (run["sources"], run["citations"]) == (direct["sources"], direct["citations"])


def test_a_plain_run_gains_no_field():
    assert artifacts_of([{"message": {"content": "Hello."}}]) == {}
