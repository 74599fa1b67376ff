"""Sets `tern whatif` against real reruns: python3 bench/whatif_accuracy.py BUILD_DIRECTORY [TRIAL...]

It needs a build with the tests, which `./dev test` makes in build/. The reruns are measured by the kernel's high-water
mark and gctrace, and not by whatif.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from agent_cost import Lab, Process, megabytes

WARM_SECONDS = 1
SECONDS = 7
TOLERANCE = 0.15
# A trial's name starts with its workload, which tests/analysis/paced_service.cc describes.
TRIALS = {
    "trees-gogc": {"gogc": "200"},
    "trees-limit": {"gogc": "off", "memlimit": "64MiB"},
    "cache-gogc": {"gogc": "300"},
    "cache-limit": {"memlimit": "100MiB"},
    "queue-gogc": {"gogc": "200"},
    "queue-limit": {"gogc": "off", "memlimit": "96MiB"},
}
VARIABLES = {"gogc": "GOGC", "memlimit": "GOMEMLIMIT"}


def tern(build: Path, *arguments: str) -> bytes:
    return subprocess.check_output([f"{build}/bin/tern", *arguments, "--json", f"--since={SECONDS}s"])


def start(lab: Lab, workload: str, settings: dict[str, str]) -> Process:
    env = os.environ | {"TERN_RECORD": "off"} | {VARIABLES[name]: value for name, value in settings.items()}
    command = [f"{lab.build}/bin/paced_service", workload]
    pipe = subprocess.PIPE
    service = lab.enter_context(subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True))
    lab.callback(service.kill)
    if not service.stdout or service.stdout.readline() != "ready\n":
        sys.exit("the service did not start")
    time.sleep(WARM_SECONDS)
    return service


def predict(build: Path, workload: str, words: list[str]) -> list[float]:
    with Lab(build) as lab:
        pid = str(start(lab, workload, {}).pid)
        time.sleep(SECONDS)
        outcome = json.loads(tern(build, "whatif", pid, *words))["predicted"]
    return [outcome["peak_resident_bytes"] / 1e6, outcome["cycles_per_second"], 100 * outcome["gc_cpu_fraction"]]


def rerun(build: Path, workload: str, settings: dict[str, str]) -> list[float]:
    with Lab(build) as lab:
        service = start(lab, workload, settings)
        pid = str(service.pid)
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets the high-water mark.
        time.sleep(SECONDS)
        peak = megabytes(service, "VmHWM")
        trace = [json.loads(line) for line in tern(build, "gctrace", pid, "--no-follow").splitlines()]
    # From one full cycle to another, since one more or less would decide the CPU time.
    fulls = [index for index, cycle in enumerate(trace) if not cycle["minor"]]
    first, *cycles = trace[fulls[0] : fulls[-1] + 1]
    span = cycles[-1]["start_ns"] - first["start_ns"]
    cpu = sum(value for cycle in cycles for name, value in cycle.items() if name.endswith("_cpu_ns"))
    return [peak, len(cycles) / span * 1e9, 100 * cpu / span / first["procs"]]


def main() -> None:
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(TRIALS):
        sys.exit(f"{__doc__}\nThe trials are {', '.join(TRIALS)}.")
    build = Path(sys.argv[1])
    worst = 0.0
    print("Predicted / real (error): peak RSS in MB, cycles a second, GC CPU in percent")
    for trial in sys.argv[2:] or TRIALS:
        workload = trial.partition("-")[0]
        words = [f"{name}={value}" for name, value in TRIALS[trial].items()]
        pairs = list(zip(predict(build, workload, words), rerun(build, workload, TRIALS[trial])))
        worst = max(worst, *(abs(guess / real - 1) for guess, real in pairs))
        cells = "".join(f"{guess:9.2f} /{real:7.2f} ({guess / real - 1:+4.0%})" for guess, real in pairs)
        print(f"{workload:6}{' '.join(words):26}{cells}", flush=True)
    sys.exit(worst > TOLERANCE)


if __name__ == "__main__":
    main()
