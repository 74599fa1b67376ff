"""Runs a case's peers in alternation, and judges the medians against its targets."""

import math
import shlex
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.model import Beat, Case, Peer, Run, Sample, Under
from harness.process import run_program, warm_memory
from harness.toolchain import BenchError, Toolchain


@dataclass(frozen=True)
class Result:
    case: Case
    samples: Mapping[str, Sequence[Sample]]  # By peer.

    @property
    def subject(self) -> str:
        return self.case.peers[0].name

    def median(self, peer: str, metric: str) -> float | None:
        values = [sample.metrics[metric] for sample in self.samples.get(peer, ()) if metric in sample.metrics]
        # Of two runs the cheaper counts: the other was more disturbed.
        return statistics.median_low(values) if values else None

    def ratio(self, peers: Sequence[str], metric: str, grace: float = 0) -> float | None:
        """The best peer's cost over Tern's. None unless all of them were measured."""
        ours = self.median(self.subject, metric)
        theirs = [cost for peer in peers if (cost := self.median(peer, metric)) is not None]
        if ours is None or len(theirs) < len(peers):
            return None
        if metric == "rate":
            return ours / max(theirs)
        if ours <= grace:
            return math.inf if min(theirs) > 0 else 1
        return min(theirs) / (ours - grace)

    def meets(self, target: Beat | Under) -> bool | None:
        """None if what the target needs was not measured."""
        if isinstance(target, Beat):
            ratio = self.ratio(target.peers, target.metric, target.grace)
            return None if ratio is None else ratio >= target.ratio
        ours = self.median(self.subject, target.metric)
        return None if ours is None else ours <= target.limit


def mean_ratio(results: Sequence[Result], target: Beat) -> tuple[float, int] | None:
    """The geometric mean, and how many cases are in it."""
    ratios = [ratio for result in results if (ratio := result.ratio(target.peers, target.metric))]
    return (statistics.geometric_mean(ratios), len(ratios)) if ratios else None


def take_sample(case: Case, peer: Peer, tools: Toolchain, tiny: bool, earlier: Mapping[str, Sample]) -> Sample:
    env = {**case.env, **peer.env, **peer.env_after(earlier)}
    run = Run(peer.command(tools), shlex.split(case.tiny if tiny else case.arguments), env, case.helper(tools))
    sample = (case.measure or run_program)(run)
    for name, text in peer.expect.items():
        if text not in sample.facts.get(name, ""):
            raise BenchError(f"its {name} should be {text}, but is {sample.facts.get(name, 'not reported')}")
    return sample


def measure(
    case: Case, peers: Sequence[Peer], tools: Toolchain, runs: int, tiny: bool, enough: float = math.inf
) -> Result:
    """A peer whose runs have taken `enough` seconds sits out the remaining rounds."""
    samples: dict[str, list[Sample]] = {peer.name: [] for peer in peers}
    spent = dict.fromkeys(samples, 0.0)
    earlier: dict[str, Sample] = {}
    for _ in range(runs):
        for peer in peers:
            if spent[peer.name] >= enough:
                continue
            peaks = [int(sample.metrics["rss"]) for sample in earlier.values()]
            warm_memory(max([0 if tiny else case.megabytes << 20, *peaks]))
            start = time.monotonic()
            try:
                sample = take_sample(case, peer, tools, tiny, earlier)
            except (BenchError, OSError) as error:
                raise BenchError(f"{peer.name}: {error}") from error
            spent[peer.name] += time.monotonic() - start
            earlier[peer.name] = sample
            samples[peer.name].append(sample)
            agreed = samples[peers[0].name][0].checksum
            if sample.checksum != agreed:
                raise BenchError(f"checksums differ: {peer.name} {sample.checksum}, {peers[0].name} {agreed}")
    return Result(case, samples)
