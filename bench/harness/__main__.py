"""The command behind ./dev bench."""

import argparse
import fnmatch
import json
import math
import os
import re
import resource
import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from harness import table
from harness.model import Case, Peer, Suite
from harness.results import Result, measure
from harness.suites import SUITES
from harness.toolchain import BenchError, Toolchain

# Without --runs, these keep the whole suite to about 40 minutes on two cores.
USUAL_RUNS = 3
ENOUGH_SECONDS = 2


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description="Measures Tern beside its peers.")
    parser.add_argument("filters", nargs="*", metavar="FILTER", help="part of a SUITE/CASE name, or a glob")
    parser.add_argument("--runs", type=int, metavar="N", help="runs of each peer (3, fewer if slow); 0 only builds")
    parser.add_argument("--peers", default="*", metavar="NAME,...", help="only these peers (globs), such as tern,go")
    parser.add_argument("--tiny", action="store_true", help="use tiny sizes, to see that everything works")
    parser.add_argument("--list", action="store_true", help="list the cases and their peers")
    parser.add_argument("--no-build", action="store_true", help="run the programs as they are")
    parser.add_argument("--out", type=Path, metavar="DIRECTORY", help="for the table and the chart (BUILD/results)")
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--jobs", type=int, default=1, help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()
    options.enough = math.inf
    if options.runs is None:
        options.runs, options.enough = USUAL_RUNS, ENOUGH_SECONDS
    if options.runs < 0:
        parser.error("--runs cannot be negative")
    for text in options.filters:
        if not any(matches(suite, case, text) for suite in SUITES for case in suite.cases):
            parser.error(f"no case matches {text!r}; --list shows them")
    options.peers = [pattern.strip() for pattern in options.peers.split(",")]
    for pattern in options.peers:
        if not any(chosen_peers(case, [pattern]) for suite in SUITES for case in suite.cases):
            parser.error(f"no peer is called {pattern!r}; --list shows them")
    return options


def matches(suite: Suite, case: Case, text: str) -> bool:
    name, text = f"{suite.name}/{case.name}".lower(), text.lower()
    return text in name or fnmatch.fnmatch(name, f"*{text}")


def chosen_peers(case: Case, patterns: Sequence[str]) -> list[Peer]:
    return [peer for peer in case.peers if any(fnmatch.fnmatch(peer.name.lower(), p.lower()) for p in patterns)]


def describe_run(options: argparse.Namespace) -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    machine = f"{len(os.sched_getaffinity(0))} CPUs, {model[1] if model else 'model unknown'}"
    return f"Medians on {machine}" + (". Tiny sizes: not a measurement" if options.tiny else "")


def save(options: argparse.Namespace, rows: Sequence[str], results: dict[str, Result]) -> None:
    from harness import chart  # Importing matplotlib takes a second, which --list should not cost.

    out: Path = options.out or options.build / "results"
    out.mkdir(parents=True, exist_ok=True)
    title = describe_run(options)
    legend = "In brackets, the peer's cost over Tern's: above 1×, Tern is ahead."
    (out / "results.md").write_text("\n".join([f"{title}. {legend}", "", *rows, ""]), encoding="utf-8")
    raw = {name: {peer: [s.metrics for s in runs] for peer, runs in r.samples.items()} for name, r in results.items()}
    (out / "samples.json").write_text(json.dumps(raw, indent=1))
    chart.draw(results, title, out / "results.svg")
    print(f"Wrote results.md, results.svg and samples.json in {out}", file=sys.stderr)


def run(options: argparse.Namespace, plan: Sequence[Suite]) -> int:
    tools = Toolchain(options.build, options.jobs, rebuild=not options.no_build)
    # Everything is built first, so that a missing tool shows at once and no compiler runs between timings.
    for case in (case for suite in plan for case in suite.cases):
        case.helper(tools)
        for peer in chosen_peers(case, options.peers):
            peer.command(tools)
    if options.runs == 0:
        return 0

    rows: list[str] = []
    results: dict[str, Result] = {}
    failed: list[str] = []

    def show(lines: Sequence[str]) -> None:
        rows.extend(lines)
        print("".join(f"{line}\n" for line in lines), end="", flush=True)

    show([table.HEADER])
    try:
        for whole, suite in zip(SUITES, plan):
            done: list[Result] = []
            for case in suite.cases:
                name = f"{suite.name}/{case.name}"
                peers = chosen_peers(case, options.peers)
                try:
                    results[name] = measure(case, peers, tools, options.runs, options.tiny, options.enough)
                except BenchError as error:
                    print(f"{name}: {error}", file=sys.stderr)
                    failed.append(name)
                    show([table.note_row(name, "", "**failed**")])
                else:
                    done.append(results[name])
                    show(list(table.case_rows(suite, results[name])))
            show(list(table.mean_rows(whole, done)))
    finally:
        if results:
            save(options, rows, results)
    if failed:
        raise BenchError(f"these cases failed: {', '.join(failed)}")
    return 0


def main() -> int:
    options = parse_options()

    def wanted(suite: Suite, case: Case) -> bool:
        named = not options.filters or any(matches(suite, case, text) for text in options.filters)
        return named and bool(chosen_peers(case, options.peers))

    plan = [replace(suite, cases=[case for case in suite.cases if wanted(suite, case)]) for suite in SUITES]
    if not any(suite.cases for suite in plan):
        raise BenchError("none of those cases has any of those peers; --list shows them")
    if options.list:
        for suite in plan:
            for case in suite.cases:
                print(f"{suite.name + '/' + case.name:44} {', '.join(peer.name for peer in case.peers)}")
        return 0
    descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    return run(options, plan)


if __name__ == "__main__":
    # Unwinding is what ends the programs that are running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        sys.exit(main())
    except BenchError as failure:
        sys.exit(f"bench: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
