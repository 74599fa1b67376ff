"""Builds, serialises, parses and sorts records."""

import hashlib
import json
import random
import sys


def work(seed: int) -> str:
    draw = random.Random(seed).randrange
    records = [
        {"id": i, "name": f"user{draw(10**6)}", "tags": [str(draw(500)) for _ in range(draw(6))]}
        for i in range(int(sys.argv[1]))
    ]
    by_tag: dict[str, list[tuple[str, int]]] = {}
    for record in json.loads(json.dumps(records)):
        for tag in record["tags"]:
            by_tag.setdefault(tag, []).append((record["name"].upper(), record["id"]))
    return hashlib.sha1(repr(sorted((tag, sorted(users)) for tag, users in by_tag.items())).encode()).hexdigest()


print(*map(work, range(2)))
