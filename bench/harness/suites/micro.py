"""Single operations on the fast paths, timed by Google Benchmark beside shared_ptr's."""

import json

from harness.model import Beat, Case, Peer, Run, Sample, Suite
from harness.peers import built
from harness.process import finish, with_env

OPERATIONS = ("make", "store_to_local", "store_to_member", "store_to_unmanaged", "make_weak", "lock_weak", "load_atomic")
PEERS = (
    Peer("Tern", built("bin/bench_micro"), env={"FAMILY": "Tern"}),
    Peer("shared_ptr", built("bin/bench_micro"), env={"FAMILY": "Standard"}),
)


def run_operation(run: Run) -> Sample:
    """Times are those of one operation. It computes nothing, so its name stands for a checksum."""
    operation, seconds = run.arguments
    flags = [f"--benchmark_filter=^{operation}<{run.env['FAMILY']}>", f"--benchmark_min_time={seconds}"]
    done = finish(with_env(run.env, [*run.command, *flags, "--benchmark_format=json"]))
    (result,) = json.loads(done.stdout)["benchmarks"]
    times = {"wall": result["real_time"] * 1e-9, "cpu": result["cpu_time"] * 1e-9}
    return Sample(operation, {**done.metrics, **times})


SUITE = Suite(
    "micro",
    [
        Case(name, PEERS, f"{name} 0.2", f"{name} 0.001", [Beat("cpu", 1, ("shared_ptr",))], measure=run_operation)
        for name in OPERATIONS
    ],
)
