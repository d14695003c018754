"""A scripted HTTP tool on a real socket, and shorthands for agent runs."""

import json
import select
import threading
from http.server import BaseHTTPRequestHandler

from tests.support.provider import Raw, Received
from tests.support.threaded import LocalServer
from tests.support.wires import Answer, Call

QUESTION = {"role": "user", "content": "Oslo or Rome?"}
OSLO = Call("call_1", "weather", '{"city":"Oslo"}')
ROME = Call("call_2", "weather", '{"city":"Rome"}')
CONFIRM = Call("call_9", "confirm")
ASKS = Answer(calls=[OSLO])
ANSWERS = Answer("Rome.")
OPTIONAL = {"agent.trip.reasoning", "agent.tool.streaming", "agent.trip.usage"}


class ToolServer(LocalServer):
    """`reply` makes the response to a request. Clear `may_answer` to hold every response."""

    def __init__(self):
        super().__init__(_Handler)
        self.reply = lambda request: Raw(f"mild in {request.body['input'].get('city')}".encode())
        self.may_answer = threading.Event()
        self.may_answer.set()

    def section(self, settings=""):
        return f"""
            [tools.weather]
            url = "{self.url}/weather"
            description = "Today's weather."
            parameters = {{ type = "object", properties = {{ city = {{ type = "string" }} }} }}
            {settings}
        """


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received("", self.path, headers, self.rfile.read(int(headers["content-length"])))
        self.server.record(request)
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
