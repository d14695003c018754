"""Kinds of value that several sections of the configuration share."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, PlainValidator, ValidationInfo

_LONG_WORD = re.compile(r"""[^\s"',{}]{16,}""")
_HTTP_URL = re.compile(r"https?://([\w.-]+|\[[\da-f:.]+\])(:\d+)?([/?]\S*)?", re.IGNORECASE)


@dataclass(frozen=True)
class Secret:
    """The value of a variable or a file, under a `repr` that shows only where it came from."""

    variable: str  # or the file's path
    value: str = field(repr=False)

    @classmethod
    def checked(cls, variable: str, value: str) -> "Secret":
        value = value.strip()
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"{variable} holds a line break or a character outside ASCII")
        return cls(variable, value)


def redact(text: str, secrets: Iterable[str]) -> str:
    """Take secrets out of a server's message: some quote the key that they are refusing."""
    for secret in secrets:
        # A secret may be a header such as `Bearer <key>`, or JSON with keys in it.
        for piece in secret, *_LONG_WORD.findall(secret), secret.rpartition(" ")[2]:
            text = text.replace(piece, "[redacted]")
    return text


def environment(info: ValidationInfo) -> Mapping[str, str]:
    """Return the environment that the configuration is read in: its validation context."""
    return info.context or {}


def _read_secret(variable: object, info: ValidationInfo) -> Secret:
    if isinstance(variable, Secret):  # from the key's `_file` twin
        return variable
    if isinstance(variable, str):
        if (secret := Secret.checked(variable, environment(info).get(variable, ""))).value:
            return secret
        # People paste the key itself here. Only what looks like a variable's name is quoted back.
        if re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", variable):
            raise ValueError(f"{variable} is not set or is empty; export it or name another")
    raise ValueError("should be the name of an environment variable that is set, not its value")


def _check_url(url: str) -> str:
    url = url.strip()
    if "@" in url.partition("?")[0].partition("//")[2].partition("/")[0]:
        raise ValueError("should hold no user or password; send them with headers_env")
    # urlsplit raises for port 99999 or `[:::]`, in words that may quote a password.
    with suppress(ValueError):
        if _HTTP_URL.fullmatch(url) and urlsplit(url).port != 0:
            return url
    raise ValueError("should be a URL such as https://host:port/path")


def one_of(*choices: str) -> AfterValidator:
    def check(value: str) -> str:
        if value not in choices:
            raise ValueError(f"should be one of {', '.join(choices)}")
        return value

    return AfterValidator(check)


FromEnv = Annotated[Secret, PlainValidator(_read_secret)]
HttpUrl = Annotated[str, AfterValidator(_check_url)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
PositiveSeconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[str, Field(pattern=r"^[ -~]*$")]
