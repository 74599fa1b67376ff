"""Code that has never heard of Tern: calls that block, beside std::thread and Go, and threads that only wait."""

from harness.model import Beat, Case, Peer, Suite, Under
from harness.peers import GO, TERN, built

THREADS = Peer("std::thread", built("bin/bench_threads"))


def calls(kind: str, callers: int, microseconds: int, each: int) -> Case:
    return Case(
        f"{kind}-{callers}x{microseconds}us",
        [TERN, THREADS, GO],
        f"{kind}-calls {callers} {microseconds} {each}",
        f"{kind}-calls 4 {microseconds} 2",
        [Beat("wall", 0.9, [THREADS.name]), Beat("wall", 1)],
    )


def beside(wait: str) -> Case:
    name = f"beside-{wait}"
    targets = [Under("slowdown", 1.5), Under("cpu_growth", 1.5)]
    return Case(name, [TERN], f"{name} 2000 300000000", f"{name} 4 100000", targets)


SIZES = [(64, 100, 5000), (64, 10_000, 100), (250, 1000, 800), (1000, 100, 500), (1000, 1000, 500), (1000, 10_000, 100)]

SUITE = Suite(
    "blocking",
    [
        *(calls(kind, *size) for kind in ("bare", "declared", "yielding") for size in SIZES),
        Case("quick-calls", [TERN, THREADS, GO], "quick-calls 8 1000000", "quick-calls 2 10"),
        Case("free-std-mutex", [TERN, THREADS], "free-std-mutex 2 50000000", "free-std-mutex 2 10"),
        *(beside(wait) for wait in ("condition", "futex", "reads")),
    ],
)
