"""Pool, Map and Vector beside sync.Pool, map and append."""

from harness.model import Beat, Case, Suite
from harness.peers import TWINS

# Rounds at a thousand elements, and at ten million.
ROUNDS = {
    "map-insert": (20_000, 1),
    "map-hit": (100_000, 1),
    "map-miss": (100_000, 1),
    "map-erase": (15_000, 1),
    "vector-append": (200_000, 5),
}

SUITE = Suite(
    "containers",
    [
        Case("pool", TWINS, "pool 100000000", "pool 1000", [Beat("wall", 3)]),
        *(
            Case(
                f"{name}-{label}",
                TWINS,
                f"{name} {size} {count}",
                f"{name} 1000 2",
                [Beat("wall", 1)],
                megabytes=size * 56 >> 20,
            )
            for name, rounds in ROUNDS.items()
            for label, size, count in zip(("1K", "10M"), (1000, 10_000_000), rounds)
        ),
    ],
)
