"""A scripted HTTP tool on a real socket, and shorthands for agent runs."""

import json
import select
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.provider import Raw, Received
from tests.support.wires import Answer, Call

QUESTION = {"role": "user", "content": "Oslo or Rome?"}
OSLO = Call("call_1", "weather", '{"city":"Oslo"}')
ROME = Call("call_2", "weather", '{"city":"Rome"}')
ASKS = Answer(calls=[OSLO])
ANSWERS = Answer("Rome.")


class ToolServer(ThreadingHTTPServer):
    """`reply` makes the response to a request. Clear `may_answer` to hold every response."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/weather"
        self.requests = []
        self.reply = lambda request: Raw(f"mild in {request.body['input'].get('city')}".encode())
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.arrival = threading.Condition()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def request(self, number=0):
        """That request, once it has come."""
        with self.arrival:
            assert self.arrival.wait_for(lambda: len(self.requests) > number, timeout=20)
        return self.requests[number]

    def section(self, settings=""):
        return f"""
            [tools.weather]
            url = "{self.url}"
            description = "Today's weather."
            parameters = {{ type = "object", properties = {{ city = {{ type = "string" }} }} }}
            {settings}
        """


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received("", self.path, headers, self.rfile.read(int(headers["content-length"])))
        with self.server.arrival:
            self.server.requests.append(request)
            self.server.arrival.notify_all()
        while not self.server.may_answer.wait(0.01):
            if select.select([self.connection], [], [], 0)[0]:
                request.hung_up.set()
                return
        if reply := self.server.reply(request):
            self.send_response(reply.status)
            for name, value in ({"content-length": len(reply.body)} | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body)

    def log_message(self, *_):
        pass


def agent(name="helper", settings="", *, model="anthropic/m", tools=("weather",)):
    return f"""
        [agents.{name}]
        model = "{model}"
        tools = {json.dumps(tools)}
        {settings}
    """


def by_model(**scripts):
    """A provider's reply that follows one script for each model, however their requests mix."""

    def reply(request):
        script = scripts[request.body["model"]]
        return script.pop(0) if len(script) > 1 else script[0]

    return reply


def results_of(ending):
    return [message for message in ending["messages"] if message["role"] == "tool"]


def assert_can_carry_on(gateway, provider, ending):
    provider.script(Answer("Fine."))
    history = [QUESTION, *ending["messages"], QUESTION]
    assert gateway.ending(agent="helper", messages=history).get("finishReason") == "stop"
