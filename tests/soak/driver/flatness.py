"""Compares what a service holds at rest with what it held at its first rest."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from service import Service

MIB = 1 << 20


class Holdings(NamedTuple):
    rss: int
    threads: int
    descriptors: int

    def allowance(self) -> "Holdings":
        # Live data varies by a few MiB, and some tables fill late. Idle threads are kept, up to GOMAXPROCS.
        return Holdings(self.rss + self.rss // 10 + 12 * MIB, self.threads + 6, self.descriptors)


@dataclass
class Gauge:
    service: Service
    patience: float  # Seconds.
    rests: list[Holdings] = field(default_factory=list)

    async def read(self) -> Holdings:
        await self.service.tern("gc", "--release")
        await asyncio.sleep(0.1)
        process = self.service.process
        return Holdings(process.status("VmRSS"), process.status("Threads"), process.descriptors())

    async def check(self) -> None:
        """Call it with no client connected. Threads and stacks are given back slowly, so it may wait."""
        await self.service.tern("set", "gogc=default", "memlimit=default")
        deadline = time.monotonic() + self.patience
        now = await self.read()
        while self.rests and (grown := self.grown(now)):
            if time.monotonic() > deadline:
                raise self.service.process.failure("not flat: " + ", ".join(grown))
            await asyncio.sleep(0.5)
            now = await self.read()
        self.rests.append(now)

    def grown(self, now: Holdings) -> list[str]:
        figures = zip(Holdings._fields, self.rests[0], now, self.rests[0].allowance())
        return [f"{name} went from {first} to {last}" for name, first, last, allowed in figures if last > allowed]

    def summary(self) -> str:
        def course(values: list[float], form: str) -> str:
            return f"{values[0]:{form}} / {max(values):{form}} / {values[-1]:{form}}"

        return (f"{course([rest.rss / MIB for rest in self.rests], '.1f'):>24}"
                f"{course([rest.threads for rest in self.rests], '.0f'):>16}"
                f"{course([rest.descriptors for rest in self.rests], '.0f'):>16}")
