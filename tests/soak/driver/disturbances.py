"""What happens to a service while it works. Each function is one disturbance, and undoes what it must."""

import asyncio
import os
import re
import resource
import signal
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from random import Random

from clients import CLIENTS, DISCONNECTED, Refused, WorkshopClient, connected, under_load
from limits import lowered, no_more_threads
from service import Failure, Hang, Service, WrongValue, launched
from starting import serving

Disturbance = Callable[[Service, Random], Coroutine[None, None, None]]

CPUS = sorted(os.sched_getaffinity(0))
CROWD = 200


async def a_while(random: Random, longest: float = 1.0) -> None:
    await asyncio.sleep(random.uniform(0, longest))


# Settings and processors.


async def change_gogc(service: Service, random: Random) -> None:
    value = random.choice(["1", "10", "25", "50", "100", "400", "default"])
    await service.tern("set", f"gogc={value}", *random.choice([(), ("--for", "700ms")]))


async def change_memory_limit(service: Service, random: Random) -> None:
    """The smallest are below what is live."""
    gogc = random.choice([(), ("gogc=off",)])
    await service.tern("set", f"memlimit={random.choice([1, 24, 48, 96, 200])}MiB", *gogc, "--for", "1500ms")


async def force_a_cycle(service: Service, random: Random) -> None:
    await service.tern("gc", *random.choice([(), ("--release",)]))


async def change_cpus(service: Service, random: Random) -> None:
    """The examples' GOMAXPROCS follows."""
    cpus = random.sample(CPUS, random.randint(1, len(CPUS)))
    for thread in service.process.threads():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread, cpus)


async def tell_workshop(service: Service, job: str, number: int) -> None:
    async with connected(service) as connection:
        client = WorkshopClient(service, Random())
        await service.process.within_patience(f"in {job}", client.ask(connection, job, number))


async def change_max_procs(service: Service, random: Random) -> None:
    for _ in range(5):
        await tell_workshop(service, "procs", random.choice([1, 2, 3, 4, 6]))
        await a_while(random, 0.1)


async def stop_and_continue(service: Service, random: Random) -> None:
    for longest in random.choice([[0.8], [0.01] * 20]):
        service.process.signal(signal.SIGSTOP)
        await a_while(random, longest)
        service.process.signal(signal.SIGCONT)
        await a_while(random, 0.01)


# Clients and watchers that vanish.


async def clients_vanish(service: Service, random: Random) -> None:
    """Before a request, in the middle of one, or before its reply; with a reset or without."""
    request = CLIENTS[service.name].GREEDY
    for _ in range(30):
        async with connected(service) as connection:
            connection.writer.write(request[: random.choice([0, random.randrange(len(request)), len(request)])])
            await a_while(random, 0.005)
            if random.random() < 0.5:
                connection.reset_on_close()


async def reader_stalls(service: Service, random: Random) -> None:
    async with connected(service) as connection:
        connection.writer.write(CLIENTS[service.name].GREEDY * 200)
        await a_while(random)
        connection.reset_on_close()


async def crowd_comes_and_goes(service: Service, random: Random) -> None:
    async with AsyncExitStack() as stack:
        for _ in range(CROWD):
            # A handshake would wait for a service that has no descriptor left. Without one, a TLS server gets garbage.
            connection = await stack.enter_async_context(connected(service, handshake=False))
            connection.writer.write(CLIENTS[service.name].GREETING)
            connection.reset_on_close()
        await asyncio.sleep(random.uniform(0.1, 0.5))


PROFILES = [("profile", kind, "-o", "/dev/null") for kind in ("heap", "allocs", "goroutine")] + [
    ("profile", kind, "--seconds", "0.3", "-o", "/dev/null") for kind in ("cpu", "block", "mutex", "trace")]
QUESTIONS = [("stats",), ("rss",), ("heap",), ("goroutines", "--interval", "100ms"), ("doctor", "--quick"), *PROFILES]
WATCHERS = [("gctrace",), ("top",), ("serve", "--listen", "127.0.0.1:0", "--history", "off"), ("heap",),
            *(("profile", kind, "--seconds", "30", "-o", "/dev/null") for kind in ("cpu", "block", "mutex", "trace"))]


async def watcher_asks(service: Service, random: Random) -> None:
    await service.tern(*random.choice(QUESTIONS))


async def watcher_vanishes(service: Service, random: Random) -> None:
    """It is killed, or first stops reading."""
    verb, *arguments = random.choice(WATCHERS)
    async with launched(service.run, ["tern", verb, str(service.process.pid), *arguments]) as watcher:
        await a_while(random, random.choice([0.1, 1]))
        if random.random() < 0.5:
            watcher.signal(signal.SIGSTOP)
            await a_while(random)
        if (watcher.child.returncode or 0) < 0:
            raise watcher.failure(f"`tern {verb}` died of signal {watcher.child.returncode}")


# Shortages. Clients and watchers come meanwhile.


async def press(service: Service, random: Random) -> None:
    async with asyncio.TaskGroup() as group:
        group.create_task(crowd_comes_and_goes(service, random))
        group.create_task(watcher_vanishes(service, random))
        await asyncio.sleep(0.3)


async def descriptors_run_out(service: Service, random: Random) -> None:
    allowed = service.process.descriptors() + random.randint(-4, 8)
    with service.shortage(), lowered(service.process, resource.RLIMIT_NOFILE, allowed):
        await press(service, random)


async def threads_run_out(service: Service, random: Random) -> None:
    with service.shortage(), no_more_threads(service.process):
        await press(service, random)


async def overfill(service: Service, random: Random) -> None:
    client = CLIENTS[service.name](service, random)
    with suppress(*DISCONNECTED, Refused):
        async with connected(service) as connection:
            await service.process.within_patience("filling it", client.fill(connection))
    await press(service, random)


async def memory_runs_out(service: Service, random: Random) -> None:
    which, used = random.choice([(resource.RLIMIT_DATA, "VmData"), (resource.RLIMIT_AS, "VmSize")])
    allowed = service.process.status(used) + random.choice([0, 1 << 20, 20 << 20])
    with service.shortage(), lowered(service.process, which, allowed):
        await overfill(service, random)


async def mappings_run_out(service: Service, random: Random) -> None:
    control = WorkshopClient(service, random)
    async with connected(service) as connection:
        with service.shortage():
            await service.process.within_patience("taking mappings", control.ask(connection, "mappings", 1))
            await overfill(service, random)
            await service.process.within_patience("freeing mappings", control.ask(connection, "mappings", 0))


def any_settings(random: Random) -> dict[str, str]:
    # The verifier's tables are so large that it is the first to run out of memory.
    switches = random.sample(["gcgenerations=0", "madvdontneed=0", "disablethp=1", "asyncpreemptoff=1"], 1)
    switches += random.choice([[], ["gccheckmark=0"]])
    return {"GOGC": random.choice(["5", "50", "100", "300"]), "GOMAXPROCS": random.choice(["1", "2", "3", "8"]),
            "GODEBUG": ",".join(["gccheckmark=1", "clobberfree=1", *switches])}


def on_a_twin(shortage: Disturbance) -> Disturbance:
    """For a shortage that may end a process. A new one must recover from it, or else name the limit as it ends."""

    async def disturb(service: Service, random: Random) -> None:
        async with serving(service.run, service.name, any_settings(random)) as twin:
            try:
                async with under_load([CLIENTS[twin.name](twin, Random(random.random())) for _ in range(2)]):
                    if random.random() < 0.75:  # Then it has the stacks for the next crowd.
                        await crowd_comes_and_goes(twin, random)
                    await a_while(random, 0.3)
                    await shortage(twin, random)
                await twin.tern("gc")
                await twin.process.terminate()
                twin.run.counts["twins that recovered"] += 1
            except* (Failure, OSError, asyncio.IncompleteReadError) as errors:
                with suppress(TimeoutError):
                    await asyncio.wait_for(twin.process.child.wait(), 30)
                if twin.process.child.returncode is None or errors.subgroup((Hang, WrongValue)):
                    raise
                if not (message := twin.process.named_limit()):
                    raise twin.process.failure(f"ended with status {twin.process.child.returncode} in "
                                               f"{shortage.__name__}, and named no limit") from None
                twin.run.counts[f"twins that ended with: {message}"] += 1

    disturb.__name__ = shortage.__name__
    return disturb


# Short programs, for starts and exits.

TOUR = re.compile(r"channel: hello from a goroutine\nsum: 500500\nbarrier: 100 passed together\ncaught: out of cheese\n"
                  r"workers: found 1234\npool: 1000 replies, \d+ buffer\ncycles: \d+ MB allocated, 0 MB left\n")


async def tour_runs(service: Service, random: Random) -> None:
    """With any settings, and perhaps too little of something from the start."""
    # With less than its static data, the kernel would end it before its first instruction.
    limit = random.choice([None, f"--nofile={random.randint(4, 8)}", f"--data={random.randint(16, 400) << 20}",
                           f"--as={random.randint(30, 1000) << 20}"])
    async with launched(service.run, ["tour"], any_settings(random), ["prlimit", limit] if limit else []) as tour:
        status = await tour.exit_status()
        if not (TOUR.search(tour.output()) if status == 0 else limit and tour.named_limit()):
            raise tour.failure(f"ended with status {status} and the wrong output, under the limit {limit}")


async def leaks_is_examined(service: Service, random: Random) -> None:
    async with launched(service.run, ["leaks"], any_settings(random)) as leaks:
        await leaks.printed("leaking")
        if "Session" not in await Service(leaks, 0).tern("heap"):
            raise leaks.failure("`tern heap` did not find its sessions")
        await leaks.terminate()


SCRIPTS = Path(__file__).parents[3] / "examples/interpreter/scripts"
# At these sizes each script makes some tens of megabytes.
LARGEST_SIZE = {"calls": 24, "trees": 12, "closures": 5000, "objects": 100, "documents": 3000, "persistent": 5000,
                "cyclic_closures": 40_000, "cyclic_objects": 2000}


async def interpreter_runs(service: Service, random: Random) -> None:
    """With any settings, a script must print what it prints when nothing is collected."""
    name, largest = random.choice(list(LARGEST_SIZE.items()))
    command = ["interpreter", str(SCRIPTS / f"{name}.script"), str(random.randint(largest // 2, largest))]
    limit = {"GOMEMLIMIT": random.choice(["off", "24MiB"])}
    outputs: list[str] = []
    for settings in ({"GOGC": "off"}, any_settings(random) | limit):
        async with launched(service.run, command, settings) as interpreter:
            status = await interpreter.exit_status()
            outputs.append(interpreter.output())
            if status != 0 or not outputs[0].startswith("checksum=") or outputs[-1] != outputs[0]:
                raise interpreter.failure(f"ended with status {status} and printed {outputs} for {command}, {settings}")


def deck_for(service: Service) -> list[Disturbance]:
    own: dict[str, list[Disturbance]] = {
        "cache": [reader_stalls, leaks_is_examined],
        "gateway": [reader_stalls, interpreter_runs, interpreter_runs, interpreter_runs],
        "http": [reader_stalls, tour_runs, tour_runs],
        "workshop": [change_max_procs, change_max_procs, on_a_twin(mappings_run_out)],
    }
    return [change_gogc, change_gogc, change_memory_limit, force_a_cycle, change_cpus, stop_and_continue,
            clients_vanish, crowd_comes_and_goes, watcher_asks, watcher_asks, watcher_vanishes, watcher_vanishes,
            descriptors_run_out, threads_run_out, on_a_twin(memory_runs_out), *own[service.name]]
