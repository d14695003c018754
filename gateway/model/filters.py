"""Filters: the rules that find private values in text, and the redaction of whole values.

Rules run one after another, and each replaces its matches from left to right, as `re.sub` does.
`providers/parsing/output_filter.py` gives the same result for text that arrives in pieces.
"""

import base64
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import regex

from gateway.model.errors import Code, GatewayError
from gateway.util import jsonio

FilterKind = Literal["email", "card", "secret"]

SCAN_SECONDS = 0.25
"""The CPU time that an operator's pattern has for one short text."""
_SCAN_SECONDS_A_CHARACTER = 2e-6

_LETTER = r"\p{Latin}\p{Cyrillic}\p{Greek}"
# In JSON that is itself text, a value may follow an escape such as `\n`, which must stay whole.
_EMAIL = (
    rf"(?<!\\)[{_LETTER}0-9_.%+-]{{1,64}}+@(?:[{_LETTER}0-9-]{{1,63}}+\.){{1,8}}[{_LETTER}]{{2,24}}"
)
_GAP = r"[ \xa0-]?"
_CARD = (
    r"[2-6](?<![0-9].|[0-9]\..)[0-9]{3}"  # neither inside a number nor a fraction
    rf"(?:[0-9]{{9,15}}|(?:{_GAP}[0-9]{{4}}){{3}}|{_GAP}[0-9]{{6}}{_GAP}[0-9]{{4,5}})(?![0-9])"
)
_PEM = "[A-Z ]{0,24}PRIVATE KEY-----"
_SECRET = (
    rf"-----BEGIN{_PEM}[A-Za-z0-9+/=\s\\]{{0,8000}}+(?:-----END{_PEM})?"
    r"|(?=[sAgxhre])(?<![A-Za-z0-9](?<!\\[nrt]))(?a:"
    r"(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xai-|gsk_|hf_|AIza)"
    r"[\w-]{20,512}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}"
    r"|(?<![_-])eyJ[\w-]{8,1000}+\.eyJ[\w-]{8,8000}+\.[\w-]{8,1000})"  # a JSON Web Token
)

# A pattern's escapes, character classes and `$`. In `_undecided`, the assertions among them also
# wait at the end of the text, since the next character could change their answer.
_PATTERN_TOKEN = regex.compile(r"\\.|\[\^?\]?(?:\\.|[^]\\])*\]|\$", regex.DOTALL)
_NEEDS_MORE = r"\Z[\s\S]"
_WAITING_ASSERTIONS = {
    r"\b": rf"(?:{_NEEDS_MORE}|\b)",
    r"\B": rf"(?:{_NEEDS_MORE}|\B)",
    "$": rf"(?:\n?{_NEEDS_MORE}|$)",
}

# In a provider's own forms, these keys hold what nobody reads as text.
_OPAQUE_KEYS = frozenset(
    {
        *("signature", "thoughtSignature", "thought_signature", "opaque", "redactedContent"),
        *("encrypted_content", "encrypted_index", "type", "mimeType", "media_type"),
        *("id", "call_id", "tool_use_id", "toolUseId", "toolCallId", "previous_response_id"),
        "earlier",  # the ids of the stored responses that one continues
    }
)
_TOOL_DATA_KEYS = frozenset({"input", "args", "output", "metadata"})
_DATA_URL = regex.compile(r"data:([\w/.+;=-]{0,200});base64,(?=[A-Za-z0-9+/=]*+\Z)")
_TEXT_MEDIA_TYPE = regex.compile(r"text/|application/(.+\+)?(json|xml|yaml|csv)")
_DOUBLED = bytes.maketrans(b"0123456789", b"0246813579")  # the sum of the digits of twice a digit


def _has_luhn_checksum(number: str) -> bool:
    digits = number.encode("ascii", "ignore").translate(None, b" -")
    total = sum(digits[-1::-2]) + sum(digits[-2::-2].translate(_DOUBLED))
    return (total - ord("0") * len(digits)) % 10 == 0


class Rule:
    """One pattern of one filter, and what replaces its matches."""

    def __init__(self, filter_name: str, pattern: str, replacement: str) -> None:
        """Raises `regex.error` for a pattern that does not compile."""
        self.filter_name = filter_name
        self.replacement = replacement
        self._pattern = regex.compile(pattern)
        waiting = _PATTERN_TOKEN.sub(lambda t: _WAITING_ASSERTIONS.get(t[0], t[0]), pattern)
        # This never matches in full, so a search finds the first attempt that runs out of text. The
        # pattern itself would prefer a whole match to one that more text could make longer.
        self._undecided = regex.compile(f"(?>{waiting}){_NEEDS_MORE}")
        self._is_valid: Callable[[str], bool] = bool
        self._required = ""  # what every match contains, which is much quicker to look for
        self._is_timed = True

    @classmethod
    def of_kind(cls, filter_name: str, kind: FilterKind, replacement: str) -> "Rule":
        """Make a built-in rule. It needs no timeout, since each repeat in it is bounded."""
        pattern = {"email": _EMAIL, "card": _CARD, "secret": _SECRET}[kind]
        rule = cls(filter_name, pattern, replacement)
        rule._is_timed = False
        rule._required = "@" if kind == "email" else ""
        rule._is_valid = _has_luhn_checksum if kind == "card" else bool
        return rule

    def matches(self, text: str, start: int = 0) -> Iterator[tuple[int, int]]:
        """Find the spans to replace in a text that is complete."""
        if self._required not in text:
            return
        while start < len(text) and (found := self._search(self._pattern, text, start)):
            if self._is_valid(found[0]):
                yield found.span()
                start = found.end()
            else:
                start = found.start() + 1

    def undecided_from(self, text: str, start: int) -> int:
        """Find the first position at which it depends on later text whether a match begins."""
        found = self._search(self._undecided, text, start, partial=True)
        return found.start() if found else len(text)

    def redact(self, text: str) -> str:
        pieces, at = [], 0
        for start, end in self.matches(text):
            pieces += [text[at:start], self.replacement]
            at = end
        return "".join([*pieces, text[at:]]) if pieces else text

    def failure(self, what_happened: str) -> GatewayError:
        return GatewayError(Code.LIMIT_EXCEEDED, f"the filter {self.filter_name} {what_happened}")

    def _search(
        self, pattern: regex.Pattern[str], text: str, start: int, *, partial: bool = False
    ) -> regex.Match[str] | None:
        timeout = None
        if self._is_timed:
            timeout = SCAN_SECONDS + _SCAN_SECONDS_A_CHARACTER * (len(text) - start)
        # To let other threads run is worth it only for a long text: one of them may then keep the
        # interpreter for milliseconds.
        is_long = len(text) >= jsonio.LARGE_BYTES
        try:
            return pattern.search(text, start, None, is_long, partial, timeout)
        except TimeoutError:
            raise self.failure("took too long to match") from None


@dataclass(frozen=True)
class Redactor:
    """The rules for one direction. It is false if there are none. It may raise GatewayError."""

    rules: tuple[Rule, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.rules)

    def text(self, text: str) -> str:
        """Redact a whole text. If it is JSON, like many tools' results, no escape hides a match."""
        if self.rules and "\\" in text and text.lstrip().startswith(("{", "[", '"')):
            with suppress(ValueError):
                if (redacted := self.json(value := jsonio.loads(text))) != value:
                    text = jsonio.dumps(redacted).decode()
        for rule in self.rules:
            text = rule.redact(text)
        return text

    def json(self, value: Any) -> Any:
        """Redact each key, string and number in a JSON value. Such a number becomes a string."""
        match value:
            case str():
                return self.text(value)
            case list():
                return [self.json(item) for item in value]
            case dict():
                return {self.text(key): self.json(item) for key, item in value.items()}
            case int() | float() if not isinstance(value, bool):
                written = jsonio.dumps(value).decode()
                return value if (redacted := self.text(written)) == written else redacted
        return value

    def blocks(self, value: Any) -> Any:
        """Redact the text in a vendor's own JSON, but not its ids, signatures or binary data."""
        match value:
            case str() if inline := _DATA_URL.match(value):
                return inline[0] + self.file(inline[1], value[inline.end() :])
            case str():
                return self.text(value)
            case list() | tuple():
                return [self.blocks(item) for item in value]
            case dict():
                return {key: self._field(value, key) for key in value}
        return value

    def file(self, media_type: str, data: str) -> str:
        """Redact a text file that is given in base64. Any other file stays as it is."""
        if _TEXT_MEDIA_TYPE.match(media_type):
            with suppress(ValueError):
                text = base64.b64decode(data + "==").decode(errors="replace")
                if (redacted := self.text(text)) != text:
                    return base64.b64encode(redacted.encode()).decode()
        return data

    def _field(self, block: dict[str, Any], key: str) -> Any:
        value = block[key]
        if key == "data" and isinstance(value, str) and _is_base64(value, block):
            return self.file(str(block.get("mimeType") or block.get("mediaType")), value)
        if key in _OPAQUE_KEYS and not isinstance(value, dict):
            return value
        is_tools_own = key in _TOOL_DATA_KEYS and isinstance(value, dict)
        return self.json(value) if is_tools_own else self.blocks(value)


@dataclass(frozen=True)
class CachingRedactor(Redactor):
    """A redactor that scans each text once, for a history that is sent again and again."""

    _results: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    def text(self, text: str) -> str:
        if (redacted := self._results.get(text)) is None:
            redacted = self._results[text] = super().text(text)
        return redacted


def _is_base64(data: str, block: dict[str, Any]) -> bool:
    """Whether a block's `data` is a file or a signature, and not a text that has the same key."""
    is_file = "mimeType" in block or "mediaType" in block
    return is_file or block.get("type") in ("base64", "redacted_thinking", "reasoning.encrypted")


class Filters(NamedTuple):
    """All the rules that apply to one stream."""

    input: Redactor = Redactor()
    output: Redactor = Redactor()

    def plus(self, other: "Filters") -> "Filters":
        """Add the rules of `other`, each once."""
        pairs = zip(self, other, strict=True)
        return Filters(*(Redactor(tuple(dict.fromkeys(a.rules + b.rules))) for a, b in pairs))


NO_FILTERS = Filters()
