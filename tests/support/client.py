"""A gateway as its clients see it."""

import json
from contextlib import contextmanager

import httpx
from prometheus_client.parser import text_string_to_metric_families


class Stream:
    """The events of one response, read as far as a test asks."""

    def __init__(self, response):
        self.response = response
        self.events = []
        self.ids = []
        self.comments = 0
        self._reading = self._read()

    @property
    def id(self):
        return self.response.headers["location"].rpartition("/")[2]

    def __iter__(self):
        return (event for event in self._reading if event)

    def until(self, kind):
        """The next event of that type."""
        for event in self:
            if event["type"] == kind:
                return event
        raise AssertionError(f"no {kind} in {self.events}")

    def until_heartbeats(self, count):
        assert any(self.comments >= count for _ in self._reading)

    def finish(self):
        """All the events, those already read included."""
        list(self)
        return self.events

    def close(self):
        self._reading.close()
        self.response.close()

    def _read(self):
        unfinished = bytearray()
        for chunk in self.response.iter_bytes():
            unfinished += chunk
            if b"\n" not in chunk:
                continue
            *frames, unfinished = unfinished.split(b"\n\n")
            for frame in frames:
                fields = dict(line.decode().split(": ", 1) for line in frame.split(b"\n"))
                self.comments += "" in fields
                if "data" in fields:
                    self.events.append(json.loads(fields["data"]))
                    self.ids.append(fields["id"])
                    assert fields["event"] == self.events[-1]["type"]
                yield self.events[-1] if "data" in fields else None


class Client(httpx.Client):
    def __init__(self, url, credential=None):
        headers = {"authorization": f"Bearer {credential}"} if credential else {}
        super().__init__(base_url=url, headers=headers, timeout=30, trust_env=False, verify=False)
        self.url = url

    @contextmanager
    def open(self, method, path, **options):
        """A `Stream`, whose connection is dropped when the block ends."""
        with self.stream(method, path, **options) as response:
            assert response.status_code == 200, (response.status_code, response.read())
            stream = Stream(response)
            try:
                yield stream
            finally:
                stream.close()

    def start(self, **request):
        return self.open("POST", "/v1/stream", json=_with_prompt(request))

    def resume(self, event_id):
        return self.open("GET", f"/v1/streams/{event_id}", headers={"last-event-id": event_id})

    def events(self, **request):
        with self.start(**request) as stream:
            return stream.finish()

    def ending(self, **request):
        return self.events(**request)[-1]

    def replay(self, stream_id):
        with self.open("GET", f"/v1/streams/{stream_id}") as stream:
            return stream.finish()

    def refusal(self, path="/v1/stream", **request):
        """The status, code and message."""
        response = self.post(path, json=_with_prompt(request))
        error = response.json()["error"]
        return response.status_code, error["code"], error["message"]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )


def _with_prompt(request):
    return request if "messages" in request else {"prompt": "Hi"} | request


def of_type(kind, events):
    return [event for event in events if event["type"] == kind]


def text_of(events):
    return "".join(event["content"] for event in of_type("delta", events))
