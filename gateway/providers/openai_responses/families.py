"""What the models behind the Responses API take."""

from gateway.providers import gpt
from gateway.providers.profile import TOOL_SWITCHES, Profile
from gateway.providers.thinking import EFFORTS

_UNKNOWN = Profile(
    thinking="effort",
    efforts=EFFORTS,
    default_effort="medium",
    hints=TOOL_SWITCHES | {"temperature", "top_p", "verbosity"},
    min_output_tokens=16,
    takes_stop=False,
    cache="automatic",
    schema_subset="openai",
    takes_images_in_results=True,
)

FAMILIES = {**gpt.grok_families(_UNKNOWN), **gpt.families(_UNKNOWN, on_chat=False)}
