"""The families of OpenAI's models, which both of its wires serve, and Grok's."""

from dataclasses import replace

from gateway.providers.profiles.profile import (
    ANY,
    LOW_TO_HIGH,
    OPENAI_HINTS,
    PENALTIES,
    REASONING_HINTS,
    SAMPLING,
    Families,
    Profile,
)


def families(unknown: Profile, *, on_chat: bool) -> Families:
    """Build the table for one wire, from the profile that has all that the wire can carry."""
    gpt = replace(unknown.without("prompt_cache_options"), takes_later_system=True)
    plain = replace(gpt.without("verbosity", *REASONING_HINTS), thinking=None)
    reasons = replace(
        gpt.without("logit_bias"),
        not_while_thinking=SAMPLING | PENALTIES,
        thinks_by_default=True,
        takes_stop=False,
    )
    opt_in = replace(reasons, efforts=("none", *LOW_TO_HIGH, "xhigh"), thinks_by_default=False)
    newest = replace(
        reasons.with_hints("prompt_cache_options"), takes_tools_while_thinking=not on_chat
    )
    levels = tuple(effort for effort in unknown.efforts if effort not in ("none", "minimal"))
    return {
        r"gpt-oss": replace(
            unknown.without(*OPENAI_HINTS, *REASONING_HINTS),
            efforts=LOW_TO_HIGH,
            thinks_by_default=True,
            takes_references=False,
        ),
        r"^(ft:)?(chat)?gpt-4o": replace(plain, max_output_tokens=16_384),
        r"^(ft:)?gpt-4\.1": replace(plain, max_output_tokens=32_768),
        r"^(ft:)?gpt-(3\.?5|4)|^gpt-5-chat": plain,
        r"^(o1(-\d|$)|o3-mini)": replace(
            reasons.without("verbosity"), efforts=LOW_TO_HIGH, takes_stop=unknown.takes_stop
        ),
        r"^o[13-9]\b": replace(reasons.without("verbosity"), efforts=LOW_TO_HIGH),
        r"^gpt-5\.\d-chat": replace(reasons, efforts=("medium",)),
        r"^gpt-5-pro": replace(reasons, efforts=("high",)),
        r"^gpt-5\.\d-pro": replace(reasons, efforts=("medium", "high", "xhigh")),
        r"^gpt-5(\.1)?-codex": replace(reasons, efforts=LOW_TO_HIGH),
        r"^gpt-5(-|$)": replace(reasons, efforts=("minimal", *LOW_TO_HIGH)),
        r"^gpt-5\.1(?!\d)": replace(opt_in, efforts=("none", *LOW_TO_HIGH)),
        r"^gpt-5\.[23]": opt_in,
        r"^gpt-5\.4": replace(opt_in, takes_tools_while_thinking=not on_chat),
        r"^gpt-5\.5": replace(opt_in, thinks_by_default=True),
        r"^gpt-(5\.([6-9]|1\d)|6-(sol|luna)|6\.1-terra)": replace(
            newest, efforts=("none", *levels)
        ),
        r"^gpt-[6-9]": replace(newest, efforts=levels),
        ANY: unknown,
    }


def grok_families(unknown: Profile) -> Families:
    unknown = unknown.without("prompt_cache_retention", "prompt_cache_options", *REASONING_HINTS)
    reasons = replace(
        unknown.without(*PENALTIES, "verbosity"), thinks_by_default=True, takes_stop=False
    )
    return {
        r"grok-4\.20.*non-reasoning": replace(unknown, thinking=None),
        r"grok-(4\.20|code)": replace(reasons, thinking=None),
        r"grok-3-mini": replace(reasons, efforts=("none", "low", "high")),
        r"grok-(3|4-|4\.3|latest)": replace(reasons, efforts=("none", *LOW_TO_HIGH)),
        r"grok-": replace(reasons, efforts=LOW_TO_HIGH),
    }
