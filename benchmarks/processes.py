"""Starts a server on one core, and reads what its whole process tree uses. Linux only."""

import asyncio
import gc
import os
import resource
import signal
import socket
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.provider import LOOPBACK

_CORES = sorted(os.sched_getaffinity(0))
LOAD_CORE, SUBJECT_CORE = _CORES[0], _CORES[-1]
OPEN_FILES = 12_000  # two sockets for each of 5,000 streams, and some to spare
SETTLE_SECONDS = 20
PATH = os.environ["PATH"] + ":/usr/sbin"  # where Debian keeps nginx


class BenchmarkError(Exception):
    """The benchmark cannot go on."""


def prepare_this_process() -> None:
    if LOAD_CORE == SUBJECT_CORE:
        raise BenchmarkError("two cores are needed: one for the load and one for the subject")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < OPEN_FILES:
        raise BenchmarkError(f"{OPEN_FILES} open files are needed; `ulimit -Hn` allows {most}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    os.sched_setaffinity(0, {LOAD_CORE})


@contextmanager
def uncollected() -> Iterator[None]:
    """A garbage collection in the load's process would pass for the subject's delay."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class CoreMeter:
    """How busy the load's core has been since this was made, with whatever ran there."""

    def __init__(self) -> None:
        self._began, self._idle = time.monotonic(), self._idle_seconds()

    def busy(self) -> float:
        return max(0, 1 - (self._idle_seconds() - self._idle) / (time.monotonic() - self._began))

    @staticmethod
    def _idle_seconds() -> float:
        rows = map(str.split, Path("/proc/stat").read_text().splitlines())
        idle, waiting = next(row[4:6] for row in rows if row[0] == f"cpu{LOAD_CORE}")
        return (int(idle) + int(waiting)) / os.sysconf("SC_CLK_TCK")


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as sock:
        return int(sock.getsockname()[1])


@dataclass(frozen=True)
class ProcessTree:
    root: subprocess.Popen[bytes]
    log: Path

    def pids(self) -> list[int]:
        """The root and its descendants, which may be in sessions of their own."""
        children = defaultdict(list)
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                parent = int(stat.read_text().rpartition(")")[2].split()[1])
                children[parent].append(int(stat.parent.name))
        members = [self.root.pid]
        for pid in members:
            members += children[pid]
        return members

    def check_alive(self) -> None:
        if (status := self.root.poll()) is not None:
            tail = self.log.read_text(errors="replace")[-2000:]
            raise BenchmarkError(f"{self.log.stem} exited with status {status}:\n{tail}")

    def tracebacks(self) -> int:
        return self.log.read_text().count("Traceback (most recent call last)")

    def cpu_seconds(self) -> float:
        """User and system time of every thread, from the scheduler's nanosecond clock."""
        self.check_alive()
        # The id that clock_getcpuclockid(3) gives for a process; Python does not wrap the call.
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self.pids())

    def rss_bytes(self) -> int:
        self.check_alive()
        pages = (Path(f"/proc/{pid}/statm").read_text().split()[1] for pid in self.pids())
        return sum(map(int, pages)) * resource.getpagesize()

    def open_sockets(self) -> int:
        files = (file for pid in self.pids() for file in Path(f"/proc/{pid}/fd").iterdir())
        return sum(file.is_socket() for file in files)

    async def settle(self) -> None:
        """Waits out work that follows a response, so that it counts here and disturbs no one."""
        step_seconds = 0.05
        for _ in range(int(SETTLE_SECONDS / step_seconds)):
            before = self.cpu_seconds()
            await asyncio.sleep(step_seconds)
            if self.cpu_seconds() - before < step_seconds / 20:
                return


@contextmanager
def spawn(
    command: Sequence[str | Path],
    log: Path,
    env: Mapping[str, str] | None = None,
    core: int = SUBJECT_CORE,
) -> Iterator[ProcessTree]:
    """Runs beside its log, sees none of our keys or proxy settings, and never outlives us."""
    bare = {
        "PATH": PATH,
        "HOME": str(log.parent),
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with log.open("wb") as output:
        root = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", "taskset", "--cpu-list", str(core), *command],
            cwd=log.parent,
            env={**bare, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    tree = ProcessTree(root, log)
    try:
        yield tree
    finally:
        for pid in tree.pids() if root.poll() is None else ():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        root.wait()
