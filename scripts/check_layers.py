"""Checks that each module includes only its own files and the public headers of the modules before it.

usage: check_layers.py ROOT
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

MODULES = ["base", "heap", "gc", "sched", "proto", "agent", "dashboards"]
# No module may include from these.
CLIENTS = ["examples", "tests", "bench"]
# Whatever else lies in a module could be compiled or included.
NOT_CODE = {".cmake", ".css", ".html", ".json", ".md", ".mjs", ".proto", ".py", ".svg", ".ts", ".txt", ".yml"}
# Headers outside the tree whose paths the build supplies.
HEADER_MACROS = {"TERN_LIBBACKTRACE_HEADER"}

BLANK = r"(?:[ \t\f\v]|/\*(?:[^*]|\*(?!/))*\*/)*"
DIRECTIVE = re.compile(
    rf"^{BLANK}(?:#|%:){BLANK}(?:include_next|include|import)\b{BLANK}(\"[^\"\n]*\"|<[^>\n]*>|\S*)", re.MULTILINE
)


def files_in(root: Path, directory: str) -> list[Path]:
    paths = (path.relative_to(root) for path in (root / directory).rglob("*") if path.is_symlink() or path.is_file())
    return sorted(path for path in paths if "node_modules" not in path.parts and "__pycache__" not in path.parts)


def is_public(path: Path) -> bool:
    return path.parts[1] == "include"


def names_of(path: Path) -> list[str]:
    """How the file could be named in an #include, given a suitable search path."""
    if path.suffix == ".proto":
        return ["/".join(path.with_suffix(suffix).parts[1:]) for suffix in (".pb.h", ".grpc.pb.h")]
    starts = range(3) if is_public(path) else range(len(path.parts))
    return ["/".join(path.parts[start:]) for start in starts]


def may_include(module: str, header: Path) -> bool:
    owner = header.parts[0]
    if owner == module:
        return header.suffix not in NOT_CODE
    return owner in MODULES[: MODULES.index(module)] and (is_public(header) or header.suffix == ".proto")


def fault_in(module: str, operand: str, files_named: dict[str, list[Path]]) -> str | None:
    if operand in HEADER_MACROS:
        return None
    if not operand.startswith(('"', "<")):
        return f"cannot tell which file {operand} is"
    name = Path(operand[1:-1])
    if name.is_absolute() or ".." in name.parts:
        return f"{operand} must be named from an include directory"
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
        for path in files[module]:
            if (root / path).is_symlink():
                yield f"{path}: a link could lead into any module"
            elif path.suffix not in NOT_CODE:
                text = re.sub(r"\\[ \t]*\n", "", (root / path).read_text("utf-8-sig", errors="replace"))
                for operand in DIRECTIVE.findall(text):
                    if fault := fault_in(module, operand, files_named):
                        yield f"{path}: {fault}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]))) or None)
