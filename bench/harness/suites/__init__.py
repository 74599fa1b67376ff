"""Every suite, in the order in which they run."""

from harness.suites import collector, containers, goroutines, holders, malloc, services, throughput

SUITES = [
    throughput.SUITE,
    throughput.VARIANTS,
    containers.SUITE,
    holders.SUITE,
    goroutines.SUITE,
    collector.SUITE,
    services.SUITE,
    malloc.LINKED,
    malloc.PRELOADED,
    malloc.PROGRAMS,
]
