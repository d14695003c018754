"""Installs each peer, at a pinned version, in an environment of its own under `.cache/`.

Installing is the only step of a benchmark that uses the network, and it happens once.
"""

import platform
import subprocess
import sys
import venv
from dataclasses import dataclass
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / ".cache"
INSTALL_SECONDS = 900


@dataclass(frozen=True)
class Peer:
    package: str
    version: str
    extra: str | None = None
    add_on: str | None = None  # a package of the same version

    @property
    def home(self) -> Path:
        """One for each Python, since a peer must run on the same one as the gateway."""
        return CACHE / "peers" / platform.python_version() / f"{self.package}-{self.version}"

    def program(self, name: str) -> Path:
        return self.home / "bin" / name

    def install(self) -> None:
        installed = self.home / "installed"
        if installed.exists():
            return
        print(f"installing {self.package} {self.version} in {self.home}", file=sys.stderr)
        venv.create(self.home, clear=True, with_pip=True, symlinks=True)
        self._pip_install(f"{self.package}=={self.version}")
        if self.extra:
            self._pip_install(*self._needed_for(self.extra))
        if self.add_on:
            self._pip_install(f"{self.add_on}=={self.version}")
        installed.touch()

    def _needed_for(self, extra: str) -> list[str]:
        """The extra's libraries, without the peer's own add-ons.

        LiteLLM's include database migrations and commercially licensed code, which it runs without.
        """
        (metadata,) = self.home.glob(f"lib/*/site-packages/{self.package}-*.dist-info")
        requirements = map(Requirement, Distribution.at(metadata).requires or [])
        return [
            f"{each.name}[{','.join(each.extras)}]{each.specifier}"
            for each in requirements
            if not each.name.startswith(self.package)
            and (each.marker is None or each.marker.evaluate({"extra": extra}))
        ]

    def _pip_install(self, *requirements: str) -> None:
        command = [str(self.program("pip")), "install", "--quiet", *requirements]
        subprocess.run(command, check=True, timeout=INSTALL_SECONDS, stdout=sys.stderr)


LITELLM = Peer("litellm", "1.114.1", extra="proxy", add_on="litellm-proxy")  # the Rust gateway
TENSORZERO = Peer("tensorzero", "2026.6.0")
