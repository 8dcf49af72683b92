"""Lists what forks of this process would have in common, and not a copy of."""

import os
import re
import stat
from contextlib import suppress
from pathlib import Path

# See proc_pid_maps(5).
_SHARED_AND_WRITABLE = re.compile(rb"^(\S+) rw.s ", re.M)


def shared_handles() -> set[object]:
    """Returns the open files, pipes and sockets, and the shared memory."""
    handles: set[object] = set()
    for name in os.listdir("/dev/fd"):
        # The listing's own descriptor is closed by now.
        with suppress(OSError):
            status = os.fstat(int(name))
            if not stat.S_ISCHR(status.st_mode):
                handles.add((name, status.st_dev, status.st_ino))
    with suppress(FileNotFoundError):
        handles.update(_SHARED_AND_WRITABLE.findall(Path("/proc/self/maps").read_bytes()))
    return handles
