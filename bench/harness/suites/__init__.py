"""Every suite, in the order in which they run."""

from harness.suites import blocking, collector, containers, goroutines, holders, interpreter, malloc, services, throughput

SUITES = [
    throughput.SUITE,
    throughput.VARIANTS,
    containers.SUITE,
    holders.SUITE,
    interpreter.SUITE,
    interpreter.CYCLES,
    goroutines.SUITE,
    blocking.SUITE,
    collector.SUITE,
    services.SUITE,
    malloc.LINKED,
    malloc.PRELOADED,
    malloc.PROGRAMS,
]
