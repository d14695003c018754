"""What an API key and a stream's URL open, and what needs neither."""

from tests.auth.support import ASK
from tests.support.provider import Held
from tests.support.wires import Answer


def test_any_listed_key_works_and_no_other(serve, holding):
    gateway = serve(GATEWAY_API_KEYS="old-key, new-key,")

    keys = ["old-key", "new-key", "new-ke", "old-key, new-key", None]
    statuses = [holding(gateway, key).get("/v1/models").status_code for key in keys]

    assert statuses == [200, 200, 401, 401, 401]
    assert holding(gateway).get("/v1/models?token=old-key").status_code == 401
    assert (
        gateway.get("/v1/models", headers={"authorization": "Bearer é".encode()}).status_code == 401
    )


def test_only_the_public_routes_need_no_credential(keyed, holding, provider):
    nobody = holding(keyed)
    accept = {"accept": "text/event-stream"}

    for path in "/", "/client.js", "/openapi.json", "/healthz", "/readyz":
        assert nobody.get(path).status_code == 200
    for path in "/v1/models", "/metrics", "/v1/streams/s_x", "/v1/stream?model=a/b&prompt=Hi":
        assert nobody.get(path, headers=accept).status_code == 401
    for path in "/v1/stream", "/v1/streams", "/v1/complete", "/v1/tokens":
        assert nobody.post(path, json=ASK).headers["www-authenticate"] == "Bearer"
    assert nobody.delete("/v1/streams/s_x").status_code == 401
    assert provider.requests == []


def test_a_streams_url_reads_and_stops_that_stream_and_nothing_else(keyed, holding, provider):
    provider.script(Held(Answer("One two"), "One"))
    ours, other = (keyed.post("/v1/streams", json=ASK).json() for _ in range(2))
    holder, query = holding(keyed), ours["url"].partition("?")[2]

    for path in f"/v1/streams/{other['id']}", "/v1/models", "/metrics":
        assert holder.get(f"{path}?{query}").status_code == 403
    for path in "/v1/stream", "/v1/streams", "/v1/complete", "/v1/tokens":
        assert holder.post(f"{path}?{query}", json=ASK).status_code == 403
    with holder.open("GET", ours["url"]) as stream:
        assert holder.delete(ours["url"]).status_code == 204
        assert stream.until("done")["finishReason"] == "cancelled"
