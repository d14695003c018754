"""What filters match, and that cutting a text into pieces never changes the result."""

import json

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.config.filters import FilterSettings, filters_named
from gateway.model.errors import GatewayError
from gateway.providers.parsing.output_filter import ArgumentsRedaction, TextRedaction

KEY = "sk-" + "proj-a1B2" * 4
PEM = "-----BEGIN RSA PRIVATE KEY-----\nMIIB4111+/=\nAQAB\n-----END RSA PRIVATE KEY-----"
JWT = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhbm4ifQ.c2lnbmF0dXJl"
PATTERNS = [
    *("ab", "a+", r"a(?:\.b)+", r"\bab\b", r"-\bb", r"a\B", "(?s)a.*?b", "a(?=bb)", "a(?!bb)"),
    *("(?<=a)b+", "^a", "(?m)^b.$", "b$", "a|ab|abb", r"(.)\1", "(?i)Ab?", r"[\b$a]b", "🚀+a"),
]


def redactor(**section):
    return filters_named(["f"], {"f": FilterSettings(**section)}).output


BUILT_IN = redactor(kinds=["email", "card", "secret"], replacement="#")


def streamed(stream, pieces):
    return "".join(map(stream.feed, pieces)) + stream.feed("", is_last=True)


def cuts_of(text):
    """In two at every point, and into single characters."""
    return [list(text), *([text[:at], text[at:]] for at in range(len(text) + 1))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ask ann.lee+x@mail.example.co.uk.", "Ask #."),
        ("'josé@exämple.de', 请联系ann@example.com谢谢", "'#', 请联系#谢谢"),
        (r'"Hi\nann@example.com"', r'"Hi\n#"'),
        ("react@18.2.0, @ann, a@b", None),
        ("4111 1111 1111 1111 12/28", "# 12/28"),
        ("in 2025 4111-1111-1111-1111, or 3782 822463 10005", "in 2025 #, or #"),
        ("4111111111111111", "#"),
        ("4111 1111 1111 1112, 0.4111111111111111, 94111111111111111", None),
        (f"KEY={KEY}\nAKIAIOSFODNN7EXAMPLE {JWT}.", "KEY=#\n# #."),
        (rf"a\n{KEY}", r"a\n#"),
        (f"Use {PEM} here", "Use # here"),
        ("task-runner-configuration-for-everyone", None),
    ],
)
def test_the_built_in_kinds_however_the_text_is_cut(text, expected):
    assert BUILT_IN.text(text) == (expected or text)
    for pieces in cuts_of(text):
        assert streamed(TextRedaction(BUILT_IN), pieces) == (expected or text), pieces


@settings(max_examples=400)
@given(
    patterns=st.lists(st.sampled_from(PATTERNS), min_size=1, max_size=2),
    pieces=st.lists(st.text("aabb.- \n🚀", max_size=3), max_size=10),
)
def test_a_stream_equals_the_substitution_of_the_whole_text(patterns, pieces):
    expected = "".join(pieces)
    for pattern in patterns:
        expected = regex.sub(pattern, "#", expected)

    assert streamed(TextRedaction(redactor(patterns=patterns, replacement="#")), pieces) == expected


def test_only_the_tail_that_could_match_is_held_back():
    stream = TextRedaction(BUILT_IN)

    sent = [stream.feed(piece) for piece in ("Write to ann", "@example", ".com", ", please!")]

    assert sent == ["Write to ", "", "", "#, please!"]


def test_a_match_across_two_parts_of_thinking_is_never_whole():
    stream = TextRedaction(BUILT_IN)

    assert [stream.feed(text, is_last=True) for text in ("To ann@exa", "mple.com", " Bye")] == [
        "To ann@exa",
        "#",
        " Bye",
    ]


def test_a_pattern_looks_behind_into_the_text_of_an_earlier_attempt():
    stream = TextRedaction(redactor(patterns=[r"(?<=PIN: )\d+"]), "Your PIN: ")

    assert streamed(stream, ["12", "34."]) == "[redacted]."


@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_arguments_stay_json_and_no_escape_hides_a_value(ensure_ascii):
    given = {"ann@example.com": [4111111111111111, 1.5, None], "a": 'é\n🚀"bob@example.com\\'}
    text = json.dumps(given, ensure_ascii=ensure_ascii).replace("bob@", r"bob\u0040")

    for pieces in cuts_of(text):
        redacted = json.loads(streamed(ArgumentsRedaction(BUILT_IN), pieces))
        assert redacted == {"#": ["#", 1.5, None], "a": 'é\n🚀"#\\'} == BUILT_IN.json(given)


@pytest.mark.parametrize("text", ["{to: ann@example.com}", r'{"a": "\u1\x ann@example.com'])
def test_broken_arguments_are_redacted_too(text):
    for pieces in cuts_of(text):
        assert "ann@" not in streamed(ArgumentsRedaction(BUILT_IN), pieces)


def test_no_escape_hides_a_value_in_a_text_that_is_json():
    result = json.dumps({"to": "Staff:\nEMP-7, jos\xe9@example.com"})

    redacted = redactor(kinds=["email"], patterns=[r"\bEMP-\d"], replacement="#").text(result)

    assert json.loads(redacted) == {"to": "Staff:\n#, #"}


def test_a_tail_is_bounded():
    stream = TextRedaction(redactor(patterns=["(?s)BEGIN.*END"]))
    assert stream.feed("So BEGIN") == "So "

    with pytest.raises(GatewayError, match="the filter f would have to hold back over 16384"):
        stream.feed("x" * 16_384)


def test_a_patterns_time_is_bounded():
    with pytest.raises(GatewayError, match="the filter f took too long"):
        redactor(patterns=["(a|aa|aaa)+(?<!a)"]).text("a" * 200)


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({}, "give `kinds` or `patterns`"),
        ({"patterns": ["("]}, "is not a regular expression"),
        ({"patterns": ["a*"]}, "matches even an empty text"),
        ({"patterns": ["\bid\b"]}, "single quotes"),
        ({"patterns": ["red"]}, "would redact it too"),
    ],
)
def test_a_filter_that_cannot_work_is_refused(section, message):
    with pytest.raises(ValueError, match=message):
        FilterSettings(**section)
