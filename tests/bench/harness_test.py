"""Drives the benchmark harness with shell scripts for peers."""

import math
import sys
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

from harness import table
from harness.model import Beat, Case, Peer, Suite, Under
from harness.process import cycle_metrics
from harness.results import Result, measure
from harness.toolchain import BenchError, Toolchain


def script(name: str, text: str) -> Peer:
    return Peer(name, lambda tools: ["sh", "-c", text, name])


def costing(name: str, wall: float) -> Peer:
    return script(name, f"echo checksum=7; echo wall={wall}")


def run(*peers: Peer, runs: int = 1, enough: float = math.inf) -> Result:
    case = Case("case", peers, "", "", [Beat("wall", 2), Under("wall", 1)])
    return measure(case, peers, Toolchain(Path(), 1, rebuild=False), runs, tiny=False, enough=enough)


class HarnessTest(unittest.TestCase):
    def test_peers_alternate_and_the_median_counts(self) -> None:
        with tempfile.NamedTemporaryFile("r") as log:
            text = f"echo $0 >>{log.name}; n=$(wc -l <{log.name}); echo checksum=7; echo wall=$((n * n))"
            result = run(script("Tern", text), script("Go", text), runs=3)
            self.assertEqual(log.read().split(), ["Tern", "Go"] * 3)
        self.assertEqual(result.ratio(["Go"], "wall"), 16 / 9)

    def test_a_slow_peer_is_not_repeated(self) -> None:
        result = run(script("Tern", "sleep 0.2; echo checksum=7"), runs=3, enough=0.1)
        self.assertEqual(len(result.samples["Tern"]), 1)

    def test_the_table_sets_ratios_beside_targets(self) -> None:
        result = run(costing("Tern", 1.5), costing("Go", 4.5))
        tern, go = table.case_rows(Suite("suite", []), result)
        self.assertIn("wall ≥ 2× against Go: met; wall ≤ 1 s: **missed**", tern)
        self.assertIn("| Go | 1 | 4.5 s (3×) |", go)

    def test_a_target_is_against_the_best_peer_and_needs_them_all(self) -> None:
        result = run(costing("Tern", 1), costing("Go", 3), costing("Boehm", 1.5))
        self.assertIs(result.meets(Beat("wall", 2, ("Go", "Boehm"))), False)
        self.assertIsNone(result.meets(Beat("wall", 2, ("Go", "Java"))))

    def test_a_mean_is_judged_only_over_the_whole_suite(self) -> None:
        results = [run(costing("Tern", 1), costing("Go", wall)) for wall in (2, 8)]
        suite = Suite("suite", [result.case for result in results], [Beat("wall", 3)])
        self.assertRegex(next(table.mean_rows(suite, results)), "wall 4× .*: met")
        self.assertIn("not measured", next(table.mean_rows(suite, results[1:])))

    def test_peak_memory_is_the_programs_own(self) -> None:
        big = Peer("Go", lambda tools: [sys.executable, "-c", "x = b'x' * (100 << 20); print('checksum=7')"])
        result = run(costing("Tern", 1), big)
        self.assertLess(result.samples["Tern"][0].metrics["rss"], 8 << 20)
        self.assertGreater(result.samples["Go"][0].metrics["rss"], 100 << 20)

    def test_a_peer_that_cannot_be_trusted_fails_the_case(self) -> None:
        on_libc = replace(script("Go", "echo checksum=7; echo allocator=libc"), expect={"allocator": "jemalloc"})
        for peer, message in (
            (script("Go", "echo checksum=8"), "checksums differ: Go 8, Tern 7"),
            (script("Go", "echo wall=1"), "Go: it printed no checksum"),
            (script("Go", "echo checksum=7; echo broken >&2; exit 3"), "Go: exit status 3: broken"),
            (on_libc, "allocator should be jemalloc, but is libc"),
        ):
            with self.subTest(message), self.assertRaisesRegex(BenchError, message):
                run(costing("Tern", 1), peer)

    def test_only_the_marked_cycles_count(self) -> None:
        line = "gc 1 @0.002s 7%: {} ms clock, 0+0/0/0+0 ms cpu, 3->4->2 MB, 4 MB goal, 0 MB stacks, 0 MB globals, 2 P\n"
        other = line.format("900+900+900")
        metrics = cycle_metrics(f"{other}bench: begin\n{line.format('0.25+12+0.50')}bench: end\n{other}")
        self.assertAlmostEqual(metrics["pause_p99"], 0.0005)
        self.assertAlmostEqual(metrics["cycle"], 0.01275)


if __name__ == "__main__":
    unittest.main()
