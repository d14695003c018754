"""Conversations that began on the release go on: from its Redis, its histories and its token."""

import pytest
from redis import Redis

from tests.compatibility.support import chunks_of, history_in, sample, without_additions
from tests.support.servers import API_KEY, KEYS

SAVED = sample("conversations")


@pytest.fixture
def gateway(serve, provider, redis):
    with Redis.from_url(redis.url) as database:
        stored = SAVED["redis"]
        database.mset(stored["string"])
        for key, fields in stored["hash"].items():
            database.hset(key, mapping=fields)
        for key, scores in stored["zset"].items():
            database.zadd(key, scores)
        for key, entries in stored["stream"].items():
            for entry_id, fields in entries.items():
                database.xadd(key, fields, entry_id)
    toml = f'{provider.sections()}[keys.team]\nkey_env = "TEAM"\n[streams]\nstore = "{redis.url}"'
    rotating = {"GATEWAY_API_KEYS": f"{API_KEY},the-next-key"}
    return serve(toml, **KEYS | rotating, TEAM=SAVED["credentials"]["named key"])


def send(gateway, saved, credential):
    headers = saved.get("headers", {}) | {"authorization": f"Bearer {credential}"}
    method = "POST" if "body" in saved else "GET"
    return gateway.request(method, saved["path"], json=saved.get("body"), headers=headers)


@pytest.mark.parametrize("default_key", [API_KEY, "the-next-key"])
def test_each_request_has_the_result_that_the_release_gave(gateway, provider, default_key):
    credentials = SAVED["credentials"] | {"default key": default_key}
    for name, saved in SAVED["requests"].items():
        asked_before = len(provider.requests)

        response = send(gateway, saved, credentials[saved["credential"]])

        assert response.status_code == 200, (name, response.text)
        if "sent" in saved:
            now, then = history_in(provider.requests[asked_before]), saved["sent"]
        else:
            assert len(provider.requests) == asked_before, name
            then = saved["answer"]
            now = response.json() if type(then) is dict else list(chunks_of(response.iter_lines()))
        assert without_additions(now, then) == then, name


def test_another_key_finds_none_of_it(gateway):
    for name in "a stored response, with a default key", "a background response":
        response = send(gateway, SAVED["requests"][name], SAVED["credentials"]["named key"])

        assert response.status_code == 404
