"""The list of streams: what can be asked of it, and what it says of each stream."""

import re
from typing import Literal, NamedTuple

from gateway.model.errors import invalid
from gateway.streams.header import Header
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_CURSOR = re.compile(r"[0-9]{16}-[\w-]{1,64}", re.ASCII)


class StreamQuery(NamedTuple):
    """Which streams to list, newest first."""

    state: Literal["running", "ended"] | None = None
    key: str | None = None
    subject: str | None = None
    model: str | None = None
    after: str | None = None
    """The cursor that came with the page before."""
    limit: int = 100

    @property
    def before(self) -> str:
        """A text that sorts after the cursor of every stream that may be listed."""
        if self.after is not None and not _CURSOR.fullmatch(self.after):
            raise invalid("after", "should be the cursor that the page before gave, unchanged")
        return self.after or "~"

    def matches(self, header: Header, *, has_ended: bool) -> bool:
        return (
            self.state in (None, _state(has_ended))
            and self.key in (None, header.owner.key_name)
            and self.subject in (None, header.subject)
            and self.model in (None, header.model)
        )


class Listed(NamedTuple):
    """A stream in the list."""

    cursor: str
    has_ended: bool
    summary: bytes
    """The JSON of its `StreamActivity`."""

    @property
    def id(self) -> str:
        return self.cursor.partition("-")[2]

    def as_json(self) -> JsonObject:
        return {"id": self.id, "state": _state(self.has_ended), **jsonio.loads(self.summary)}


def _state(has_ended: bool) -> str:
    return "ended" if has_ended else "running"
