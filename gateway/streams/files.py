"""The limit on open files. A stream takes two sockets, and the usual soft limit is 1,024."""

import os
import sys
from contextlib import suppress

if sys.platform != "win32":
    import resource

_SPARE_SHARE = 8  # an eighth is kept for resumes, Stop, health checks and Redis


def raise_file_limit() -> None:
    if sys.platform != "win32":
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # macOS refuses its own "unlimited"
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def has_files_for(streams: int) -> bool:
    if sys.platform == "win32":
        return True
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return True
    usable = limit - limit // _SPARE_SHARE
    try:
        # Readers and idle connections take files too. A new one gets the lowest free number, so
        # at least that many are open.
        os.close(lowest_free := os.open(os.devnull, os.O_RDONLY))
    except OSError:
        return False
    return max(2 * streams, lowest_free) < usable
