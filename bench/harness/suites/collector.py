"""What the collector costs, and how it disturbs the program."""

from harness.model import Beat, Case, Peer, Suite, Under
from harness.peers import GO, TWINS, built

GCTRACE = {"GODEBUG": "gctrace=1"}
# Name, live megabytes and cycles.
HEAPS = (("10MB", 10, 50), ("100MB", 100, 5), ("1GB", 1024, 1), ("4GB", 4096, 1))

SUITE = Suite(
    "collector",
    [
        *(
            Case(
                f"{shape}-{name}",
                TWINS,
                f"{shape} {megabytes} {cycles}",
                f"{shape} 1 1",
                [Beat("cpu", 2)],
                megabytes=megabytes * 3 // 2,
            )
            for shape in ("mark-tree", "mark-graph")
            for name, megabytes, cycles in HEAPS
        ),
        Case("churn-over-1GB", TWINS, "churn 1024 4096", "churn 1 10", [Beat("gc_cpu", 10)], GCTRACE, megabytes=2400),
        # Hundreds of cycles, so that a 99th percentile means something.
        Case("pauses", TWINS, "churn 8 2048", "churn 1 20", [Beat("pause_p99", 2)], GCTRACE),
        *(
            Case(
                f"cycle-beside-{name}-parked",
                TWINS,
                f"cycles-beside-parked {count} 9",
                "cycles-beside-parked 100 3",
                [Beat("cycle", 10)],
                GCTRACE,
                megabytes=count * 5 >> 10,
            )
            for name, count in (("100K", 100_000), ("1M", 1_000_000))
        ),
        *(
            Case(
                f"ticker-beside-{size}MB-{kind}",
                TWINS,
                f"ticker-beside-{kind} {size} 1000",
                f"ticker-beside-{kind} 1 5",
                [Beat("late_p99", 1)],
                megabytes=1024,
            )
            for kind, size in (("array", 512), ("allocation", 256))
        ),
        Case(
            "many-types",
            (Peer("Tern", built("bin/bench_many_types")), GO),
            "many-types 500 40",
            "many-types 3 1",
            [Beat("rss", 1 / 1.5)],
            {"GOMAXPROCS": "64"},
        ),
        Case(
            "requests-beside-100K-parked",
            TWINS,
            "requests-beside-parked 100000 40000",
            "requests-beside-parked 100 10",
            [Under("cpu_growth", 1.1), Beat("request_p999", 2)],
            megabytes=1024,
        ),
        Case(
            "requests-beside-3MB-frame",
            TWINS,
            "requests-beside-frame 40000",
            "requests-beside-frame 10",
            [Beat("request_p999", 2)],
        ),
        Case(
            "requests-while-marking",
            TWINS,
            "requests-while-marking 500 3",
            "requests-while-marking 2 1",
            [Under("slowdown", 2)],
            megabytes=1024,
        ),
    ],
)
