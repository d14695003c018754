"""The gateway as a part of another ASGI application."""

import os
from pathlib import Path

from starlette.applications import Starlette

from gateway.config.loading import load_config
from gateway.service.service import Service
from gateway.telemetry.logs import configure_as_guest
from gateway.web.app import app_for


def create_app(config_path: str | os.PathLike[str] | None = None) -> Starlette:
    """The gateway's routes, to mount under any prefix.

    It is configured as `gateway serve` is: from `config_path` or else the file that
    `GATEWAY_CONFIG` names, and from the environment. Starlette does not run the lifespan of a
    mounted application, so the host's own must enter `app.router.lifespan_context(app)`.
    """
    path = config_path or os.environ.get("GATEWAY_CONFIG")
    config = load_config(Path(path) if path else None, os.environ)
    configure_as_guest(config.server.log_format)
    return app_for(Service(config))
