"""The four places where Chat Completions servers put reasoning, kept so that it can go back."""

from collections import defaultdict

from gateway.core.jsonio import JsonObject

_TEXT_KEYS = {"reasoning.text": "text", "reasoning.summary": "summary"}


class ReasoningRecord:
    def __init__(self) -> None:
        self._pieces: defaultdict[str, list[str]] = defaultdict(list)
        self._signature: str | None = None
        self._details: list[tuple[JsonObject, list[str]]] = []

    def add_delta(self, delta: JsonObject) -> str:
        """Return the delta's reasoning, once, however many of its fields repeat it."""
        from_details = "".join(map(self._add_detail, delta.get("reasoning_details") or ()))
        for field in "reasoning_content", "reasoning":
            if (text := delta.get(field)) and isinstance(text, str):
                self._pieces[field].append(text)
                return text
        return from_details

    def add_thinking_part(self, part: JsonObject) -> str:
        """Mistral's form, a part of `content`."""
        thinking = part.get("thinking") or ""
        text = (
            thinking if isinstance(thinking, str) else "".join(c.get("text", "") for c in thinking)
        )
        self._pieces["thinking"].append(text)
        self._signature = part.get("signature") or self._signature
        return text

    def blocks(self, *, finished: bool) -> list[JsonObject]:
        if self._details:  # they repeat the plain text, with the upstream's signatures
            whole = self._details if finished else filter(_is_signed, self._details)
            return [{"type": "detail", "detail": _joined(*detail)} for detail in whole]
        signed = {"signature": self._signature} if self._signature else {}
        return [
            {"type": field, "text": "".join(pieces), **signed}
            for field, pieces in self._pieces.items()
        ]

    def _add_detail(self, detail: JsonObject) -> str:
        """OpenRouter's form, in which neighbours of one type and index are one detail."""
        key = _TEXT_KEYS.get(detail.get("type", ""))
        last = self._details[-1][0] if self._details else {}
        text: str = detail.get(key or "") or ""
        continues = key and all(last.get(k) == detail.get(k) for k in ("type", "index"))
        if continues and not (last.get("signature") and (text or detail.get("signature"))):
            last |= {k: value for k, value in detail.items() if value}
            self._details[-1][1].append(text)
        else:
            self._details.append((dict(detail), [text]))
        return text


def _is_signed(detail: tuple[JsonObject, list[str]]) -> bool:
    return bool(detail[0].get("signature") or detail[0].get("data"))


def _joined(fields: JsonObject, pieces: list[str]) -> JsonObject:
    key = _TEXT_KEYS.get(fields.get("type", ""))
    return fields | {key: "".join(pieces)} if key else fields
