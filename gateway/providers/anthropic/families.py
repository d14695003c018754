"""Claude's families, with what Anthropic's own API adds."""

import re
from dataclasses import replace

from gateway.providers import claude

FAMILIES = {
    pattern: replace(
        profile,
        tool_names=re.compile(r"[A-Za-z0-9_-]{1,128}"),
        text_files=frozenset({"text/plain", "text/markdown", "text/csv", "text/html"}),
    )
    for pattern, profile in claude.FAMILIES.items()
}
