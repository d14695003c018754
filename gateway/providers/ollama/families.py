"""What Ollama's models take. Any can have any name, so most of it is learned from refusals."""

import re
from dataclasses import replace

from gateway.providers.profile import ANY, LOW_TO_HIGH, PENALTIES, SAMPLING, Profile

_UNKNOWN = Profile(
    thinking="think",
    efforts=("none", *LOW_TO_HIGH, "max"),
    hints=SAMPLING | PENALTIES | {"seed"},
    cache="automatic",
    forced_tool="never",
    tool_names=re.compile(r"[!-~]{1,128}"),
    takes_references=False,  # Ollama drops a `$ref` without a word
)

FAMILIES = {
    r"gpt-oss": replace(_UNKNOWN, efforts=LOW_TO_HIGH, thinks_by_default=True),
    ANY: _UNKNOWN,
}
