"""The peers that run the workloads of bench/cpp and their twins."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from harness.model import Peer, Sample
from harness.toolchain import Toolchain

MIN_JAVA_HEAP = 64 << 20


def built(path: str) -> Callable[[Toolchain], list[str]]:
    return lambda tools: [tools.cmake(path)]


def on_mimalloc3(tools: Toolchain) -> list[str]:
    tools.conda("mimalloc", "3")
    return [tools.cmake("bin/bench_unique_mimalloc3")]


def java(name: str, flag: str) -> Peer:
    def options(earlier: Mapping[str, Sample]) -> Mapping[str, str]:
        # Left alone, the JVM would trade a quarter of the machine's memory for speed.
        cap = f" -Xmx{max(2 * int(earlier['Go'].metrics['rss']), MIN_JAVA_HEAP) >> 20}m" if "Go" in earlier else ""
        return {"JDK_JAVA_OPTIONS": flag + cap}

    return Peer(name, lambda tools: tools.java("Workloads"), env_after=options)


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
