"""The Python services of the corpus, and the clients of its Redis servers. The arguments are NAME SEED [SOCKET]."""

import collections
import functools
import json
import random
import socket
import sys
import time
from typing import Callable

TICK = 0.2
# It ends by itself if the scorer is gone.
LONGEST = 3600

rng = random.Random(int(sys.argv[2]))
kept: list[object] = []
recent: collections.deque[object] = collections.deque(maxlen=1000)


def python_steady(_: int) -> None:
    recent.append(json.loads(json.dumps({"id": rng.random(), "body": "x" * rng.randrange(3000)})))


def python_leak(_: int) -> None:
    kept.append(bytearray(4000))


def redis_bounded(_: int) -> None:
    send("SET", f"key:{rng.randrange(1000)}", "x" * 1000)


def redis_leak(event: int) -> None:
    send("SET", f"session:{event}", "x" * 1000)


# Written after the judge was finished.


@functools.lru_cache(maxsize=2000)
def render(page: int) -> str:
    return str(page) * 400


def python_memoised(_: int) -> None:
    render(rng.randrange(10_000))


def python_log(event: int) -> None:
    python_steady(event)
    kept.append(f"request {event}: ".ljust(700, "x"))


def redis_expiring(event: int) -> None:
    send("SET", f"token:{event}", "x" * 500, "EX", "20")


def redis_list(event: int) -> None:
    redis_bounded(event)
    send("RPUSH", "jobs", "x" * 300)


# Each with its events a second.
SERVICES: dict[str, tuple[Callable[[int], None], float]] = {
    "python-steady": (python_steady, 50),
    "python-leak": (python_leak, 50),
    "redis-bounded": (redis_bounded, 100),
    "redis-leak": (redis_leak, 50),
    "python-memoised": (python_memoised, 100),
    "python-log": (python_log, 40),
    "redis-expiring": (redis_expiring, 150),
    "redis-list": (redis_list, 80),
}

redis = socket.socket(socket.AF_UNIX)
commands: list[str] = []


def send(*words: str) -> None:
    commands.append(" ".join(words) + "\r\n")


def main() -> None:
    step, rate = SERVICES[sys.argv[1]]
    rate *= rng.uniform(1, 1.2)
    start = time.monotonic()
    if len(sys.argv) > 3:
        while redis.connect_ex(sys.argv[3]) != 0 and time.monotonic() - start < LONGEST:
            time.sleep(TICK)
        send("CLIENT", "REPLY", "OFF")
    done = 0
    while (now := time.monotonic() - start) < LONGEST:
        while done < now * rate:
            step(done)
            done += 1
        if commands:
            redis.sendall("".join(commands).encode())
            commands.clear()
        time.sleep(TICK)


main()
