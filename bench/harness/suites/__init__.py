"""Every suite, in the order in which they run."""

from harness.suites import collector, containers, goroutines, services, throughput

SUITES = [
    throughput.SUITE,
    throughput.VARIANTS,
    containers.SUITE,
    goroutines.SUITE,
    collector.SUITE,
    services.SUITE,
]
