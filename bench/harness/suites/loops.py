"""Allocation loops and tree builders, and three programs at other settings."""

from collections.abc import Sequence
from dataclasses import replace

from harness.model import Beat, Case, Peer, Suite
from harness.peers import JAVA, OWNING, TWINS


def case(name: str, peers: Sequence[Peer], arguments: str, tiny: str, speedup: float = 1.5, *more: Beat) -> Case:
    targets = (Beat("wall", speedup), Beat("cpu", 1.5), Beat("rss", 1 / 1.25), *more)
    return Case(name, peers, arguments, tiny, targets, megabytes=256)


# Name, size, and how many objects without and with a destructor.
SIZES = (
    ("16B", 16, 50_000_000, 2_000_000),
    ("128B", 128, 20_000_000, 2_000_000),
    ("1KB", 1 << 10, 4_000_000, 1_000_000),
    ("32KB", 32 << 10, 150_000, 100_000),
    ("1MB", 1 << 20, 10_000, 5_000),
)

FASTEST_PEERS = Beat("wall", 1, ("Java-G1", "free-mimalloc2", "free-mimalloc3"))
TREES = case("binary-trees", (*OWNING, *JAVA), "binary-trees 20 1", "binary-trees 10 1", 2, FASTEST_PEERS)

SUITE = Suite(
    "loops",
    [
        case("allocate-16B-node", OWNING, "allocate-links 50000000", "allocate-links 100000", 4),
        *(
            case(f"allocate-{name}", OWNING, f"allocate {size} {count}", f"allocate {size} 100")
            for name, size, count, _ in SIZES
        ),
        *(
            case(
                f"destructors-{name}",
                TWINS,
                f"allocate-with-destructors {size} {count}",
                f"allocate-with-destructors {size} 100",
            )
            for name, size, _, count in SIZES
        ),
        TREES,
        case("binary-trees-parallel", (*OWNING, *JAVA), "binary-trees 18 16", "binary-trees 10 4"),
        case("gcbench", (*OWNING, *JAVA), "gcbench 17", "gcbench 8"),
    ],
    means=(Beat("wall", 3), Beat("cpu", 3)),
)

# Each with a GOMEMLIMIT that leaves Go about half the room that GOGC=100 would take.
VARIED = (
    (replace(TREES, arguments="binary-trees 18 4", tiny="binary-trees 10 4"), "48MiB"),
    (case("splay", TWINS, "splay 8000 100000", "splay 100 1000"), "72MiB"),
    (case("string-cache", TWINS, "string-cache 200000 2000000", "string-cache 100 10000"), "96MiB"),
)

VARIANTS = Suite(
    "settings",
    [
        replace(case(f"{base.name}/{name}={value}", TWINS, base.arguments, base.tiny), env={name: value})
        for base, limit in VARIED
        for name, value in (
            *(("GOGC", percent) for percent in ("50", "100", "400")),
            ("GOMEMLIMIT", limit),
            *(("GOMAXPROCS", procs) for procs in ("1", "2", "8")),
        )
    ],
)
