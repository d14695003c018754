"""The profiles of Gemini's and Gemma's families."""

import re
from dataclasses import replace

from gateway.providers.profiles.profile import ANY, LOW_TO_HIGH, PENALTIES, SAMPLING, Profile

BUDGETS = range(1, 2**31)

_UNKNOWN = Profile(
    thinking="level",
    other_thinking="budget",
    efforts=LOW_TO_HIGH,
    budgets=BUDGETS,
    thinks_by_default=True,
    hints=SAMPLING | PENALTIES | {"seed", "strict"},
    cache="automatic",
    tool_names=re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,63}"),
    takes_choice_at_root=True,
    text_files=frozenset({"text/plain", "text/csv", "text/html"}),
    takes_images_in_results=True,
)
_V3 = replace(_UNKNOWN, max_output_tokens=65_536)
_V3_6 = replace(_V3, takes_prefill=False)
_V2_5 = replace(
    _V3,
    thinking="budget",
    other_thinking="level",
    efforts=("none", *LOW_TO_HIGH),
    budgets=range(1, 24_577),
    takes_format_with_tools=False,
    takes_images_in_results=False,
)
_NO_THINKING = replace(_V2_5.without("strict"), thinking=None, thinks_by_default=False)

FAMILIES = {
    r"gemini-(1|2\.0)|gemma-[1-3]": replace(_NO_THINKING, max_output_tokens=8192),
    r"gemini-2\.5-flash-image": _NO_THINKING,
    r"gemini-2\.5-pro": replace(_V2_5, efforts=LOW_TO_HIGH, budgets=range(128, 32_769)),
    r"gemini-2\.5-flash-lite": replace(_V2_5, budgets=range(512, 24_577), thinks_by_default=False),
    r"gemini-2\.5": _V2_5,
    r"gemini-3-pro": replace(_V3, efforts=("low", "high")),
    r"gemini-3\.6-flash|gemini-3\.5-flash-lite": replace(_V3_6, efforts=("minimal", *LOW_TO_HIGH)),
    r"gemini-3(\.[1-5])?-flash": replace(_V3, efforts=("minimal", *LOW_TO_HIGH)),
    r"gemini-3\.[1-5]": _V3,
    r"gemini-4-(hydrogen|neon)": replace(
        _UNKNOWN, efforts=(*LOW_TO_HIGH, "xhigh"), takes_prefill=False
    ),
    r"gemini-[3-9]": replace(_UNKNOWN, takes_prefill=False),
    r"gemma-[4-9]": replace(_UNKNOWN.without("strict"), efforts=("minimal", "high"), budgets=None),
    ANY: _UNKNOWN,
}
