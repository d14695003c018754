"""The folder of the default store: `GATEWAY_DATA_DIR`, or else one in the user's state folder."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from gateway.util.digests import digest

DEFAULT_PORT = 8080

_VARIABLE = "GATEWAY_DATA_DIR"


def data_dir(
    env: Mapping[str, str], config_path: Path | None = None, port: int = DEFAULT_PORT
) -> Path:
    """Return the folder that `env` names, or else one for this configuration file.

    A gateway that starts again in the same way finds its folder, and an unrelated one does not.
    Without a file, the working folder and the port tell gateways apart.
    """
    if named := env.get(_VARIABLE, "").strip():
        return Path(named).expanduser().absolute()
    identity = os.path.normpath(config_path.absolute()) if config_path else f"{Path.cwd()}:{port}"
    return _state_folder() / "llm-stream-gateway" / digest(ascii(identity))[:12]


def with_data_dir(
    env: Mapping[str, str], config_path: Path | None, port: int = DEFAULT_PORT
) -> dict[str, str]:
    """Return `env` with the folder filled in, for `load_config`."""
    return {**env, _VARIABLE: str(data_dir(env, config_path, port))}


def _state_folder() -> Path:
    if named := os.environ.get("XDG_STATE_HOME"):
        return Path(named)
    with suppress(RuntimeError):  # a container's user may have no home
        return Path.home() / ".local" / "state"
    return Path("/var/lib")
