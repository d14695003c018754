"""How the gateway was asked to run, and whether a configuration can run that way."""

import os
from pathlib import Path
from typing import NamedTuple

from gateway.config.data_dir import DEFAULT_PORT, with_data_dir
from gateway.config.loading import load_config
from gateway.config.schema import Config
from gateway.model.errors import ConfigError
from gateway.service.service import Service
from gateway.util.addresses import is_loopback


class Launch(NamedTuple):
    """What the command line says about how to serve."""

    config_path: Path | None
    host: str
    workers: int
    port: int = DEFAULT_PORT

    def load(self) -> Config:
        """Load the configuration, and raise `ConfigError` for whatever would stop a start."""
        config = load_config(
            self.config_path, with_data_dir(os.environ, self.config_path, self.port)
        )
        if self.workers > 1 and config.streams.store == "memory":
            raise ConfigError(
                '--workers cannot be used with streams.store = "memory": they share none, '
                "so a resume or Stop that reached another one would not find its stream"
            )
        if config.needs_guarding and not is_loopback(self.host):
            raise ConfigError(
                f"listening on {self.host} without keys would let anyone spend yours; "
                "set GATEWAY_API_KEYS, or auth.allow_unauthenticated = true "
                "if something else guards it"
            )
        Service(config)  # it connects to nothing yet, but reads certificates and builds every tool
        return config
