"""Runs a command under a Docker seccomp profile, as it applies to a container without capabilities on x86-64.

usage: confine.py PROFILE COMMAND...
"""

import ctypes
import errno
import json
import os
import signal
import sys
from typing import Any

import seccomp  # type: ignore[import]

ARCHITECTURE = "amd64"


def version(text: str) -> list[int]:
    return [int(part) for part in text.split("-")[0].split(".")[:2]]


def applies(rule: dict[str, Any]) -> bool:
    needs, excludes = rule.get("includes", {}), rule.get("excludes", {})
    return (
        not needs.get("caps")
        and ARCHITECTURE in needs.get("arches", [ARCHITECTURE])
        and ARCHITECTURE not in excludes.get("arches", [])
        and version(os.uname().release) >= version(needs.get("minKernel", "0.0"))
    )


def action(name: str, error: int = errno.EPERM) -> Any:
    return {"SCMP_ACT_ALLOW": seccomp.ALLOW, "SCMP_ACT_ERRNO": seccomp.ERRNO(error)}[name]


def condition(argument: dict[str, Any]) -> Any:
    operator = getattr(seccomp, argument["op"].removeprefix("SCMP_CMP_"))
    return seccomp.Arg(argument["index"], operator, argument["value"], argument.get("valueTwo", 0))


def load(profile: dict[str, Any]) -> None:
    rules = seccomp.SyscallFilter(action(profile["defaultAction"]))
    for rule in filter(applies, profile["syscalls"]):
        conditions = [condition(argument) for argument in rule.get("args") or []]
        for name in rule["names"]:
            rules.add_rule(action(rule["action"], rule.get("errnoRet", errno.EPERM)), name, *conditions)
    rules.load()


def check_confinement() -> None:
    """Tests that pass without the filter, or with privileges, would say nothing."""
    libc = ctypes.CDLL(None, use_errno=True)
    # With these arguments, an unfiltered process_vm_readv succeeds and clone3 fails with EINVAL.
    for name, expected in ("process_vm_readv", errno.EPERM), ("clone3", errno.ENOSYS):
        result = libc.syscall(seccomp.resolve_syscall(seccomp.Arch.NATIVE, name), *[ctypes.c_long(0)] * 6)
        if result != -1 or ctypes.get_errno() != expected:
            sys.exit(f"confine.py: {name} should fail with {errno.errorcode[expected]} under this profile")
    with open("/proc/self/status", encoding="utf-8") as status:
        if os.geteuid() == 0 or "CapEff:\t0000000000000000\n" not in status:
            sys.exit("confine.py: run this as an ordinary user, without capabilities")


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with open(sys.argv[1], encoding="utf-8") as file:
        load(json.load(file))
    check_confinement()
    # Python ignores these, and the command would inherit that.
    for ignored in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored, signal.SIG_DFL)
    os.execvp(sys.argv[2], sys.argv[2:])


if __name__ == "__main__":
    main()
