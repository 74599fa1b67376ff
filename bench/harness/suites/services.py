"""The example servers beside their Go twins, under load from a second process on loopback."""

import os
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from http.client import HTTPConnection
from pathlib import Path

from harness.model import Beat, Case, Peer, Run, Sample, Suite
from harness.peers import built
from harness.process import Process, cycle_metrics, finish, run_program, started, with_env
from harness.toolchain import BenchError

START_TIMEOUT = 30
ADDRESS = re.compile(r"127\.0\.0\.1:([1-9]\d*)")


@dataclass(frozen=True)
class Server:
    process: Process
    port: int

    def _status(self, name: str) -> str:
        if self.process.popen.poll() is not None:
            raise self.process.failure("the server ended")
        return Path(f"/proc/{self.process.popen.pid}/{name}").read_text()

    def cpu(self) -> float:
        user, system = self._status("stat").rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def peak_rss(self) -> float:
        return float(self._status("status").partition("VmHWM:")[2].split()[0]) * 1024

    def threads(self) -> int:
        return int(self._status("status").partition("Threads:")[2].split()[0])


@contextmanager
def serving(run: Run) -> Iterator[Server]:
    """The kernel picks the port, so the load can reach no other server."""
    with started(with_env(run.env, [*run.command, "--listen", "127.0.0.1:0"])) as process:
        deadline = time.monotonic() + START_TIMEOUT
        while not (port := ADDRESS.search(process.stdout.read_text() + process.stderr.read_text())):
            if process.popen.poll() is not None or time.monotonic() > deadline:
                raise process.failure("the server did not start")
            time.sleep(0.01)
        yield Server(process, int(port[1]))


def load_cache(run: Run) -> Sample:
    load, keys, per_second, requests = run.arguments
    with serving(run) as server:
        run_program(Run(run.helper, ["fill", str(server.port), keys], {}, ()))
        traced = len(server.process.stderr.read_text())
        cpu, start = server.cpu(), time.monotonic()
        client = run_program(Run(run.helper, [load, str(server.port), keys, per_second, requests], {}, ()))
        own = {"wall": time.monotonic() - start, "cpu": server.cpu() - cpu, "rss": server.peak_rss()}
        cycles = cycle_metrics(server.process.stderr.read_text()[traced:])
        return replace(client, metrics={**client.metrics, **own, **cycles})


def requests_served(report: str) -> int:
    """Reads wrk's report."""
    requests = re.search(r"([1-9]\d*) requests in", report)
    if not requests or "Non-2xx" in report or "Socket errors" in report:
        raise BenchError(f"not every request was served:\n{report}")
    return int(requests[1])


def load_http(run: Run) -> Sample:
    path, connections, seconds = run.arguments
    with serving(run) as server:
        probe = HTTPConnection("127.0.0.1", server.port, timeout=START_TIMEOUT)
        probe.request("GET", path)
        checksum = zlib.crc32(probe.getresponse().read())
        probe.close()
        cpu = server.cpu()
        url = f"http://127.0.0.1:{server.port}{path}"
        wrk = finish(["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=30s", url])
        cpu = server.cpu() - cpu
        metrics = {"wall": wrk.metrics["wall"], "cpu": cpu, "rss": server.peak_rss()}
        return Sample(str(checksum), {**metrics, "cpu_per_request": cpu / requests_served(wrk.stdout)})


def twins(name: str) -> tuple[Peer, Peer]:
    tern = Peer("Tern", built(f"bin/{name}"), env={"TERN_AGENT": "off"})
    return tern, Peer("Go", lambda tools: [tools.go(name)])


SUITE = Suite(
    "services",
    [
        *(
            Case(f"http-{name}", twins("http"), arguments, "/ 10 1", [Beat("cpu_per_request", 1.5)], measure=load_http)
            for name, arguments in (("100", "/ 100 3"), ("10K", "/ 10000 8"))
        ),
        *(
            Case(
                f"cache-{load}",
                twins("cache"),
                f"{load} {keys} 40000 320000",
                f"{load} 100 2000 200",
                [Beat("request_p999", 2)],
                measure=load_cache,
                # No memory is warmed: a virtual machine stands still for 20 ms at a time while it gives that back.
                helper=built("bin/bench_cache_load"),
            )
            for load, keys in (("steady", 30_000), ("growing", 1000))
        ),
        Case(
            "cache-1GB",
            twins("cache"),
            "steady 1000000 20000 200000",
            "steady 100 2000 200",
            [Beat("request_p999", 2), Beat("pause_p99", 2)],
            # At GOGC=100 this load would take minutes to cause a cycle.
            env={"GOGC": "5", "GODEBUG": "gctrace=1"},
            measure=load_cache,
            helper=built("bin/bench_cache_load"),
            megabytes=1280,
        ),
    ],
)
