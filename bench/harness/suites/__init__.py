"""Every suite, in the order in which they run."""

from harness.suites import (
    blocking,
    collector,
    containers,
    gateway,
    goroutines,
    holders,
    interpreter,
    loops,
    malloc,
    micro,
    programs,
    services,
)

SUITES = [
    programs.SUITE,
    loops.SUITE,
    loops.VARIANTS,
    micro.SUITE,
    containers.SUITE,
    holders.SUITE,
    interpreter.SUITE,
    interpreter.CYCLES,
    goroutines.SUITE,
    blocking.SUITE,
    collector.SUITE,
    services.SUITE,
    gateway.SUITE,
    malloc.SUITE,
    malloc.PROGRAMS,
]
