"""Sets `tern whatif` against real reruns: python3 bench/whatif_accuracy.py BUILD_DIRECTORY [WORKLOAD...]

It needs a build with the tests, which `./dev test` makes in build/. The reruns are measured by the kernel's high-water
mark and gctrace, and not by whatif.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from agent_cost import Lab, Process, megabytes

WARM_SECONDS = 1.5
SECONDS = 4.5
TOLERANCE = 0.15
TRIALS = {
    "trees": [{"gogc": "300"}, {"gogc": "off", "memlimit": "96MiB"}],
    "cache": [{"gogc": "250"}, {"memlimit": "112MiB"}],
    "queue": [{"gogc": "50"}, {"gogc": "400", "memlimit": "80MiB"}],
}
VARIABLES = {"gogc": "GOGC", "memlimit": "GOMEMLIMIT"}


def tern(lab: Lab, *arguments: str) -> Any:
    return json.loads(subprocess.check_output([f"{lab.build}/bin/tern", *arguments, "--json"]))


def start(lab: Lab, workload: str, settings: dict[str, str]) -> Process:
    env = os.environ | {"TERN_RECORD": "off"} | {VARIABLES[name]: value for name, value in settings.items()}
    command = [f"{lab.build}/bin/paced_service", workload]
    service = lab.enter_context(subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
    lab.callback(service.kill)
    if not service.stdout or service.stdout.readline() != "ready\n":
        sys.exit("the service did not start")
    time.sleep(WARM_SECONDS)
    return service


def predict(build: Path, workload: str) -> list[list[float]]:
    with Lab(build) as lab:
        pid = str(start(lab, workload, {}).pid)
        time.sleep(SECONDS)
        words = [[f"{name}={value}" for name, value in settings.items()] for settings in TRIALS[workload]]
        outcomes = [tern(lab, "whatif", pid, *each, f"--since={SECONDS}s")["predicted"] for each in words]
    return [[o["peak_resident_bytes"] / 1e6, o["cycles_per_second"], 100 * o["gc_cpu_fraction"]] for o in outcomes]


def rerun(build: Path, workload: str, settings: dict[str, str]) -> list[float]:
    with Lab(build) as lab:
        service = start(lab, workload, settings)
        pid = str(service.pid)
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets the high-water mark.
        time.sleep(SECONDS)
        peak = megabytes(service, "VmHWM")
        trace = subprocess.check_output([f"{build}/bin/tern", "gctrace", pid, "--json", "--no-follow", f"--since={SECONDS}s"])
    first, *cycles = map(json.loads, trace.splitlines())
    span = cycles[-1]["start_ns"] - first["start_ns"]
    cpu = sum(value for cycle in cycles for name, value in cycle.items() if name.endswith("_cpu_ns"))
    return [peak, len(cycles) / span * 1e9, 100 * cpu / span / first["procs"]]


def main() -> None:
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(TRIALS):
        sys.exit(f"{__doc__}\nThe workloads are {', '.join(TRIALS)}.")
    build = Path(sys.argv[1])
    worst = 0.0
    print("Predicted / real (error): peak RSS in MB, cycles a second, GC CPU in percent")
    for workload in sys.argv[2:] or TRIALS:
        for settings, predicted in zip(TRIALS[workload], predict(build, workload)):
            pairs = list(zip(predicted, rerun(build, workload, settings)))
            worst = max(worst, *(abs(guess / real - 1) for guess, real in pairs))
            cells = "".join(f"{guess:9.2f} /{real:7.2f} ({guess / real - 1:+4.0%})" for guess, real in pairs)
            print(f"{workload:6}{' '.join(map('='.join, settings.items())):26}{cells}", flush=True)
    sys.exit(worst > TOLERANCE)


if __name__ == "__main__":
    main()
