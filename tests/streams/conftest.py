import pytest


@pytest.fixture(params=["memory", "sqlite", "redis"])
def pair(request, serve, provider, tmp_path):
    """`pair(streams, more)` gives the gateway to start streams on, and the one to come back to.

    In memory they are the same. On the other stores they are two processes.
    """

    def start(streams="", more="", **env):
        in_memory = request.param == "memory"
        store = request.getfixturevalue("redis").url if request.param == "redis" else request.param
        env = {"GATEWAY_DATA_DIR": str(tmp_path)} | env
        toml = (
            f'{provider.section("anthropic", "p")}[streams]\nstore = "{store}"\n{streams}\n{more}'
        )
        first = serve(toml, **env)
        return first, first if in_memory else serve(toml, **env)

    return start
