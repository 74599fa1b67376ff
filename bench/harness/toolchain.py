"""Installs peers and builds programs, each when it is first needed."""

import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent
PEERS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tern/peers"


class BenchError(Exception):
    """A failure that ends one case."""


class Toolchain:
    def __init__(self, build: Path, jobs: int, rebuild: bool) -> None:
        self._build = build.resolve()
        self._jobs = jobs
        self._rebuild = rebuild
        self._built: dict[tuple[str, ...], bool] = {}

    def conda(self, package: str, version: str) -> Path:
        """The prefix that holds the package from conda-forge."""
        self._make(str(SOURCES.parent / "dev"), "tools", f"{package}={version}")
        return PEERS

    def cmake(self, path: str) -> str:
        """A file of the CMake build, such as bin/cache."""
        self._make("cmake", "--build", str(self._build), "-j", str(self._jobs), "--target", path)
        return str(self._build / path)

    def go(self, package: str, debian_libraries: bool = False) -> str:
        """The program in a directory below bench/go."""
        go = self.conda("go-nocgo", "1.26") / "bin/go"
        program = str(self._build / "peers" / f"go-{package.replace('/', '-')}")
        env = {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local", "GOROOT": "", "GOFLAGS": "-buildvcs=false"}
        if debian_libraries:
            env |= {"GO111MODULE": "off", "GOPATH": "/usr/share/gocode"}
        self._make(str(go), "build", "-C", str(SOURCES / "go" / package), f"-p={self._jobs}", "-o", program, env=env)
        return program

    def java(self, main_class: str) -> list[str]:
        """The command that runs a class of bench/java."""
        jdk = self.conda("openjdk", "25") / "lib/jvm/bin"
        classes = str(self._build / "peers/java")
        self._make(str(jdk / "javac"), "-d", classes, *map(str, sorted(SOURCES.glob("java/*.java"))))
        return [str(jdk / "java"), "-cp", classes, main_class]

    def _make(self, *command: str, env: Mapping[str, str] | None = None) -> None:
        if not self._rebuild:
            return
        if command not in self._built:
            status = subprocess.call(command, env={**os.environ, **(env or {})}, stdout=sys.stderr)
            self._built[command] = status == 0
        if not self._built[command]:
            raise BenchError(f"this failed: {' '.join(command)}")
