"""What a name stands for when a client gives it as its `model`."""

from gateway.auth.callers import Caller
from gateway.config.schema import Config
from gateway.model.errors import Code, refused


def is_agent(name: str, config: Config) -> bool:
    """An alias of the same name comes first."""
    return name in config.agents and name not in config.models


def check_usable(name: str, caller: Caller, config: Config, if_not_granted: Code) -> None:
    """For a route that starts no stream. The grant comes first, since a typo's hint lists names."""
    names_an_agent = is_agent(name, config)
    if not (caller.may_run(name) if names_an_agent else caller.may_use(name)):
        raise refused(if_not_granted, "model", "not granted to this key or token")
    if not names_an_agent and (reason := config.why_no_model(name)):
        raise refused(Code.NOT_FOUND, "model", reason)
