"""Programs that are shaped like real ones. Their geometric mean is the headline."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

from harness.model import Beat, Case, Peer, Run, Sample, Suite
from harness.peers import CYCLIC, JAVA, OWNING, SHARING, TWINS, java
from harness.process import run_program
from harness.suites import interpreter

TARGETS = (Beat("wall", 1.5), Beat("cpu", 1.5), Beat("rss", 1 / 1.25), Beat("wall", 1, ("Java-G1",)))


def case(name: str, peers: Sequence[Peer], arguments: str, tiny: str, megabytes: int = 256) -> Case:
    return Case(name, (*peers, *JAVA), f"{name} {arguments}", f"{name} {tiny}", TARGETS, megabytes=megabytes)


def run_scripts(run: Run) -> Sample:
    """The arguments are pairs of a script and its size. Times add up, and the largest peak counts."""
    pairs = zip(run.arguments[::2], run.arguments[1::2])
    samples = [run_program(replace(run, arguments=pair)) for pair in pairs]
    metrics = {name: sum(sample.metrics[name] for sample in samples) for name in ("wall", "cpu")}
    peak = max(sample.metrics["rss"] for sample in samples)
    return Sample(shlex.join(sample.checksum for sample in samples), {**metrics, "rss": peak})


INTERPRETER = Case(
    "interpreter",
    (
        interpreter.TERN,
        Peer("Go", lambda tools: [tools.go("interpreter")]),
        java("Java-G1", "-XX:+UseG1GC", "Interpreter"),
    ),
    " ".join(script.arguments for script in interpreter.SUITE.cases),
    " ".join(script.tiny for script in interpreter.SUITE.cases),
    TARGETS,
    measure=run_scripts,
    megabytes=512,
)

SUITE = Suite(
    "programs",
    [
        case("splay", OWNING, "8000 1000000", "100 1000"),
        case("parser", OWNING, "1000 120000", "10 200"),
        case("string-cache", TWINS, "200000 10000000", "100 10000"),
        case("persistent-map", SHARING, "200000 2500000", "100 3000"),
        case("graph", CYCLIC, "1000000 15000000", "100 10000"),
        case("ring", OWNING, "200000 25000000", "100 10000", megabytes=512),
        case("documents", TWINS, "2000 150000", "10 100"),
        case("btree", TWINS, "500000 2500000", "1000 3000"),
        case("broker", TWINS, "5000 4000000", "30 3000"),
        case("build-graph", TWINS, "1000 100000", "10 100"),
        INTERPRETER,
    ],
    means=(Beat("wall", 2.5), Beat("cpu", 2.5)),
)
