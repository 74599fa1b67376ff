"""Runs the examples under load and abuse, in rounds. After each round the services rest and are measured.

The seed fixes what is done to each service and in what order, though not the timing.
"""

import argparse
import asyncio
import json
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack
from pathlib import Path
from random import Random

from clients import CLIENTS, connected, under_load
from disturbances import Disturbance, a_while, crowd_comes_and_goes, deck_for, tell_workshop
from flatness import Gauge
from limits import NotAllowed
from service import Failure, Run, Service
from starting import serving

LONGEST_ROUND = 60
CLIENTS_EACH = 4
CORES = 0.85  # The clients slow down until the whole soak takes this many.
PATIENCE_AFTER_PLANTING = 3
FAULTS = ("lost-object", "wrong-value", "hang", "memory-leak", "thread-leak", "descriptor-leak")


def cpu_seconds(run: Run) -> float:
    return sum(os.times()[:4]) + sum(process.cpu_seconds() for process in run.living)


async def hold_cpu_share(run: Run) -> None:
    while True:
        before = cpu_seconds(run)
        await asyncio.sleep(1)
        run.pause = min(max(run.pause * (1.3 if cpu_seconds(run) - before > CORES else 0.8), 0.002), 0.25)


class Subject:
    """A service that lives through the whole soak, with its clients and what is in store for it."""

    def __init__(self, service: Service, random: Random, seconds: float) -> None:
        self.service = service
        self.seconds = seconds
        self.rounds = max(2, round(seconds / LONGEST_ROUND))
        self.clients = [CLIENTS[service.name](service, Random(random.random())) for _ in range(CLIENTS_EACH)]
        self.gauge = Gauge(service, service.run.patience, warm_up_rests=(self.rounds + 3) // 4)
        self.deck = self.deal(Random(random.random()))
        self.under_way: set[Disturbance] = set()

    def deal(self, random: Random) -> Iterator[tuple[Disturbance, Random]]:
        deck = deck_for(self.service)
        while True:
            random.shuffle(deck)
            yield from ((disturbance, Random(random.random())) for disturbance in deck)

    async def warm_up(self) -> None:
        """Has the service pay what it pays only once, such as reading its symbols."""
        await crowd_comes_and_goes(self.service, Random(0))
        await self.service.tern("profile", "goroutine", "-o", "/dev/null")
        await self.service.tern("heap")
        await self.service.tern("gc")

    async def disturb_until(self, end: float) -> None:
        while time.monotonic() < end:
            disturbance, random = next(self.deck)
            if disturbance in self.under_way:
                continue
            self.under_way.add(disturbance)
            name = disturbance.__name__.replace("_", " ")
            try:
                await disturbance(self.service, random)
            except NotAllowed as reason:
                name += f" (skipped: {reason})"
            self.under_way.remove(disturbance)
            self.service.run.counts[name] += 1
            await a_while(random, 0.1 + 8 * self.service.run.pause)

    async def work_until(self, end: float) -> None:
        async with under_load(self.clients), asyncio.TaskGroup() as group:
            group.create_task(asyncio.sleep(0.5))  # Even a soak of no length has some load.
            for _ in range(2):  # So that disturbances meet.
                group.create_task(self.disturb_until(end))

    async def plant(self, fault: str) -> None:
        if fault == "wrong-value" and self.service.name == "cache":
            async with connected(self.service) as connection:
                connection.writer.write(b"FLUSHALL\r\n")
                await connection.reader.readline()
        elif fault != "wrong-value" and self.service.name == "workshop":
            await tell_workshop(self.service, fault, 0)
        if fault == "hang":
            self.service.run.patience = PATIENCE_AFTER_PLANTING
        self.gauge.patience = PATIENCE_AFTER_PLANTING

    async def live(self, fault: str | None) -> None:
        await self.warm_up()
        seconds, rounds = self.seconds, self.rounds
        start = time.monotonic()
        for number in range(1, rounds + 1):
            await self.work_until(max(start + seconds * number / rounds, time.monotonic() + seconds / rounds / 2))
            await self.gauge.check()
            rest = self.gauge.rests[-1]
            print(f"round {number} of {rounds}: {self.service.name} rests at {rest.rss / (1 << 20):.1f} MiB, "
                  f"{rest.threads} threads, {rest.descriptors} descriptors", flush=True)
            if fault:
                await self.plant(fault)


async def must_not_end(service: Service) -> None:
    raise service.process.failure(f"ended with status {await service.process.child.wait()}")


async def soak(run: Run, options: argparse.Namespace) -> None:
    start = time.monotonic()
    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    async with AsyncExitStack() as stack:
        services = [await stack.enter_async_context(serving(run, name)) for name in options.only or CLIENTS]
        subjects = [Subject(each, Random(f"{options.seed} {each.name}"), options.minutes * 60) for each in services]
        async with asyncio.TaskGroup() as background:
            tasks = [background.create_task(must_not_end(subject.service)) for subject in subjects]
            tasks.append(background.create_task(hold_cpu_share(run)))
            async with asyncio.TaskGroup() as group:
                for subject in subjects:
                    group.create_task(subject.live(options.plant))
            for task in tasks:
                task.cancel()

        print(f"\n{'warm / most / last':20}{'RSS in MiB':>20}{'threads':>20}{'descriptors':>20}{'cycles':>10}")
        for subject in subjects:
            cycles = json.loads(await subject.service.tern("stats", "--json"))["sample"]["num_gc"]
            print(f"{subject.service.name:20}{subject.gauge.summary()}{cycles:>10}")
            await subject.service.process.terminate()
    print("", *(f"{count:>10}  {name}" for name, count in sorted(run.counts.items())), sep="\n")
    seconds = time.monotonic() - start
    print(f"\npassed: seed {options.seed}, {seconds / 60:.1f} minutes, {cpu_seconds(run) / seconds:.2f} cores")


def leaves(error: BaseException) -> list[BaseException]:
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    return [leaf for part in error.exceptions for leaf in leaves(part)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="the build directory")
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=Random().randrange(1_000_000))
    parser.add_argument("--only", action="append", choices=CLIENTS, help="soak just this service; repeatable")
    parser.add_argument("--patience", type=float, default=60, help="seconds without an answer that count as a hang")
    parser.add_argument("--plant", choices=FAULTS, help="cause this fault after the first round; the soak must fail")
    options = parser.parse_args()

    run = Run(options.build.resolve() / "bin", Path(tempfile.mkdtemp(prefix="tern-soak-")), options.patience)
    print(f"seed {options.seed}; logs are in {run.scratch}", flush=True)
    try:
        asyncio.run(soak(run, options))
    except* Failure as failures:
        print(*(f"FAILED with seed {options.seed}: {failure}" for failure in leaves(failures)), sep="\n")
    except* (KeyboardInterrupt, asyncio.CancelledError):
        print("interrupted")
    else:
        shutil.rmtree(run.scratch)
        return 0
    return 1


sys.exit(main())
