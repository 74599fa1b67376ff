"""Builds and runs the manual's C++, Go and CMake.

A C++ block with a main is built as it stands, and must print what a text block right after it shows, or else nothing. One
without a main is compiled after <tern/tern.h>. A console block that opens with `$ build/service &` is replayed on the
program before it: there `...` stands for any text, and a number for any other, unless it is a line's.
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from manual import PREFIX, ROOT, TERN, blocks, find_tool, session

START_SERVICE = "$ build/service &\n"
PROJECT = "cmake_minimum_required(VERSION 3.25)\nproject(sample CXX)\n"
TARGET_OF = {f"tern/{name}.h": f"tern::{name}" for name in ["agent", "tls", "curl", "grpc"]}
TARGET_OF |= {"tern/profile.h": "tern::agent", "libpq-fe.h": "PostgreSQL::PostgreSQL"}
NUMBER = r"(?<![:\d])\d[\d.]*(?: (?:[KMG]i)?B\b| [mµ]?s\b)?"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=500, **options)
    if done.returncode != 0:
        raise AssertionError(f"{shlex.join(map(str, command))}: status {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout


def configure(directory, lists, *options):
    (directory / "CMakeLists.txt").write_text(lists)
    run("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={PREFIX}", *options, cwd=directory)


def name_of(block):
    return f"{block.page.stem}_{block.line}"


def source_of(block):
    text = f'#line {block.line + 1} "{block.page}"\n{block.text}'
    return text if "int main(" in text else f"#include <tern/tern.h>\n{text}int main() {{}}\n"


def generate_schema(block, directory):
    """The sources that protoc makes of the page's proto block, if the sample includes their header."""
    included = re.search(r'#include "(\w+)\.grpc\.pb\.h"', block.text)
    if not included:
        return []
    schema = f"{included[1]}.proto"
    (directory / schema).write_text(next(each.text for each in blocks("proto") if each.page == block.page))
    plugin = f"--plugin=protoc-gen-grpc={shutil.which('grpc_cpp_plugin')}"
    run("protoc", "--cpp_out=.", "--grpc_out=.", plugin, schema, cwd=directory)
    return [f"{included[1]}.pb.cc", f"{included[1]}.grpc.pb.cc"]


def pattern_of(shown):
    parts = re.split(rf"(\.\.\.\n?|{NUMBER})", shown)
    return "".join(
        re.escape(part) if i % 2 == 0 else "(?s:.*)" if part.startswith("...") else NUMBER for i, part in enumerate(parts)
    )


class Programs(unittest.TestCase):
    def setUp(self):
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        # The agent's socket and recording stay in the test's directory.
        self.environment = {"TERN_AGENT": f"unix:{self.directory}/agent.sock"}
        self.walks = {
            str([code for code in blocks("cpp") if code.page == walk.page and code.line < walk.line][-1]): walk
            for walk in blocks("console")
            if walk.text.startswith(START_SERVICE)
        }

    def test_cpp_prints_what_is_shown(self):
        samples = [block for block in blocks("cpp") if str(block) not in self.walks]
        self.assertTrue(samples)
        lists = PROJECT + "find_package(tern REQUIRED COMPONENTS agent tls curl grpc)\nfind_package(PostgreSQL REQUIRED)\n"
        lists += "add_compile_options(-Wall -Werror)\n"
        for block in samples:
            name = name_of(block)
            libraries = " ".join(target for header, target in TARGET_OF.items() if f"<{header}>" in block.text)
            (self.directory / f"{name}.cc").write_text(source_of(block))
            sources = " ".join([f"{name}.cc", *generate_schema(block, self.directory)])
            lists += f"add_executable({name} {sources})\ntarget_link_libraries({name} tern::runtime {libraries})\n"
        configure(self.directory, lists)
        run("ninja", "-Cbuild", "-k0", f"-j{os.cpu_count()}", cwd=self.directory)
        for block in samples:
            with self.subTest(str(block)):
                self.assertEqual(run(f"build/{name_of(block)}", cwd=self.directory, env=self.environment), block.output)

    @unittest.skipUnless(find_tool("go"), "Go is not installed")
    def test_go_prints_what_is_shown(self):
        for block in blocks("go"):
            (self.directory / "main.go").write_text(block.text)
            self.assertEqual(run(find_tool("go"), "run", "main.go", cwd=self.directory), block.output)

    def test_cmake_builds_the_program_before_it(self):
        program, replayed = None, set()
        for block in blocks("cpp", "cmake"):
            if block.language == "cpp":
                program = block
                continue
            with self.subTest(str(block)):
                own = program is not None and program.page == block.page
                directory = self.build_service(block, program.text if own else "#include <tern/tern.h>\nint main() {}\n")
                if own and str(program) in self.walks:
                    replayed.add(str(program))
                    self.replay(self.walks[str(program)], directory)
                elif "FetchContent" not in block.text:
                    run("build/service", cwd=directory, env=self.environment)
        self.assertEqual(replayed, set(self.walks))

    def build_service(self, block, source):
        """Completes the block to a project whose program is `service`, from main.cc."""
        directory = self.directory / name_of(block)
        directory.mkdir()
        (directory / "main.cc").write_text(source)
        lists = "" if "project(" in block.text else PROJECT
        if not re.search(r"find_package\(tern|FetchContent", block.text):
            lists += f"find_package(tern REQUIRED {'COMPONENTS agent' if 'tern::agent' in block.text else ''})\n"
        if "add_executable(service" not in block.text:
            lists += "add_executable(service main.cc)\n"
        configure(directory, lists + block.text, "-DCMAKE_BUILD_TYPE=Debug", f"-DFETCHCONTENT_SOURCE_DIR_TERN={ROOT}")
        # Building that would compile Tern once more, as tests/install does.
        if "FetchContent" not in block.text:
            run("ninja", "-Cbuild", "service", cwd=directory)
        return directory

    def replay(self, walk, directory):
        service = self.enterContext(subprocess.Popen("build/service", cwd=directory, env=self.environment))
        self.addCleanup(service.kill)
        target = self.environment["TERN_AGENT"]
        while subprocess.run([TERN, "stats", target], capture_output=True).returncode != 0:
            self.assertIsNone(service.poll())
            time.sleep(0.05)
        for command, shown in session(walk)[1:]:
            arguments = shlex.split(command.replace("$!", target))[1:]
            done = subprocess.run([TERN, *arguments], capture_output=True, text=True, timeout=120)
            self.assertRegex(done.stdout, rf"\A{pattern_of(shown)}\Z", f"\n$ {command}\n{done.stdout}{done.stderr}")
        service.terminate()
        self.assertEqual(service.wait(60), 0)


unittest.main()
