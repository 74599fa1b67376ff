"""The scheduler and its primitives."""

from harness.model import Beat, Case, Suite, Under
from harness.peers import TERN, TWINS


def twice_go(name: str, arguments: str, tiny: str) -> Case:
    return Case(name, TWINS, f"{name} {arguments}", f"{name} {tiny}", [Beat("wall", 2)])


def wake_up(name: str, arguments: str, tiny: str, limit: float) -> Case:
    return Case(name, [TERN], f"{name} {arguments}", f"{name} {tiny}", [Under("delay", limit)], env={"GOMAXPROCS": "2"})


SUITE = Suite(
    "goroutines",
    [
        twice_go("spawn", "1000 3000", "100 3"),
        twice_go("yield", "8 1000000", "8 100"),
        twice_go("round-trip", "3000000", "100"),
        twice_go("buffered-channel", "3000000", "1000"),
        twice_go("select", "1500000", "100"),
        twice_go("mutex", "8 5000000", "8 1000"),
        twice_go("timer", "5000000", "100"),
        twice_go("skynet", "1000000", "1000"),
        Case("timeout", TWINS, "timeout 1500000", "timeout 100"),
        Case("worker-pool", TWINS, "worker-pool 400000 700 64", "worker-pool 100 10 4", [Beat("runtime_share", 2)]),
        Case("parked-memory", TWINS, "parked-memory 1000000", "parked-memory 100", [Under("bytes_each", 9300)], megabytes=9500),
        Case(
            "parked-memory-256KiB",
            [TERN],
            "parked-memory 1000000",
            "parked-memory 100",
            [Under("bytes_each", 5000)],
            env={"TERN_STACK": "256KiB"},
            megabytes=5000,
        ),
        Case(
            "unstarted-memory",
            TWINS,
            "unstarted-memory 20000",
            "unstarted-memory 100",
            [Under("bytes_each", 200)],
            # One huge page is half of what is being measured.
            env={"GOMAXPROCS": "1", "GODEBUG": "disablethp=1"},
        ),
        Case(
            "ticker-beside-hogs",
            TWINS,
            "ticker-beside-hogs 2 100",
            "ticker-beside-hogs 2 3",
            [Beat("late_p99", 1)],
            env={"GOMAXPROCS": "2"},
        ),
        Case(
            "collect-beside-hogs",
            TWINS,
            "collect-beside-hogs 200 1",
            "collect-beside-hogs 3 1",
            [Under("delay", 0.1)],
        ),
        wake_up("short-sleep", "2000", "3", 300e-6),
        wake_up("short-sleep-thread", "2000", "3", 300e-6),
        wake_up("wake-after-rally", "5000 200", "10 3", 1e-3),
        wake_up("echo-beside-yields", "4 1000", "4 3", 2e-3),
    ],
)
