"""Runs one program and takes a sample from it.

A program prints name=value lines. `checksum` is required. `wall` and `cpu` replace the figures for the whole process
with those of the phase that it measured. Other numbers become metrics.
"""

import mmap
import os
import re
import resource
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.model import Run, Sample
from harness.toolchain import BenchError

TIMEOUT = 600
# The caller's settings would change the peers unequally.
SETTINGS = ("GO", "TERN_", "GC_", "MIMALLOC_", "MALLOC_", "LD_PRELOAD", "JAVA_TOOL_", "JDK_JAVA_", "BENCH_")
CYCLE = re.compile(r"^gc \d+ @\S+ \d+%: ([\d.]+)\+([\d.]+)\+([\d.]+) ms clock", re.MULTILINE)


@dataclass(frozen=True)
class Process:
    popen: subprocess.Popen[bytes]
    stdout: Path
    stderr: Path

    def failure(self, what: str) -> BenchError:
        return BenchError(f"{what}: {self.stderr.read_text(errors='replace')[-2000:].strip()}")


@contextmanager
def started(command: Sequence[str]) -> Iterator[Process]:
    """Runs a command in a process group of its own, which ends with the block."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(SETTINGS)}
    with tempfile.NamedTemporaryFile() as out, tempfile.NamedTemporaryFile() as err:
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err, env=env, process_group=0) as p:
            try:
                yield Process(p, Path(out.name), Path(err.name))
            finally:
                if p.poll() is None:
                    os.killpg(p.pid, signal.SIGKILL)


def warm_memory(size: int) -> None:
    """Touches and frees `size` bytes, which the kernel then hands out first.

    A virtual machine may give free pages back to its host. Whoever touches them next pays seconds for each gigabyte.
    """
    if pages := size // mmap.PAGESIZE:
        with mmap.mmap(-1, pages * mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as memory:
            with suppress(OSError):  # The kernel has no huge pages.
                memory.madvise(mmap.MADV_HUGEPAGE)
            memory[:: mmap.PAGESIZE] = bytes(pages)


def with_env(env: Mapping[str, str], command: Sequence[str]) -> list[str]:
    return ["env", *(f"{name}={value}" for name, value in env.items()), *command]


@dataclass(frozen=True)
class Finished:
    stdout: str
    stderr: str
    metrics: Mapping[str, float]


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def finish(command: Sequence[str]) -> Finished:
    """Runs a command to its end, and measures the whole process."""
    # A child inherits its parent's peak RSS, so the parent has to be something smaller than Python.
    with tempfile.NamedTemporaryFile("r") as usage:
        start = time.monotonic()
        limit = ["timeout", "--foreground", "--verbose", "--signal=KILL", str(TIMEOUT)]
        with started(["/usr/bin/time", "-o", usage.name, "-f", "%M", *limit, *command]) as process:
            before = children_cpu()
            status = process.popen.wait()
            wall = time.monotonic() - start
            if status != 0:
                raise process.failure(f"exit status {status}")
            metrics = {"wall": wall, "cpu": children_cpu() - before, "rss": float(usage.read()) * 1024}
            stdout, stderr = (path.read_text(errors="replace") for path in (process.stdout, process.stderr))
            return Finished(stdout, stderr, metrics)


def cycle_metrics(trace: str) -> dict[str, float]:
    """Figures from gctrace lines. If the program marked a stretch of them, only that counts."""
    trace = trace.split("bench: begin\n")[-1].split("bench: end\n")[0]
    cycles = [[float(phase) / 1000 for phase in phases] for phases in CYCLE.findall(trace)]
    if not cycles:
        return {}
    pauses = sorted(pause for first, _, last in cycles for pause in (first, last))
    lengths = [sum(phases) for phases in cycles]
    return {"pause_p99": pauses[len(pauses) * 99 // 100], "cycle": statistics.median(lengths)}


def run_program(run: Run) -> Sample:
    done = finish(with_env(run.env, [*run.command, *run.arguments]))
    facts = dict(re.findall(r"^(\w+)=(.*)$", done.stdout, re.MULTILINE))
    if "checksum" not in facts:
        raise BenchError("it printed no checksum")
    checksum = facts.pop("checksum")
    metrics = {**done.metrics, **cycle_metrics(done.stderr)}
    for name, value in facts.items():
        with suppress(ValueError):
            metrics[name] = float(value)
    return Sample(checksum, metrics, facts)
