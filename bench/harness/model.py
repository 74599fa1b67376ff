"""What a suite is made of. A ratio is the peer's cost over Tern's. Every metric is a cost, except `rate`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from harness.toolchain import Toolchain


@dataclass(frozen=True)
class Sample:
    """What one run gave. Times are in seconds and sizes in bytes."""

    checksum: str
    metrics: Mapping[str, float]  # Always wall, cpu and rss.
    facts: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Peer:
    """One implementation of a case."""

    name: str
    # Builds the program if need be, and returns the start of its command line.
    command: Callable[[Toolchain], Sequence[str]]
    env: Mapping[str, str] = field(default_factory=dict)
    # Text that the program must report under each name, such as the allocator that answered.
    expect: Mapping[str, str] = field(default_factory=dict)
    # More environment, given the latest sample of each peer that has run.
    env_after: Callable[[Mapping[str, Sample]], Mapping[str, str]] = lambda earlier: {}


@dataclass(frozen=True)
class Run:
    """One peer's turn at a case."""

    command: Sequence[str]
    arguments: Sequence[str]
    env: Mapping[str, str]
    helper: Sequence[str]  # The case's helper command, if it has one.


@dataclass(frozen=True)
class Beat:
    """A target: the ratio to the best of `peers` is at least `ratio`."""

    metric: str
    ratio: float
    peers: Sequence[str] = ("Go",)
    grace: float = 0  # Comes off Tern's figure first.


@dataclass(frozen=True)
class Under:
    """A target: Tern's own figure is at most `limit`."""

    metric: str
    limit: float


@dataclass(frozen=True)
class Case:
    name: str
    peers: Sequence[Peer]  # Tern comes first, and the rest are compared with it.
    arguments: str  # Split as a shell would.
    tiny: str  # The arguments of a run that only shows that it works.
    # The first one's metric is the one in the chart.
    targets: Sequence[Beat | Under] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    # How to take a sample, if not by running the command to its end; and a program that this needs, such as a client.
    measure: Callable[[Run], Sample] | None = None
    helper: Callable[[Toolchain], Sequence[str]] = lambda tools: ()
    # About how many megabytes the hungriest peer needs. After one run, the harness knows by itself.
    megabytes: int = 0

    @property
    def headline(self) -> str:
        return self.targets[0].metric if self.targets else "wall"


@dataclass(frozen=True)
class Suite:
    name: str
    cases: Sequence[Case]
    # Targets for the geometric mean over the cases.
    means: Sequence[Beat] = ()
