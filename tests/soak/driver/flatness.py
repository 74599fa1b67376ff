"""Compares what a service holds at rest with what it held once it was warm."""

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

    def allowance(self, pooled: int) -> "Holdings":
        # Live data varies by a few MiB, and some tables fill late. Some idle threads stay, also in gRPC.
        return Holdings(self.rss + self.rss // 10 + 12 * MIB, self.threads + 8, self.descriptors + pooled)


def most(rests: list[Holdings]) -> Holdings:
    return Holdings._make(max(figures) for figures in zip(*rests))


@dataclass
class Gauge:
    service: Service
    patience: float  # Seconds.
    warm_up_rests: int  # Symbols, history and the heap's layout take some minutes to settle.
    rests: list[Holdings] = field(default_factory=list)

    async def read(self) -> Holdings:
        await self.service.tern("gc")  # The verifier gives its memory back a cycle late.
        await self.service.tern("gc", "--release")
        await asyncio.sleep(0.1)
        process = self.service.process
        return Holdings(process.status("VmRSS"), process.status("Threads"), process.descriptors())

    async def check(self) -> None:
        """Call it with no client connected. Threads and stacks are given back slowly, so it may wait."""
        await self.service.tern("set", "gogc=default", "memlimit=default")
        await asyncio.sleep(1.2)  # Surplus threads retire after a second.
        deadline = time.monotonic() + self.patience
        now = await self.read()
        while len(self.rests) >= self.warm_up_rests and (grown := self.grown(now)):
            if time.monotonic() > deadline:
                raise self.service.process.failure("not flat: " + ", ".join(grown))
            await asyncio.sleep(0.5)
            now = await self.read()
        self.rests.append(now)

    def warm(self) -> Holdings:
        return most(self.rests[: self.warm_up_rests])

    def grown(self, now: Holdings) -> list[str]:
        figures = zip(Holdings._fields, self.warm(), now, self.warm().allowance(self.service.pooled))
        return [f"{name} went from {first} to {last}" for name, first, last, allowed in figures if last > allowed]

    def summary(self) -> str:
        courses = zip(self.warm(), most(self.rests), self.rests[-1])
        return "".join(f"{' / '.join(f'{value / unit:.0f}' for value in course):>20}"
                       for course, unit in zip(courses, (MIB, 1, 1)))
