"""The embedded store's file: whose it is, what it holds, and what happens when it fails."""

import asyncio
import sqlite3
import stat
import subprocess
from contextlib import closing

import pytest
from structlog.testing import capture_logs

from gateway.config.loading import load_config
from gateway.model.errors import ConfigError
from gateway.server.launch import Launch
from gateway.storage.eviction import Scope
from gateway.streams.backends.base import LEASE_SECONDS
from gateway.streams.header import LookupKey
from gateway.streams.log import Reader, Retention
from tests.support.client import text_of
from tests.support.site import Site, read_all, until

ADA = Scope("ada")

pytestmark = pytest.mark.anyio


@pytest.fixture
async def site(tmp_path):
    site = Site("sqlite", tmp_path / "data")
    async with site.resources:
        yield site


@pytest.fixture
def file(site):
    return site.folder / "streams.db"


def on_disk(site):
    """Every byte in the folder. Another process reads it, since a close would drop our locks."""
    files = [path for path in site.folder.rglob("*") if path.is_file()]
    return subprocess.run(["cat", *files], capture_output=True, check=False).stdout


async def replayed(node, stream_id):
    return text_of(await read_all(Reader(await node.store.find(stream_id))))


async def test_only_its_owner_can_read_it(site):
    await (await site.start()).finished()

    paths = [site.folder, *site.folder.rglob("*")]

    assert len(paths) >= 5
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths} == {0}


async def test_the_memory_store_writes_nothing(tmp_path):
    site = Site("memory", tmp_path / "data")
    async with site.resources:
        node = await site.start()
        await node.finished()
        await node.store.key_values.put(ADA, {"a": b"value"}, 60)

    assert not site.folder.exists()


async def test_what_has_expired_is_erased(site):
    node = await site.start()
    job = await node.open(retention=Retention(60), spec=b"the question")
    job.host.checkpoint({"result": "a tool's output"})
    job.say("the answer")
    await node.store.key_values.put(ADA, {"a": b"a stored response" * 1000}, 60)
    await job.stored()
    assert all(text in on_disk(site) for text in (b"the question", b"a tool's output"))

    await job.finish()
    await site.until(lambda: b"the question" not in on_disk(site))
    assert b"a tool's output" not in on_disk(site)
    assert all(text in on_disk(site) for text in (b"the answer", b"a stored response"))

    site.advance(60)
    await site.until(lambda: b"the answer" not in on_disk(site))
    assert b"a stored response" not in on_disk(site)


@pytest.mark.parametrize("persistence", ["transient", "private"])
async def test_what_no_client_can_come_back_for_never_reaches_it(site, persistence):
    node, other = await site.start(), await site.start()
    job = await node.open(persistence=persistence, lookup_keys=[LookupKey("chat")])
    job.host.checkpoint({"result": "a secret"})
    job.say("a secret")
    await node.store.private_values.put(ADA, {"a": b"a secret"}, 60)
    elsewhere = await read_all(Reader(await other.store.find(job.log.id)))
    await job.finish()

    assert await replayed(node, await node.store.resolve(["chat"])) == "a secret"
    assert ("not stored" in elsewhere[-1]["message"], await other.store.find(job.log.id)) == (
        True,
        None,
    )
    assert not any(text in on_disk(site) for text in (b"a secret", b"the request"))


async def test_it_stays_within_its_limit(site, file):
    node = await site.start(max_retained_bytes=500_000)

    for _ in range(60):
        await node.finished("x" * 100_000)
        site.advance(0.5)
    await node.kill()

    assert file.stat().st_size < 2_000_000
    assert site.evictions["stream"] >= 55


async def test_a_dead_process_loses_its_streams_without_waiting_for_its_lease(site):
    owner = await site.start()
    job = await owner.open()
    await owner.kill()

    successor = await site.start()

    await until(lambda: job.log.id in successor.jobs)


async def test_without_a_folder_to_write_in_it_answers_from_memory_and_says_so(site):
    site.folder.write_text("a file is in the way")

    with capture_logs() as lines:
        node = await site.start()
        stream_id = await node.finished()
        await node.store.key_values.put(ADA, {"a": b"open"}, 60, pinned=True)

    assert (node.store.is_ready, node.store.is_up) == (True, False)
    assert await replayed(node, stream_id) == "Hi"
    assert await node.store.find("s_unknown") is None
    assert await node.store.key_values.replace(ADA, "a", b"open", b"done")
    (warning,) = (line for line in lines if line["log_level"] == "warning")
    assert "will not outlive this process" in warning["effect"]

    site.folder.unlink()
    await site.until(lambda: node.store.is_up)
    other = await site.start()
    await until(lambda: other.store.find(stream_id))
    assert await replayed(other, stream_id) == "Hi"


async def test_while_writes_fail_a_run_goes_on_and_no_successor_runs_it_again(site, file):
    owner = await site.start(paused=True)
    job = await owner.open()
    reader = Reader(job.log, 1)
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        db.execute("ALTER TABLE checkpoints RENAME TO away")
        job.say("One")
        job.host.checkpoint({"tool": "begun"})

        await asyncio.wait_for(job.host.flush(), 10)

        assert len(reader.take()) == 1
        db.execute("ALTER TABLE away RENAME TO checkpoints")
    site.advance(LEASE_SECONDS + 1)
    successor = await site.start()
    events = await read_all(Reader(await successor.store.find(job.log.id)))
    assert (events[-1]["code"], successor.jobs) == ("unavailable", {})


@pytest.mark.parametrize("kept_bytes", [0, 100, 8192])
async def test_a_damaged_file_is_set_aside(site, file, kept_bytes):
    before = await site.start()
    await before.finished()
    await before.kill()
    whole = file.read_bytes()
    file.write_bytes(whole[:kept_bytes].ljust(len(whole), b"\xa5"))

    with capture_logs() as lines:
        node = await site.start()
        stream_id = await node.finished()
        await site.until(lambda: node.store.is_up)

    assert [line["moved_to"] for line in lines if line["event"] == "store is damaged"] == [
        f"{file}.damaged"
    ]
    other = await site.start()
    await until(lambda: other.store.find(stream_id))
    assert await replayed(other, stream_id) == "Hi"


async def test_a_later_releases_file_is_left_alone(site, file):
    await (await site.start()).kill()
    with closing(sqlite3.connect(file)) as db:
        db.execute("PRAGMA user_version = 99")
    before = file.read_bytes()

    node = await site.start()
    await node.finished()

    assert (node.store.is_up, file.read_bytes() == before) == (False, True)


def test_unrelated_gateways_have_different_files(write_config, tmp_path, monkeypatch):
    def file_of(config=None, port=8080, folder=tmp_path):
        monkeypatch.chdir(folder)
        return Launch(config, "127.0.0.1", 1, port).load().streams.sqlite_path

    one, other = write_config(""), write_config("")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    files = [file_of(), file_of(port=9), file_of(folder=elsewhere), file_of(one), file_of(other)]

    assert len(set(files)) == len(files)
    assert (file_of(), file_of(one, 9, elsewhere)) == (files[0], files[3])
    assert not files[0].parent.exists()
    monkeypatch.setenv("GATEWAY_DATA_DIR", "data")
    assert file_of() == file_of(one, 9) == tmp_path / "data" / "streams.db"


def test_a_url_names_the_file_or_says_what_is_wrong(write_config, tmp_path, monkeypatch):
    def file_of(url):
        return load_config(write_config(f'streams.store = "{url}"'), {}).streams.sqlite_path

    monkeypatch.chdir(tmp_path)

    assert file_of("sqlite:///a.db") == file_of(f"sqlite:///{tmp_path}/a.db") == tmp_path / "a.db"
    with pytest.raises(ConfigError, match="sqlite:////absolute/file"):
        file_of(f"sqlite://{tmp_path}/a.db")


async def test_the_loop_runs_while_another_process_holds_the_file(site, file):
    owner = await site.start(paused=True)
    job = await owner.open()
    reader = Reader(job.log, 1)

    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")
        job.say("One")
        opening = asyncio.gather(*(owner.open() for _ in range(20)))
        for _ in range(100):
            await asyncio.sleep(0.001)
        assert (reader.take(), opening.done(), owner.store.is_up) == ([], False, True)

    assert len(await opening) == 20
    assert len(await until(reader.take)) == 1
