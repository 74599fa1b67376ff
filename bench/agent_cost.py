"""What the agent costs a service: python3 bench/agent_cost.py BUILD_DIRECTORY idle|load|latency|fleet

It needs a build with the agent and the examples, which `./dev test` makes in build/.
"""

import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from math import ceil, sqrt
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

WATCHERS = 10
KEYS = 20_000
TRIALS = 17
ROUNDS = 12
REQUESTS = 100_000
IDLE_SECONDS = 20
LOAD_SECONDS = 10
SAMPLE_BYTES = 512 << 10
FINE_SAMPLES_PER_SECOND = 500
AMPLIFICATION = 64
SERVICE_THREADS = re.compile("cache |tern-(?!agent|profile|snapshot)")

Process = subprocess.Popen[str]


def on_cpu(index: int) -> list[str]:
    """The service has one CPU and its clients another. Otherwise where they land decides more than the agent does."""
    return ["taskset", "-c", str(sorted(os.sched_getaffinity(0))[index])]


class Lab(ExitStack):
    """Ends the processes that it has started."""

    def __init__(self, build: Path) -> None:
        super().__init__()
        self.build = build

    def start(self, command: list[str], env: dict[str, str], stdout: int = subprocess.DEVNULL) -> Process:
        process = subprocess.Popen(command, env=os.environ | env, stdin=subprocess.PIPE, stdout=stdout, text=True)
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def cache(self, env: dict[str, str]) -> tuple[Process, str]:
        process = self.start([*on_cpu(0), f"{self.build}/bin/cache", "--listen", "127.0.0.1:0"], env, subprocess.PIPE)
        port = re.search(r":(\d+)", process.stdout.readline() if process.stdout else "")
        if not port:
            sys.exit("the cache did not start")
        return process, port[1]

    def watcher(self, target: Process, stdout: int = subprocess.DEVNULL) -> Process:
        return self.start([*on_cpu(-1), f"{self.build}/bin/tern", "gctrace", str(target.pid), "--json"], {}, stdout)


def cpu_seconds(process: Process) -> float:
    return sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{process.pid}/task").glob("*/schedstat")) / 1e9


def all_cpu_seconds(process: Process) -> float:
    """Coarser, but with the threads that have ended."""
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def megabytes(process: Process, field: str) -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def load_command(port: str) -> list[str]:
    return on_cpu(-1) + f"redis-benchmark -p {port} -c 50 -P 32 -r {KEYS} -d 256 -t set,get -n {REQUESTS} --csv".split()


def idle(lab: Lab) -> None:
    """Preloaded, so that the process without an agent does not have gRPC's libraries either."""
    preload = {"LD_PRELOAD": f"{lab.build}/lib/libtern_malloc.so"}
    off, on = (lab.start(["sleep", "infinity"], preload | {"TERN_AGENT": state}) for state in ("off", "on"))
    time.sleep(2)
    before = cpu_seconds(on)
    time.sleep(IDLE_SECONDS)
    print(f"CPU: {(cpu_seconds(on) - before) / IDLE_SECONDS:.3%} of a core")
    for field in ("VmRSS", "RssAnon"):
        print(f"{field}: +{megabytes(on, field) - megabytes(off, field):.1f} MB")


def thread_seconds(process: Process) -> dict[str, float]:
    """By thread id and name."""
    times = {}
    for task in Path(f"/proc/{process.pid}/task").iterdir():
        with suppress(OSError):
            name = (task / "comm").read_text().strip()
            times[f"{name} {task.name}"] = int((task / "schedstat").read_text().split()[0]) / 1e9
    return times


def process_seconds(process: Process) -> float:
    """Exact, and with the threads that have ended."""
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


def median_and_bounds(values: list[float]) -> tuple[float, float, float]:
    """With the bounds of its 95% confidence interval, which assume nothing about the noise."""
    ranked, reach = sorted(values), ceil(0.98 * sqrt(len(values)))
    return median(ranked), ranked[len(ranked) // 2 - reach], ranked[len(ranked) // 2 + reach]


def burst(server: Process, port: str) -> float:
    before = process_seconds(server)
    subprocess.run(load_command(port), check=True, capture_output=True)
    return process_seconds(server) - before


def watched_cache(lab: Lab) -> tuple[Process, str]:
    watched = lab.cache({})
    serve = [f"{lab.build}/bin/tern", "serve", str(watched[0].pid), "--listen", "127.0.0.1:0"]
    state = {"XDG_STATE_HOME": lab.enter_context(TemporaryDirectory())}
    if printed := lab.start([*on_cpu(-1), *serve], state, subprocess.PIPE).stdout:
        printed.readline()
    return watched


def trial(build: Path) -> list[float]:
    """CPU seconds a burst without the agent, and as multiples of that with it and with amplified sampling.

    The servers take turns, so that all see the same machine. Each trial has new ones, since a process keeps its luck.
    """
    with Lab(build) as lab:
        rates = (0, SAMPLE_BYTES // AMPLIFICATION)
        plain, amplified = (lab.cache({"TERN_AGENT": "off", "GODEBUG": f"memprofilerate={rate}"}) for rate in rates)
        sides = [plain, watched_cache(lab), amplified]
        rounds = [{side: burst(*side) for side in sides[i % 3 :] + sides[: i % 3]} for i in range(ROUNDS + 1)][1:]
    totals = [sum(each[side] for each in rounds) / ROUNDS for side in sides]
    return [totals[0], totals[1] / totals[0], totals[2] / totals[0]]


def load(lab: Lab) -> None:
    """The agent's share of a saturated service's CPU time: end to end, and as two parts that noise hardly moves.

    The kernel counts the time of the agent's threads. Sampling runs on the service's, so one server samples
    AMPLIFICATION times as often as usual, and what that adds is divided by the number of its samples.
    """
    trials = [trial(lab.build) for _ in range(TRIALS)]
    usual = median(each[0] for each in trials)
    with_agent, amplified = (median_and_bounds([each[index] - 1 for each in trials]) for index in (1, 2))

    watched = watched_cache(lab)
    for _ in range(ROUNDS):
        burst(*watched)
    ask = [f"{lab.build}/bin/tern", "profile", str(watched[0].pid), "allocs", "--top", "--json"]
    rate = float(json.loads(subprocess.check_output(ask))["total"]) / ROUNDS / usual
    print(f"without the agent: {2 * REQUESTS / usual:,.0f} requests and {rate / 1e6:.0f} MB a CPU second")
    print("with it and `tern serve`, end to end: {:+.1%} CPU (95% interval {:+.1%} to {:+.1%})".format(*with_agent))

    per_second = max(rate / SAMPLE_BYTES, FINE_SAMPLES_PER_SECOND)
    sampling = [share * per_second / (rate / SAMPLE_BYTES * AMPLIFICATION) for share in amplified]
    print(f"{per_second:.0f} samples a second:", "{:.2%} (95% interval {:.2%} to {:.2%})".format(*sampling))

    lab.start([*load_command(watched[1]), "-l"], {})
    for count in (0, WATCHERS):
        watchers = [lab.watcher(watched[0]) for _ in range(count)]
        time.sleep(1)
        for stalled in watchers[:1]:
            stalled.send_signal(signal.SIGSTOP)
        total, threads = process_seconds(watched[0]), thread_seconds(watched[0])
        time.sleep(LOAD_SECONDS)
        later, total = thread_seconds(watched[0]), process_seconds(watched[0]) - total
        own = sum(spent - threads.get(name, 0) for name, spent in later.items() if SERVICE_THREADS.match(name))
        share = total / own - 1
        print(f"its threads, with `tern serve` and {count} more watchers: {share:.2%}; in all {share + sampling[0]:.2%}")


def latency(lab: Lab) -> None:
    """From the end of a cycle to its line, under load."""
    server, port = lab.cache({})
    watcher = lab.watcher(server, subprocess.PIPE)
    time.sleep(1)
    lab.start([*load_command(port), "-l"], {})
    delays = []
    for line in watcher.stdout or ():
        cycle = json.loads(line)
        ended = sum(cycle[field] for field in ("start_unix_ns", "start_pause_ns", "mark_ns", "end_pause_ns"))
        delays.append((time.time_ns() - ended) / 1e6)
        if len(delays) == 100:
            break
    print(f"{len(delays)} cycles: median {median(delays):.1f} ms, longest {max(delays):.1f} ms")


def fleet(lab: Lab) -> None:
    """`tern serve` with 100 targets that have run 1,100 cycles each, one of which runs 500 a second, and 20 tabs."""
    services = [lab.start([f"{lab.build}/bin/watched_service"], {}, subprocess.PIPE) for _ in range(100)]

    def collect(service: Process, cycles: int) -> None:
        print(f"collect {cycles}", file=service.stdin, flush=True)
        if service.stdout:
            service.stdout.readline()

    for service in services:
        collect(service, 0)  # Its first line is its address.
        collect(service, 1100)
    history = f"{lab.enter_context(TemporaryDirectory())}/history.db"
    options = ["--listen", "127.0.0.1:0", "--history", history]
    server = lab.start([f"{lab.build}/bin/tern", "serve", *options, *(str(s.pid) for s in services)], {}, subprocess.PIPE)
    origin, query = (server.stdout.readline() if server.stdout else "").strip().split("/?")
    for service in services[:20]:
        lab.start(["curl", "-sN", "--noproxy", "*", f"{origin}/api/events?{query}&target={service.pid}"], {})
    time.sleep(3)
    cpu, start = all_cpu_seconds(server), time.monotonic()
    for tick in range(IDLE_SECONDS * 10):
        collect(services[0], 50)
        # As the tabs do: each asks for its settings every 5 s, and the fleet is asked for every second.
        for path in ["stats"] * (tick % 5 < 2) + ["fleet"] * (tick % 10 == 0):
            build_opener(ProxyHandler({})).open(f"{origin}/api/{path}?{query}").read()
        time.sleep(max(start + (tick + 1) / 10 - time.monotonic(), 0))
    print(f"CPU: {(all_cpu_seconds(server) - cpu) / (time.monotonic() - start):.1%} of a core")
    print(f"peak RSS: {megabytes(server, 'VmHWM'):.0f} MB")


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (idle, load, latency, fleet)}
    if len(sys.argv) != 3 or sys.argv[2] not in measures:
        sys.exit(__doc__)
    with Lab(Path(sys.argv[1]).resolve()) as lab:
        measures[sys.argv[2]](lab)
