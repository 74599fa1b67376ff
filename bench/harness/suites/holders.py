"""Garbage behind standard holders, beside shared_ptr."""

from harness.model import Beat, Case, Suite
from harness.peers import SHARED_PTR, SHARED_PTR_GLIBC, TERN

CONTAINERS = ("vector", "deque", "list", "map", "unordered_map")
SHAPES = [
    *(f"chain-{holder}" for holder in ("function", "any", "unique_ptr", "structs", *CONTAINERS)),
    *(f"ring-{container}" for container in CONTAINERS),
]

# shared_ptr holds nothing but the live data, so its peak stands for that.
TARGETS = [Beat("cpu", 1 / 3, [SHARED_PTR_GLIBC.name]), Beat("rss", 1 / 3, [SHARED_PTR_GLIBC.name], grace=30 << 20)]

SUITE = Suite(
    "holders",
    [
        Case(
            f"{shape}-{label}",
            (TERN, SHARED_PTR_GLIBC, SHARED_PTR[0]),
            f"{shape} 8000000 {length}",
            f"{shape} 1000 100",
            TARGETS,
        )
        for shape in SHAPES
        for label, length in (("1K", 1000), ("1M", 1_000_000))
    ],
)
