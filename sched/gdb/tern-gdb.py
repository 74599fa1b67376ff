"""Goroutines in gdb, for a live process or a core. Load it with `source tern-gdb.py`.

It needs the program's symbols but no debug information: the runtime describes its records in `tern_debug_layout`.
"""

import contextlib
import dataclasses
import itertools
import re
import struct
from collections.abc import Iterator

import gdb
import gdb.unwinder

WORD = 8
# A saved context, from its stack pointer up, after one word of floating-point controls.
SAVED_REGISTERS = ("r15", "r14", "r13", "r12", "rbx", "rbp", "rip")
LIBRARY_FRAME = re.compile(r"(\S+ )?(tern::|tern_|std::|__)|syscall$")


def read(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size))


def number(address: int, size: int = WORD) -> int:
    return int.from_bytes(read(address, size), "little")


def text(address: int) -> str:
    return gdb.Value(address).cast(gdb.lookup_type("char").pointer()).string()


@dataclasses.dataclass
class Goroutine:
    id: int
    status: str
    name: str
    spawn_site: int
    context: int  # Where it is parked, or 0.
    os_id: int  # The thread that is on it, or 0.

    def heading(self) -> str:
        return f"goroutine {self.id} [{self.status}" + (f', "{self.name}"]:' if self.name else "]:")


class Runtime:
    def __init__(self) -> None:
        try:
            entry = int(gdb.parse_and_eval("(unsigned long) &tern_debug_layout"))
        except gdb.error:
            raise gdb.GdbError("this program does not use Tern's scheduler, or its symbols were stripped") from None
        if not gdb.selected_inferior().threads():
            raise gdb.GdbError("there is no process: run the program, attach to it or load a core")
        self.layout: dict[str, int] = {}
        while name := number(entry):
            self.layout[text(name)] = number(entry + WORD)
            entry += 2 * WORD

    def records(self, table: str) -> Iterator[int]:
        """The addresses in a RecordTable: a count, and then pointers to chunks."""
        start, chunk, size = (self.layout[f"{table}.{key}"] for key in ("table", "chunk", "size"))
        count = number(start)
        for first in range(0, count, chunk):
            base = number(start + WORD + first // chunk * WORD)
            yield from range(base, base + min(chunk, count - first) * size, size)

    def field(self, record: int, name: str, size: int = WORD) -> int:
        return number(record + self.layout[name], size)

    def word_for(self, names: str, value: int) -> str:
        return text(number(self.layout[names] + value * WORD))

    def goroutines(self) -> list[Goroutine]:
        threads = {self.field(w, "worker.goroutine"): self.field(w, "worker.os_id", 4) for w in self.records("worker")}
        found = []
        for record in self.records("goroutine"):
            status = self.word_for("states", self.field(record, "goroutine.state", 1))
            if status == "dead":
                continue
            if status == "waiting":
                status = self.word_for("wait_reasons", self.field(record, "goroutine.wait_reason", 1))
            name = read(record + self.layout["goroutine.name"], self.field(record, "goroutine.name_length", 1))
            stack = self.field(record, "goroutine.stack")
            found.append(
                Goroutine(
                    id=self.field(record, "goroutine.id"),
                    status=status,
                    name=repr(name.decode(errors="replace"))[1:-1],
                    spawn_site=self.field(record, "goroutine.spawn_site"),
                    context=self.field(stack, "stack.context") if stack else 0,
                    os_id=threads.get(record, 0),
                )
            )
        return sorted(found, key=lambda goroutine: goroutine.id)


@dataclasses.dataclass
class FrameId:
    sp: gdb.Value
    pc: gdb.Value


# The stubs put this class in the wrong module.
class Graft(gdb.unwinder.Unwinder):  # type: ignore[name-defined, misc]
    """Makes a parked goroutine look like the caller of a thread's innermost frame. A core's registers cannot be set."""

    def __init__(self) -> None:
        super().__init__("tern")
        self.context = 0
        self.thread_sp = 0

    def __call__(self, frame: gdb.PendingFrame) -> "gdb.UnwindInfo | None":
        if not self.context or int(sp := frame.read_register("rsp")) != self.thread_sp:
            return None
        values = struct.unpack("<7Q", read(self.context + WORD, 7 * WORD))
        info = frame.create_unwind_info(FrameId(gdb.Value(self.context).cast(sp.type), frame.read_register("rip")))
        for register, value in (*zip(SAVED_REGISTERS, values, strict=True), ("rsp", self.context + 8 * WORD)):
            info.add_saved_register(register, gdb.Value(value).cast(sp.type))
        return info

    def set(self, context: int) -> None:
        self.context = 0
        gdb.invalidate_cached_frames()
        self.thread_sp = int(gdb.newest_frame().read_register("rsp"))
        self.context = context
        gdb.invalidate_cached_frames()


GRAFT = Graft()


def frames_from(frame: gdb.Frame | None) -> Iterator[gdb.Frame]:
    while frame is not None:
        yield frame
        frame = frame.older()


@contextlib.contextmanager
def visiting(goroutine: Goroutine) -> Iterator[gdb.Frame]:
    """Selects the goroutine's innermost frame, and afterwards what was selected before."""
    thread, level = gdb.selected_thread(), gdb.selected_frame().level()
    try:
        if goroutine.os_id:
            next(t for t in gdb.selected_inferior().threads() if t.ptid[1] == goroutine.os_id).switch()
            frame = gdb.newest_frame()
        else:
            GRAFT.set(goroutine.context)
            frame = next(f for f in frames_from(gdb.newest_frame()) if int(f.read_register("rsp")) != GRAFT.thread_sp)
        frame.select()
        yield frame
    finally:
        thread.switch()
        GRAFT.set(0)
        next(itertools.islice(frames_from(gdb.newest_frame()), level, None)).select()


def place(address: int) -> str:
    """Where the user's code called go(). To gdb, an inlined function lies at the line that calls it."""
    line = gdb.find_pc_line(address)
    if line.symtab is None:
        return gdb.format_address(address)
    site: gdb.Symtab_and_line | gdb.Symbol = line
    block = gdb.block_for_pc(address)
    while block is not None and "/tern/sched/" in site.symtab.fullname():
        site, block = block.function or site, block.superblock
    return f"{site.symtab.filename}:{site.line}"


def position(goroutine: Goroutine) -> str:
    """Its innermost function that is not the runtime's or the standard library's."""
    if not goroutine.context:
        return f"not started; created at {place(goroutine.spawn_site)}"
    with visiting(goroutine) as innermost:
        named = (frame for frame in frames_from(innermost) if frame.name())
        frame = next((frame for frame in named if not is_library(frame)), innermost)
        line = frame.find_sal()
        return f"{frame.name()}" + (f" at {line.symtab.filename}:{line.line}" if line.symtab else "")


def is_library(frame: gdb.Frame) -> bool:
    source = frame.find_sal().symtab
    in_tern = source is not None and re.search(r"/(tern/(base|sched)|(base|sched)/src)/", source.fullname())
    return bool(in_tern or LIBRARY_FRAME.match(frame.name() or ""))


class InfoGoroutines(gdb.Command):
    """List the goroutines: number, state, name and position.
    Usage: info goroutines"""

    def __init__(self) -> None:
        super().__init__("info goroutines", gdb.COMMAND_STACK)

    def invoke(self, _argument: str, _from_tty: bool) -> None:
        for goroutine in Runtime().goroutines():
            print(f"{goroutine.id:8} {goroutine.status:20} {goroutine.name:16} {position(goroutine)}")


class OnGoroutine(gdb.Command):
    """Run a command on a goroutine's stack.
    Usage: goroutine NUMBER|all COMMAND
    Examples: `goroutine 7 bt`, `goroutine 7 frame apply level 3 info locals`"""

    def __init__(self) -> None:
        super().__init__("goroutine", gdb.COMMAND_STACK)

    def invoke(self, argument: str, _from_tty: bool) -> None:
        which, _, command = argument.strip().partition(" ")
        if not command:
            raise gdb.GdbError("usage: goroutine NUMBER|all COMMAND, such as `goroutine 7 bt`")
        chosen = [goroutine for goroutine in Runtime().goroutines() if which in ("all", str(goroutine.id))]
        if not chosen and which != "all":
            raise gdb.GdbError(f"there is no goroutine {which}; see `info goroutines`")
        for goroutine in chosen:
            print(f"\n{goroutine.heading()}")
            if not goroutine.context:
                print("not started")
            else:
                with visiting(goroutine) as innermost:
                    output = gdb.execute(command, to_string=True) or ""
                    # The frames before the goroutine's are those of the thread that it was grafted on.
                    for level in range(innermost.level()):
                        output = re.sub(rf"^#{level} .*\n( .*\n)*", "", output, flags=re.MULTILINE)
                print(output, end="")
            print(f"created at {place(goroutine.spawn_site)}")


gdb.unwinder.register_unwinder(None, GRAFT, replace=True)
InfoGoroutines()
OnGoroutine()
# The runtime's signal. gdb passes it on by itself, unless it lacks libthread_db.
gdb.execute("handle SIG33 nostop noprint pass", to_string=True)
