import json

import pytest

from gateway.config.loading import load_config
from gateway.providers.registry import ADAPTERS


@pytest.fixture
def adapter(write_config):
    def make(kind, env=None, **settings):
        lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        if kind == "bedrock":
            lines += 'region = "eu-west-1"'
        config = load_config(write_config(f'[providers.p]\ntype = "{kind}"\n{lines}'), env or {})
        return ADAPTERS[kind]("p", config.providers["p"])

    return make


@pytest.fixture
def gateway(serve, provider):
    """As the usual one, but with no file to open and write."""
    return serve(f'{provider.sections()}[streams]\nstore = "memory"')
