"""Sources, and where their citations stand in the answer as JavaScript indexes it."""

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from tests.providers.replay import replay
from tests.support.artifacts import (
    CITING_WIRES,
    anthropic_body,
    cited_texts,
    gemini_body,
    responses_body,
    responses_message,
    searched,
    url_citation,
)
from tests.support.client import of_type
from tests.support.wires import chat, sse

A, B = "https://a.example/", "https://b.example/"
CLAIMS = st.lists(
    st.tuples(
        st.text("a é́東京🚀𠮷\u200d\n", min_size=1, max_size=6), st.sampled_from([None, A, B])
    ),
    min_size=1,
    max_size=8,
)


def cited(outcome):
    return cited_texts(outcome.joined("delta"), outcome.artifacts)


def grounded(*segments):
    supports = [{"segment": segment, "groundingChunkIndices": [0, 7]} for segment in segments]
    return {"groundingChunks": [{"web": {"uri": A}}], "groundingSupports": supports}


@pytest.mark.parametrize("wire", CITING_WIRES)
@seed(1)
@settings(max_examples=60)
@given(claims=CLAIMS, size=st.integers(1, 400))
def test_each_citation_spans_its_claim_and_follows_its_source_and_text(wire, claims, size):
    body = searched(wire, claims)

    outcome = replay(wire, *(body[at : at + size] for at in range(0, len(body), size)))

    assert cited(outcome) == [(url, text) for text, url in claims if url]
    known, length = [], 0
    for event in outcome.events:
        if event["type"] == "source":
            assert event["id"] not in known
            known.append(event["id"])
        elif event["type"] == "delta":
            length += len(event["content"].encode("utf-16-le")) // 2
        elif event["type"] == "citation":
            assert (event["sourceId"] in known, event["end"] <= length) == (True, True)


@pytest.mark.parametrize(
    ("start", "end"), [(0, 0), (-1, 2), (2, 1), (1, 4), (None, None), ("0", 2)]
)
def test_a_span_that_does_not_fit_gives_only_its_source(start, end):
    annotation = url_citation(A, start, end)
    bodies = {
        "openai-responses": responses_body(
            responses_message("a🚀b", annotation), responses_message("More.")
        ),
        "openai-chat": sse(chat({"content": "a🚀b", "annotations": [annotation]}, "stop")),
    }

    for wire, body in bodies.items():
        outcome = replay(wire, body)
        assert (outcome.finish, list(outcome.artifacts)) == ("stop", ["sources"])


def test_a_gemini_segment_is_checked_against_its_own_text():
    metadata = grounded(
        {"startIndex": 4, "endIndex": 10, "text": "東京"},  # a byte early
        {"startIndex": 0, "endIndex": 4, "text": "Oslo"},
        {"startIndex": 1, "endIndex": 5},  # inside a character
        {"startIndex": 11, "endIndex": 99},
        {"endIndex": 4},
    )

    outcome = replay("gemini", gemini_body([{"text": "🚀 東京."}], groundingMetadata=metadata))

    assert cited(outcome) == [(A, "東京"), (A, "🚀")]


@pytest.mark.parametrize("later", [[A, B], [B]])
def test_gemini_may_repeat_its_chunks_or_send_only_the_new_ones(later):
    first = {"candidates": [{"groundingMetadata": grounded()}]}
    metadata = {
        "groundingChunks": [{"web": {"uri": url}} for url in later],
        "groundingSupports": [{"segment": {"endIndex": 2}, "groundingChunkIndices": [1]}],
    }

    body = gemini_body([{"text": "Hi"}], groundingMetadata=metadata)

    assert cited(replay("gemini", sse(first), body)) == [(B, "Hi")]


def test_thinking_in_tags_counts_for_the_provider_but_not_for_the_page():
    text = "<think>🤔</think>Yes."
    annotations = [url_citation(A, len(text) - 4, len(text)), url_citation(B, 7, 8)]

    outcome = replay(
        "openai-chat", sse(chat({"content": text, "annotations": annotations}, "stop"))
    )

    assert cited(outcome) == [(A, "Yes.")]


def test_an_annotation_counts_once_whether_it_is_streamed_whole_or_only_in_the_final_output():
    annotation = url_citation(A, 0, 2)
    text = {"type": "response.output_text.delta", "output_index": 0, "delta": "Hi"}
    added = {"type": "response.output_text.annotation.added", "output_index": 0}
    streamed = sse(text, added | {"annotation": annotation})
    whole = responses_message("Hi", annotation)
    done = sse({"type": "response.output_item.done", "output_index": 0, "item": whole})

    for body in (
        streamed + responses_body(),
        streamed + done + responses_body(output=[whole]),
        responses_body(responses_message("Hi"), output=[whole]),
    ):
        assert cited(replay("openai-responses", body)) == [(A, "Hi")]


def test_claude_cites_a_fetched_page_by_its_title_and_a_document_by_its_place():
    page = {"type": "web_fetch_result", "url": A, "content": {"title": "Trams"}}
    citations = [
        {"type": "char_location", "document_index": index, "document_title": title}
        | {"cited_text": "28"}
        for index, title in enumerate(["Trams", "Notes", "Notes"])
    ]
    body = anthropic_body(
        {"type": "web_fetch_tool_result", "tool_use_id": "srv_1", "content": page},
        {"type": "text", "text": "Tram 28.", "citations": citations},
    )

    outcome = replay("anthropic", body)

    assert [name for name, _ in cited(outcome)] == [A, "Notes", "Notes"]
    assert {citation["quote"] for citation in outcome.artifacts["citations"]} == {"28"}
    assert len(outcome.artifacts["sources"]) == 3


def test_a_list_that_every_chunk_repeats_is_sent_once_and_in_order():
    chunks = (chat({"content": word}, finish) for word, finish in [("a", None), ("[2]", "stop")])

    outcome = replay("openai-chat", sse(*(chunk | {"citations": [B, A]} for chunk in chunks)))

    assert [source["url"] for source in of_type("source", outcome.events)] == [B, A]


@pytest.mark.parametrize("wire", CITING_WIRES)
@pytest.mark.parametrize("url", ["javascript:alert(1)", " javascript:1//https://a", "data:,<b>"])
def test_a_source_has_no_url_that_could_run(wire, url):
    (source,) = replay(wire, searched(wire, [("Hi", url)])).artifacts["sources"]

    assert source == {"id": source["id"], "title": url}
