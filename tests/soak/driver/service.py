"""Child processes: starting them, reading their figures, and judging how they end."""

import asyncio
import os
import re
import signal
import ssl
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

LAST_WORDS = re.compile(r"^(fatal error|panic|runtime|terminate).*", re.M)
LIMIT = re.compile(r"ulimit -[dnuv]|max_map_count|pids\.max|bad_alloc")
BUSY_OR_STOPPED = re.compile("already; try again|is being taken|did not answer in time")
# The doctor exits with 3 for findings, and with 4 if it cannot tell.
ANSWERED = (0, 3, 4)


class Failure(Exception):
    """The soak has found a fault."""


class WrongValue(Failure):
    pass


@dataclass
class Run:
    """What all parts of one soak share."""

    programs: Path
    scratch: Path
    patience: float  # Seconds without an answer that count as a hang.
    counts: Counter[str] = field(default_factory=Counter)
    pause: float = 0.02  # Seconds between a client's requests.
    living: set["Process"] = field(default_factory=set)
    launched: int = 0


@dataclass(eq=False)
class Process:
    run: Run
    name: str
    child: asyncio.subprocess.Process
    log: Path

    @property
    def pid(self) -> int:
        return self.child.pid

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def failure(self, what: str) -> Failure:
        output = self.output()
        crash = LAST_WORDS.search(output)
        excerpt = output[crash.start() :][:1500] if crash else output[-1500:]
        return Failure(f"{self.name}: {what}\nFrom {self.log}:\n{excerpt}")

    def named_limit(self) -> str | None:
        """The message that it ended with, if that names a limit."""
        words = LAST_WORDS.search(self.output())
        return re.sub(r"\d+", "N", words[0]) if words and LIMIT.search(words[0]) else None

    def signal(self, number: int) -> None:
        if self.child.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def status(self, key: str) -> int:
        """A number from /proc/PID/status, in bytes if it is a size."""
        match = re.search(rf"^{key}:\s+(\d+)( kB)?", Path(f"/proc/{self.pid}/status").read_text(), re.M)
        if match is None:
            raise ProcessLookupError
        return int(match[1]) * (1024 if match[2] else 1)

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def threads(self) -> list[int]:
        return [int(name) for name in os.listdir(f"/proc/{self.pid}/task")]

    def cpu_seconds(self) -> float:
        with suppress(OSError):
            fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
            return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
        return 0

    async def within_patience(self, what: str, step: Awaitable[T]) -> T:
        """The watchdog. A process that hangs is made to print its goroutines."""
        try:
            async with asyncio.timeout(self.run.patience):
                return await step
        except TimeoutError:
            raise Hang(self, what) from None

    async def printed(self, pattern: str) -> re.Match[str]:
        async def poll() -> re.Match[str]:
            while not (match := re.search(pattern, self.output())):
                if self.child.returncode is not None:
                    raise self.failure(f"ended with status {self.child.returncode} as it started")
                await asyncio.sleep(0.02)
            return match

        return await self.within_patience("starting", poll())

    async def exit_status(self) -> int:
        return await self.within_patience("waiting for its exit", self.child.wait())

    async def terminate(self) -> None:
        self.signal(signal.SIGTERM)
        if status := await self.exit_status():
            raise self.failure(f"ended with status {status} after SIGTERM")


class Hang(Failure):
    def __init__(self, process: Process, what: str) -> None:
        super().__init__(f"{process.name}: hang: {process.run.patience:g} s passed {what}; see {process.log}")


@asynccontextmanager
async def launched(run: Run, command: Sequence[str], settings: Mapping[str, str] | None = None,
                   prefix: Sequence[str] = ()) -> AsyncIterator[Process]:
    """Runs one of the build's programs with verification on. Its log is kept if the block fails."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("GO", "TERN_"))}
    environment |= {"GODEBUG": "gccheckmark=1,clobberfree=1", "GOTRACEBACK": "system", **(settings or {})}
    run.launched += 1
    log = run.scratch / f"{command[0]}-{run.launched}.log"
    environment.setdefault("TERN_RECORD", str(run.scratch))
    with log.open("ab") as output:
        child = await asyncio.create_subprocess_exec(
            "setpriv", "--pdeathsig", "KILL", *prefix, run.programs / command[0], *command[1:], env=environment,
            stdin=asyncio.subprocess.DEVNULL, stdout=output, stderr=output, cwd=run.scratch, process_group=0)
    process = Process(run, command[0], child, log)
    run.living.add(process)
    try:
        yield process
        log.unlink()
    except BaseException:
        # Whatever failed, the state of the others may explain it.
        if command[0] != "tern":
            process.signal(signal.SIGCONT)
            process.signal(signal.SIGQUIT)
            with suppress(TimeoutError):
                await asyncio.wait_for(child.wait(), 30)
        elif not process.output():
            log.unlink()
        raise
    finally:
        process.signal(signal.SIGKILL)
        await child.wait()
        run.living.remove(process)
        for recording in run.scratch.glob(f"*-{child.pid}-*.ternrec") if not log.exists() else ():
            recording.unlink()


@dataclass(eq=False)
class Service:
    process: Process
    port: int
    tls: ssl.SSLContext | None = None  # For its clients.
    pooled: int = 0  # How many idle connections to its upstreams it may keep.
    shortages: int = 0  # Under way.
    shortages_ended: int = 0

    @property
    def run(self) -> Run:
        return self.process.run

    @property
    def name(self) -> str:
        return self.process.name

    @contextmanager
    def shortage(self) -> Iterator[None]:
        """Meanwhile the service may refuse work, though it may not answer wrongly."""
        self.shortages += 1
        try:
            yield
        finally:
            self.shortages -= 1
            self.shortages_ended += 1

    def mark(self) -> int:
        return self.shortages_ended

    def was_short_since(self, mark: int) -> bool:
        return self.shortages > 0 or self.shortages_ended != mark

    async def tern(self, verb: str, *arguments: str) -> str:
        """Runs a verb against the service. It must succeed in the end, unless something is short."""

        async def insist() -> str:
            while True:
                mark = self.mark()
                async with launched(self.run, ["tern", verb, str(self.process.pid), *arguments]) as command:
                    status = await command.child.wait()
                    if status in ANSWERED or (status == 1 and self.was_short_since(mark)):
                        return command.output()
                    if status != 1 or not BUSY_OR_STOPPED.search(command.output()):
                        raise command.failure(f"`tern {verb}` on {self.name} ended with status {status}")
                self.run.counts["verbs that found the service busy or stopped"] += 1
                await asyncio.sleep(0.2)

        return await self.process.within_patience(f"in `tern {verb}`", insist())
