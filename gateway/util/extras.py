"""The message for an optional dependency that is not installed."""


def needs_extra(feature: str, extra: str) -> str:
    # The package is on no index, so a command with its name could install somebody else's.
    return f'{feature} needs the `{extra}` extra; in a checkout, run `pip install ".[{extra}]"`'
