"""The results as one chart: a line for each case, and on it a mark for each peer's ratio to Tern."""

import itertools
import math
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from harness.model import Beat
from harness.results import Result


def draw(results: Mapping[str, Result], title: str, path: Path) -> None:
    """`results` is by the name to show."""
    points: dict[str, list[tuple[float, int]]] = {}
    targets: list[tuple[float, int]] = []
    for line, result in enumerate(results.values()):
        for peer in result.samples:
            ratio = result.ratio([peer], result.case.headline)
            if peer != result.subject and ratio and math.isfinite(ratio):
                points.setdefault(peer, []).append((ratio, line))
        targets += [(target.ratio, line) for target in result.case.targets[:1] if isinstance(target, Beat)]

    figure = Figure(figsize=(12, 2.5 + 0.24 * len(results)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(1, color="black", linewidth=1)
    if targets:
        axes.scatter(*zip(*targets), label="target", marker="|", color="black", s=150, zorder=2)
    for (peer, marks), marker in zip(points.items(), itertools.cycle("osD^vPX")):
        axes.scatter(*zip(*marks), label=peer, marker=marker, s=28, zorder=3)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel("The peer's cost over Tern's. Tern is ahead to the right of 1×.")
    axes.set_yticks(range(len(results)), [f"{name} ({result.case.headline})" for name, result in results.items()])
    axes.set_ylim(len(results) - 0.5, -0.5)
    axes.grid(alpha=0.3)
    axes.set_title(title)
    if points or targets:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    figure.savefig(path)
