"""deploy/compose.yaml: Caddy, two replicas and Redis, with streams open throughout."""

from concurrent.futures import ThreadPoolExecutor

from tests.container.engine import REPLICAS, Reader, engine

STREAMS = 6


def read_through(compose, disruption):
    """The readers of streams that were open, on both replicas, when `disruption` began."""
    with ThreadPoolExecutor(STREAMS) as threads:
        readers = list(threads.map(lambda n: Reader(compose, f"Question {n}"), range(STREAMS)))
        reading = [threads.submit(reader.finish, compose) for reader in readers]
        disruption()
        for each in reading:
            each.result()
    for reader in readers:
        reader.assert_whole()
    return readers


def test_streams_outlive_a_deploy_and_a_kill_and_their_data_is_in_the_volume(compose):
    def replace_both():
        for name in REPLICAS:
            old = compose.container(name)
            compose.up("--no-deps", "--force-recreate", name)
            assert compose.container(name) != old

    deployed = read_through(compose, replace_both)
    assert {cause for reader in deployed for cause in reader.causes} == {"deploy"}

    killed = read_through(compose, lambda: engine("kill", compose.container(REPLICAS[0])))
    assert {cause for reader in killed for cause in reader.causes} == {"crash"}

    compose("down")
    compose.up()

    for reader in killed:
        assert compose.replay(reader.events[0]["id"]) == reader.events
    assert compose.get("/v1/usage").json()["data"][0]["requests"] >= 2 * STREAMS
    assert compose.get("/metrics").status_code == 404
