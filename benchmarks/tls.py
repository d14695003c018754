"""A throwaway authority, and the certificate that it signs for the provider on loopback."""

import ssl
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.provider import LOOPBACK


@dataclass(frozen=True)
class Certificate:
    directory: Path

    @property
    def authority(self) -> Path:
        return self.directory / "authority.pem"

    def server_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.directory / "provider.pem", self.directory / "provider.key")
        return context


@contextmanager
def temporary_certificate() -> Iterator[Certificate]:
    """Not self-signed, since TensorZero's TLS library refuses an authority as a server."""
    with TemporaryDirectory(prefix="gateway-bench-") as directory:
        _issue(directory, "authority", "-addext keyUsage=critical,keyCertSign")
        _issue(
            directory,
            "provider",
            "-CA authority.pem -CAkey authority.key",
            f"-addext basicConstraints=critical,CA:FALSE -addext subjectAltName=IP:{LOOPBACK}",
        )
        yield Certificate(Path(directory))


def _issue(directory: str, name: str, *options: str) -> None:
    command = (
        "openssl req -x509 -noenc -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256 "
        f"-subj /CN={name} -keyout {name}.key -out {name}.pem {' '.join(options)}"
    )
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
