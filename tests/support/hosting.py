"""The gateway inside another application, served as plain uvicorn would serve it."""

import socket
import threading
from contextlib import contextmanager

import structlog
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.support.servers import PromptServer, eventually


def around(llm, *routes):
    """Make a host that has the gateway at `/llm`."""
    return Starlette(routes=[Mount("/llm", llm), *routes], lifespan=llm.lifespan)


@contextmanager
def hosted(app):
    """Serve an application in a thread, and give its address."""
    server = PromptServer(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: server.started)
            yield url
        finally:
            server.should_exit = True
            thread.join()
            structlog.reset_defaults()  # `create_app` has configured it
