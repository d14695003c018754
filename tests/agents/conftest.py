import pytest

from tests.agents.support import ToolServer, agent


@pytest.fixture
def tool(cleanup):
    return cleanup.enter_context(ToolServer())


@pytest.fixture
def serve_agent(serve, provider, tool):
    """A gateway whose agent `helper` has the tool `weather`. The texts add to their sections."""

    def start(settings="", tool_settings="", *, wire="anthropic", **env):
        sections = provider.section(wire), tool.section(tool_settings)
        return serve("".join(sections) + agent("helper", settings, model=f"{wire}/m"), **env)

    return start
