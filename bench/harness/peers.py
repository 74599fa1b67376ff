"""The peers that run the workloads of bench/cpp and their twins."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from harness.model import Peer, Sample
from harness.toolchain import Toolchain

MIN_JAVA_HEAP = 32 << 20  # For the tiny runs.


def built(path: str) -> Callable[[Toolchain], list[str]]:
    return lambda tools: [tools.cmake(path)]


def on_mimalloc3(tools: Toolchain) -> list[str]:
    tools.conda("mimalloc", "3")
    return [tools.cmake("bin/bench_unique_mimalloc3")]


def java(name: str, flag: str, main_class: str = "Workloads") -> Peer:
    def options(earlier: Mapping[str, Sample]) -> Mapping[str, str]:
        # Left alone, the JVM would trade a quarter of the machine's memory for speed.
        heap = max(2 * int(earlier["Tern"].metrics["rss"]), MIN_JAVA_HEAP) if "Tern" in earlier else None
        return {"JDK_JAVA_OPTIONS": flag + (f" -Xmx{heap >> 20}m" if heap else "")}

    return Peer(name, lambda tools: tools.java(main_class), env_after=options)


TERN = Peer("Tern", built("bin/bench_tern"))
TERN_THREADS = replace(TERN, name="Tern-threads", env={"BENCH_PLAIN_THREADS": "1"})
GO = Peer("Go", lambda tools: [tools.go("workloads")])
BOEHM = Peer("Boehm", built("bin/bench_boehm"))
JAVA = (java("Java-G1", "-XX:+UseG1GC"), java("Java-ZGC", "-XX:+UseZGC"))
SHARED_PTR = (
    Peer("shared_ptr-mimalloc", built("bin/bench_shared_mimalloc"), expect={"allocator": "libmimalloc.so.2"}),
    Peer("shared_ptr-jemalloc", built("bin/bench_shared_jemalloc"), expect={"allocator": "libjemalloc"}),
)
SHARED_PTR_GLIBC = Peer("shared_ptr-glibc", built("bin/bench_shared_glibc"), expect={"allocator": "libstdc++"})
MALLOC_FREE = (
    Peer("free-mimalloc2", built("bin/bench_unique_mimalloc"), expect={"allocator": "libmimalloc.so.2"}),
    Peer("free-mimalloc3", on_mimalloc3, expect={"allocator": "bench_unique_mimalloc3"}),
)

TWINS = (TERN, GO)
# For a program whose objects form cycles, are shared, or have one owner each.
CYCLIC = (*TWINS, TERN_THREADS, BOEHM)
SHARING = (*CYCLIC, *SHARED_PTR)
OWNING = (*SHARING, *MALLOC_FREE)
