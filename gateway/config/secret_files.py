"""Secrets in files: a key such as `api_key_env` may be given as `api_key_file` instead."""

import re
from pathlib import Path
from typing import Any

from gateway.model.config_fields import Secret
from gateway.model.errors import FieldError, FieldPath
from gateway.util.jsonio import JsonObject

# By the path of a table, in which `*` is any name: its secrets, without `_env` or `_file`.
_SECRETS = {
    ("auth",): ("api_keys", "token_secret"),
    ("hooks",): ("secret",),
    ("keys", "*"): ("key",),
    ("providers", "*"): ("api_key", "headers"),
    ("tools", "*"): ("headers", "secrets"),
}
_LISTS = ("api_keys", "key")
_TABLES = ("headers", "secrets")
_MAX_LENGTH = 64 * 1024
_COMMENT = re.compile(r"(^|[ \t])#.*", re.MULTILINE)


def with_files_read(data: Any) -> Any:
    """Return the configuration with each `*_file` replaced by its `*_env`, holding the secret."""
    for steps, stems in _SECRETS.items():
        data = _within(data, steps, (), stems)
    return data


def _within(table: Any, steps: tuple[str, ...], path: FieldPath, stems: tuple[str, ...]) -> Any:
    if not isinstance(table, dict):
        return table
    if not steps:
        return _with_secrets(table, path, stems)
    return {
        name: _within(inner, steps[1:], (*path, name), stems) if steps[0] in (name, "*") else inner
        for name, inner in table.items()
    }


def _with_secrets(table: JsonObject, path: FieldPath, stems: tuple[str, ...]) -> JsonObject:
    table = dict(table)
    for stem in stems:
        if (given := table.pop(f"{stem}_file", None)) is None:
            continue
        field, env_key = (*path, f"{stem}_file"), f"{stem}_env"
        if stem not in _TABLES:
            if env_key in table:
                raise FieldError(field, f"give this or {env_key}, not both")
            table[env_key] = _read(given, field, is_list=stem in _LISTS)
        elif not isinstance(given, dict):
            raise FieldError(field, "should be a table of names and the paths of their files")
        elif isinstance(others := table.get(env_key, {}), dict):
            if both := others.keys() & given.keys():
                raise FieldError((*field, min(both)), f"give this here or in {env_key}, not both")
            table[env_key] = others | {
                name: _read(at, (*field, name)) for name, at in given.items()
            }
    return table


def _read(location: object, field: FieldPath, *, is_list: bool = False) -> Secret:
    # People paste the secret itself here, so no message quotes `location`.
    if not isinstance(location, str):
        raise FieldError(field, "should be the path of a file")
    try:
        with Path(location).open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MAX_LENGTH + 1)
    except OSError as error:
        raise FieldError(field, f"cannot read the file: {error.strerror}") from None
    if len(text) > _MAX_LENGTH:
        raise FieldError(field, f"the file is over {_MAX_LENGTH} characters, so it is no secret")
    if is_list:  # a note such as `# the old key` must not become a key that anyone could guess
        text = ",".join(filter(None, map(str.strip, _COMMENT.sub("", text).split("\n"))))
    if not text.strip():
        raise FieldError(field, "the file is empty")
    try:
        return Secret.checked(location, text)
    except ValueError as error:
        raise FieldError(field, str(error)) from None
