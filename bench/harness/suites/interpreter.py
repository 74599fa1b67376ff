"""examples/interpreter on Ptr, beside the same source on shared_ptr."""

import shlex

from harness.model import Beat, Case, Peer, Suite, Under
from harness.peers import built
from harness.toolchain import SOURCES

SCRIPTS = SOURCES.parent / "examples/interpreter/scripts"
TERN = Peer("Tern", built("bin/interpreter"))
SHARED_PTR = Peer(
    "shared_ptr-mimalloc", built("bin/bench_interpreter_shared_mimalloc"), expect={"allocator": "libmimalloc.so.2"}
)

NO_SLOWER = Beat("wall", 1, (SHARED_PTR.name,))
# The cyclic scripts keep almost nothing alive, so this is room for the runtime and a few cycles' garbage.
FLAT = Under("rss", 32 << 20)


def case(name: str, size: int, tiny: int, target: Beat | Under, megabytes: int = 0) -> Case:
    script = shlex.quote(str(SCRIPTS / f"{name}.script"))
    return Case(name, (TERN, SHARED_PTR), f"{script} {size}", f"{script} {tiny}", [target], megabytes=megabytes)


SUITE = Suite(
    "interpreter",
    [
        case("calls", 32, 15, NO_SLOWER),
        case("trees", 17, 6, NO_SLOWER, megabytes=512),
        case("closures", 70_000, 100, NO_SLOWER),
        case("objects", 2_500, 5, NO_SLOWER),
        case("documents", 25_000, 100, NO_SLOWER),
        case("persistent", 60_000, 200, NO_SLOWER, megabytes=128),
    ],
    means=(Beat("wall", 1.5, (SHARED_PTR.name,)),),
)

# shared_ptr frees none of these scripts' garbage, so its times are no yardstick.
CYCLES = Suite(
    "interpreter-cycles",
    [
        case("cyclic_closures", 400_000, 100, FLAT, megabytes=512),
        case("cyclic_objects", 30_000, 10, FLAT, megabytes=512),
    ],
)
