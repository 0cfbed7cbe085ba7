"""The limits on memory that a container or a batch job sets, through Linux's control groups."""

import contextlib
import os
from pathlib import Path

Group = tuple[int, int]  # its folder's device and inode; a path differs from container to container

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limits() -> dict[Group, int]:
    """The bytes of this process's control group and of each above it, in either version."""
    limits = {}
    with contextlib.suppress(OSError):
        for line in os.fsdecode(_OWN_GROUPS.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            own = Path(path.lstrip("/"))
            for folder in (_GROUPS / controllers / group for group in (own, *own.parents)):
                with contextlib.suppress(OSError, ValueError):  # no limit reads "max"
                    status = folder.stat()
                    limits[status.st_dev, status.st_ino] = int((folder / name).read_text())
    return limits
