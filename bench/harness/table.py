"""The results as a Markdown table."""

from collections.abc import Iterator, Mapping, Sequence

from harness.model import Beat, Suite, Under
from harness.results import Result, mean_ratio

MAIN_METRICS = ("wall", "cpu", "rss")
TIME_UNITS = ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
SIZE_UNITS = ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B"))
# A metric that is not listed is a time.
UNITS: Mapping[str, Sequence[tuple[float, str]]] = {
    "rss": SIZE_UNITS,
    "bytes_each": SIZE_UNITS,
    "slowdown": ((1, ""),),
    "runtime_share": ((0.01, "%"),),
    "cpu_growth": ((1, ""),),
    "rate": ((1, "a second"),),
    "threads": ((1, ""),),
}
VERDICTS = {True: "met", False: "**missed**", None: "not measured"}

HEADER = """\
| Case | Peer | Runs | Wall | CPU | Peak RSS | Other | Targets |
|---|---|--:|--:|--:|--:|---|---|"""


def rounded(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def quantity(metric: str, value: float) -> str:
    units = UNITS.get(metric, TIME_UNITS)
    scale, unit = next((unit for unit in units if value >= unit[0]), units[-1])
    return f"{rounded(value / scale)} {unit}".strip()


def describe(target: Beat | Under) -> str:
    if isinstance(target, Under):
        return f"{target.metric} ≤ {quantity(target.metric, target.limit)}"
    peers = target.peers[0] if len(target.peers) == 1 else f"the best of {len(target.peers)}"
    grace = f" less {quantity(target.metric, target.grace)}" if target.grace else ""
    return f"{target.metric}{grace} ≥ {rounded(target.ratio)}× against {peers}"


def cell(result: Result, peer: str, metric: str) -> str:
    median = result.median(peer, metric)
    if median is None:
        return ""
    ratio = None if peer == result.subject else result.ratio([peer], metric)
    return quantity(metric, median) + ("" if ratio is None else f" ({rounded(ratio)}×)")


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def note_row(name: str, other: str, verdict: str) -> str:
    return row(name, "", "", "", "", "", other, verdict)


def case_rows(suite: Suite, result: Result) -> Iterator[str]:
    name = f"{suite.name}/{result.case.name}"
    targets = "; ".join(f"{describe(target)}: {VERDICTS[result.meets(target)]}" for target in result.case.targets)
    for peer, samples in result.samples.items():
        others = sorted({metric for sample in samples for metric in sample.metrics} - set(MAIN_METRICS))
        other = ", ".join(f"{metric} {cell(result, peer, metric)}" for metric in others)
        main = (cell(result, peer, metric) for metric in MAIN_METRICS)
        yield row(name, peer, str(len(samples)), *main, other, targets)
        name = targets = ""


def mean_rows(suite: Suite, results: Sequence[Result]) -> Iterator[str]:
    for target in suite.means:
        if mean := mean_ratio(results, target):
            ratio, count = mean
            verdict = VERDICTS[ratio >= target.ratio if count == len(suite.cases) else None]
            name = f"{suite.name}, geometric mean of {count} of {len(suite.cases)}"
            yield note_row(name, f"{target.metric} {rounded(ratio)}×", f"{describe(target)}: {verdict}")
