"""Lowers one process's limits for a while."""

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from service import Process


class NotAllowed(Exception):
    """This machine does not let the soak cause that disturbance."""


@contextmanager
def lowered(process: Process, which: int, value: int) -> Iterator[None]:
    before = resource.prlimit(process.pid, which)
    resource.prlimit(process.pid, which, (value, before[1]))
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            resource.prlimit(process.pid, which, before)


def own_pids_cgroup() -> Path:
    paths = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    return Path("/sys/fs/cgroup/pids" + paths["pids"] if "pids" in paths else "/sys/fs/cgroup" + paths.get("", "/"))


@contextmanager
def no_more_threads(process: Process) -> Iterator[None]:
    if os.getuid() != 0:
        with lowered(process, resource.RLIMIT_NPROC, 1):
            yield
        return
    # RLIMIT_NPROC does not bind root, so the process visits a child of our own cgroup.
    child = own_pids_cgroup() / f"tern-soak-{process.pid}"
    try:
        try:
            child.mkdir()
            (child / "pids.max").write_text("1")
            (child / "cgroup.procs").write_text(str(process.pid))
        except ProcessLookupError:
            raise
        except OSError as error:
            raise NotAllowed(f"root needs a pids cgroup: {error}") from None
        yield
    finally:
        if child.exists():
            # A snapshot may have forked, and a thread that is exiting cannot move.
            while members := (child / "cgroup.procs").read_text().split():
                for pid in members:
                    with suppress(ProcessLookupError):
                        (child.parent / "cgroup.procs").write_text(pid)
            child.rmdir()
