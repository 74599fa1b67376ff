"""Checks that each module includes only its own files and the public headers of the modules before it.

It also keeps the runtime out of the command, terminals and HTTP out of analysis/, each adapter out of
every other module, what is specific to a CPU inside base/, and folders small.

usage: check_layers.py ROOT
"""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

RUNTIME = ["base", "heap", "gc", "sched"]
ADAPTERS = ["adapters/tls", "adapters/curl", "adapters/grpc"]
MODULES = [*RUNTIME, *ADAPTERS, "support", "proto", "agent", "analysis", "cli/client", "dashboards", "cli"]
# The rest are linked into the command, which has no runtime and no agent.
SERVICE_ONLY = [*RUNTIME, *ADAPTERS, "agent"]
# What the command may include of those: types, constants, inline code, and the functions of the target tern_pure.
PURE_HEADERS = {
    "tern/base/internal/arch.h",
    "tern/base/internal/bits.h",
    "tern/base/nanos.h",
    "tern/base/settings.h",
    "tern/base/settings_syntax.h",
    "tern/base/symbol_names.h",
    "tern/base/fields.h",
    "tern/gc/internal/pacer.h",
    "tern/gc/internal/pacer/cpu_limiter.h",
    "tern/gc/internal/pacer/facts.h",
    "tern/gc/internal/pacer/goals.h",
    "tern/gc/internal/pacer/malloc_growth.h",
    "tern/gc/stats.h",
    "tern/heap/internal/size_class.h",
}
# Headers for terminals, command lines and HTTP or gRPC, which analysis/ must do without.
FRONT_ENDS = re.compile(
    r"(CLI|curl|event2|grpc|grpcpp|ncursesw?|readline)/.*|(sys/)?(n?curses|term|termcap|termios|ioctl|pty)\.h|iostream"
    r"|(event|evhttp|http_parser|httplib)\.h|.*\.grpc\.pb\.h|tern/(proto/status|support/notify|support/socket)\.h"
)
# Assembly, intrinsics, registers and tests for an architecture, which only base/ may have.
CPU_SPECIFIC = re.compile(
    r"\b(?:asm|__asm(?:__)?|_mm\d*_\w+|__m\d+[id]?|__builtin_(?:ia32|cpu)_\w+|__rdtscp?|\w*intrin\.h|cpuid\.h|arm_neon\.h"
    r"|__(?:x86_64|amd64|aarch64|SSE\w*|AVX\w*)__|REG_R(?:[A-D]X|[SD]I|[SBI]P|\d+))\b"
)
COMMENT_OR_STRING = re.compile(r'//.*|/\*[\s\S]*?\*/|"(?:\\.|[^"\\\n])*"')
MAX_SOURCES_IN_A_FOLDER = 16
# No module may include from these.
CLIENTS = ["examples", "tests", "bench"]
# Whatever else lies in a module could be compiled or included.
NOT_CODE = {".cmake", ".css", ".html", ".json", ".md", ".mjs", ".proto", ".py", ".svg", ".ts", ".txt", ".yml"}

BLANK = r"(?:[ \t\f\v]|/\*(?:[^*]|\*(?!/))*\*/)*"
DIRECTIVE = re.compile(
    rf"^{BLANK}(?:#|%:){BLANK}(?:include_next|include|import)\b{BLANK}(\"[^\"\n]*\"|<[^>\n]*>|\S*)", re.MULTILINE
)


def files_in(root: Path, directory: str) -> list[Path]:
    paths = (path.relative_to(root) for path in (root / directory).rglob("*") if path.is_symlink() or path.is_file())
    ours = (path for path in paths if "node_modules" not in path.parts and "__pycache__" not in path.parts)
    return sorted(path for path in ours if owner_of(path) == directory)


def owner_of(path: Path) -> str:
    """The innermost module that holds the file, or else its top directory."""
    return max((module for module in MODULES if path.is_relative_to(module)), key=len, default=path.parts[0])


def public_name(path: Path) -> str | None:
    include = Path(owner_of(path), "include")
    return str(path.relative_to(include)) if path.is_relative_to(include) else None


def names_of(path: Path) -> list[str]:
    """How the file could be named in an #include, given a suitable search path."""
    if path.suffix == ".proto":
        return ["/".join(path.with_suffix(suffix).parts[1:]) for suffix in (".pb.h", ".grpc.pb.h")]
    shortest = Path(public_name(path) or path.name)
    return ["/".join(path.parts[start:]) for start in range(len(path.parts) - len(shortest.parts) + 1)]


def may_include(module: str, header: Path) -> bool:
    owner = owner_of(header)
    if owner == module:
        return header.suffix not in NOT_CODE or header.suffix == ".proto"
    if owner in ADAPTERS:  # Each is optional.
        return False
    if owner in SERVICE_ONLY and module not in SERVICE_ONLY:
        return public_name(header) in PURE_HEADERS
    return owner in MODULES[: MODULES.index(module)] and (public_name(header) is not None or header.suffix == ".proto")


def fault_in(module: str, operand: str, files_named: dict[str, list[Path]]) -> str | None:
    if not operand.startswith(('"', "<")):
        return f"cannot tell which file {operand} is"
    name = Path(operand[1:-1])
    if name.is_absolute() or ".." in name.parts:
        return f"{operand} must be named from an include directory"
    if module == "analysis" and FRONT_ENDS.fullmatch(str(name)):
        return f"analysis has no terminal and no HTTP, so it may not include {operand}"
    candidates = files_named.get(str(name), [])
    if not candidates:
        return f"{operand} is not in the tree" if operand.startswith('"') else None
    if any(may_include(module, header) for header in candidates):
        return None
    return f"{module} may not include {candidates[0]}"


def faults(root: Path) -> Iterator[str]:
    files = {directory: files_in(root, directory) for directory in MODULES + CLIENTS}
    files_named: dict[str, list[Path]] = defaultdict(list)
    for paths in files.values():
        for path in paths:
            for name in names_of(path):
                files_named[name].append(path)

    for module in MODULES:
        if not files[module]:
            yield f"{module}: there is no such module"
        for folder, count in Counter(path.parent for path in files[module] if path.suffix == ".cc").items():
            if count > MAX_SOURCES_IN_A_FOLDER:
                yield f"{folder}: {count} .cc files are more than {MAX_SOURCES_IN_A_FOLDER}; group them in folders"
        for path in files[module]:
            if (root / path).is_symlink():
                yield f"{path}: a link could lead into any module"
            elif path.suffix not in NOT_CODE:
                text = re.sub(r"\\[ \t]*\n", "", (root / path).read_text("utf-8-sig", errors="replace"))
                for operand in DIRECTIVE.findall(text):
                    if fault := fault_in(module, operand, files_named):
                        yield f"{path}: {fault}"
                if module != "base" and (found := CPU_SPECIFIC.search(COMMENT_OR_STRING.sub(" ", text))):
                    yield f"{path}: {found[0]} is specific to a CPU; give it a name in base/"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or None)
