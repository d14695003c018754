import pytest


@pytest.fixture(params=["memory", "redis"])
def pair(request, serve, provider):
    """`pair(streams, more)` gives the gateway to start streams on, and the one to come back to.

    In memory they are the same. With Redis they are two replicas.
    """

    def start(streams="", more="", **env):
        in_memory = request.param == "memory"
        store = "memory" if in_memory else request.getfixturevalue("redis").url
        toml = (
            f'{provider.section("anthropic", "p")}[streams]\nstore = "{store}"\n{streams}\n{more}'
        )
        first = serve(toml, **env)
        return first, first if in_memory else serve(toml, **env)

    return start
