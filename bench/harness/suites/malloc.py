"""Tern's malloc beside the others, each preloaded: under one program of many workloads, and under Debian's programs."""

from collections.abc import Callable

from harness.model import Beat, Case, Peer, Suite
from harness.toolchain import SOURCES, Toolchain


def mimalloc3(tools: Toolchain) -> str:
    tools.conda("mimalloc", "3")
    return tools.cmake("lib/libmimalloc3_preload.so")


# What to preload for each, and part of that file's name.
LIBRARIES: dict[str, tuple[Callable[[Toolchain], str], str]] = {
    "Tern": (lambda tools: tools.cmake("lib/libtern_malloc.so"), "libtern_malloc"),
    "glibc": (lambda tools: "libc.so.6", "libc.so.6"),
    "jemalloc": (lambda tools: "libjemalloc.so.2", "libjemalloc"),
    "tcmalloc": (lambda tools: "libtcmalloc_minimal.so.4", "libtcmalloc_minimal"),
    "mimalloc2": (lambda tools: "libmimalloc.so.2", "libmimalloc.so.2"),
    "mimalloc3": (mimalloc3, "libmimalloc3"),
}
OTHERS = tuple(LIBRARIES)[1:]


def preloaded(name: str) -> Peer:
    def command(tools: Toolchain) -> list[str]:
        return ["env", f"LD_PRELOAD={LIBRARIES[name][0](tools)}", tools.cmake("bin/bench_malloc")]

    return Peer(name, command, expect={"malloc": name.lower(), "new": name.lower()})


def under_programs(name: str) -> Peer:
    library, file = LIBRARIES[name]
    return Peer(name, lambda tools: [str(SOURCES / "programs/run.sh"), library(tools)], expect={"allocator": file})


# Name, size, how many pairs, blocks in a batch, and how many batches.
SIZES = (
    ("8B", 8, 30_000_000, 10_000, 2000),
    ("64B", 64, 30_000_000, 10_000, 2000),
    ("1KB", 1 << 10, 20_000_000, 4000, 1500),
    ("16KB", 16 << 10, 10_000_000, 500, 1000),
    ("256KB", 256 << 10, 2_000_000, 64, 800),
    ("4MB", 4 << 20, 1_000_000, 16, 150),
)

# Name, arguments, and tiny arguments.
WORK = (
    *((f"pairs-{name}", f"pairs {size} {count}", f"pairs {size} 100") for name, size, count, _, _ in SIZES),
    *((f"batches-{name}", f"batches {size} {n} {rounds}", f"batches {size} 4 2") for name, size, _, n, rounds in SIZES),
    ("random-small", "random-skewed 1024 10000 10000000 1", "random-skewed 1024 100 1000 1"),
    ("random-mixed", "random-skewed 1048576 500000 2000000 1", "random-skewed 1048576 100 1000 1"),
    ("random-threads", "random-skewed 32768 20000 5000000 2", "random-skewed 32768 100 1000 2"),
    ("random-large", "random-uniform 1048576 100 50000", "random-uniform 1048576 10 100"),
    ("zeroed-huge", "zeroed 5242880 26214400 20 1000", "zeroed 1000 1048576 4 10"),
    ("producer-consumer", "producer-consumer 1024 20000", "producer-consumer 1024 40"),
    ("server", "server 5000 20000 200", "server 100 100 5"),
    ("realloc-small", "grow 100 24 4096 600", "grow 10 24 4096 1"),
    ("realloc-large", "grow 3 65536 33554432 5", "grow 3 65536 1048576 1"),
    ("containers", "containers 20000 30", "containers 100 2"),
    ("fragment", "fragment 33554432 2", "fragment 1048576 1"),
)

MEGABYTES = {
    "batches-4MB": 80,
    "random-mixed": 180,
    "random-large": 170,
    "zeroed-huge": 600,
    "realloc-large": 240,
    "fragment": 280,
}

MEMORY = Beat("rss", 1 / 1.1, ("mimalloc2", "mimalloc3"))

PRELOADED = [preloaded(allocator) for allocator in LIBRARIES]
SUITE = Suite(
    "malloc",
    [
        Case(name, PRELOADED, arguments, tiny, (Beat("wall", 0.95, OTHERS), MEMORY), megabytes=MEGABYTES.get(name, 0))
        for name, arguments, tiny in WORK
    ],
    means=(Beat("wall", 1.2, OTHERS), Beat("wall", 2, ("glibc",))),
)

UNDER_PROGRAMS = [under_programs(allocator) for allocator in LIBRARIES]
PROGRAMS = Suite(
    "malloc-debian",
    [
        Case(name, UNDER_PROGRAMS, f"{name} {size}", f"{name} {tiny}", (Beat("wall", 1, OTHERS), MEMORY))
        for name, size, tiny in (("redis", 80_000, 100), ("python", 30_000, 100), ("git", 1000, 20), ("g++", 2, 1))
    ],
)
