"""What the tests' own small servers share."""

import sys
import threading
from http.server import ThreadingHTTPServer


class LocalServer(ThreadingHTTPServer):
    """On a loopback port of its own, in a thread, for the length of a `with` block."""

    request_queue_size = 512

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self._arrival = threading.Condition()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def record(self, request):
        with self._arrival:
            self.requests.append(request)
            self._arrival.notify_all()

    def request(self, number=0):
        """That request, once it has come."""
        with self._arrival:
            assert self._arrival.wait_for(lambda: len(self.requests) > number, timeout=20)
        return self.requests[number]

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # the other side may hang up
            super().handle_error(request, client_address)
