"""usage: compile_test.py COMPILER [OPTION...]

Compiles every mistake in one run, and checks the first thing that the compiler says about each.
"""

import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

MISTAKES = Path(__file__).with_name("mistakes.cc.in")
TEMPORARIES = Path(__file__).with_name("temporaries.cc.in")
COMPILER = sys.argv[1:]
IS_CLANG = "clang" in subprocess.check_output([COMPILER[0], "--version"], text=True)
DIAGNOSTIC = re.compile(r":\d+:\d+: ((?:error|warning): .*)")


def compile_lines(*options, source=None, stage=("-fsyntax-only",)):
    quiet = ["-ferror-limit=0", "-fno-caret-diagnostics"] if IS_CLANG else ["-fno-diagnostics-show-caret"]
    command = [*COMPILER, *quiet, *stage, "-xc++", *options]
    done = subprocess.run(command, input=source, capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"})
    return done.stderr.splitlines()


def first_diagnostics(output, line_numbers):
    """Maps each line to the first diagnostic that it caused, there or inside a template."""
    # GCC names the user's line before the diagnostic, and Clang in the notes after it.
    lines = reversed(output) if IS_CLANG else [line for line in output if ": note: " not in line]
    found, cause = [], None
    for line in lines:
        place = re.search(rf"{MISTAKES.name}:(\d+):", line)
        if place and int(place[1]) in line_numbers:
            cause = int(place[1])
        if diagnostic := DIAGNOSTIC.search(line):
            found.append((cause, diagnostic[1]))
            cause = None
    return dict(found if IS_CLANG else reversed(found))


class Misuse(unittest.TestCase):
    def test_the_first_diagnostic_says_what_to_do(self):
        source = MISTAKES.read_text().splitlines()
        marks = {number + 1: re.match(r"\s*// (error|warning): (.*)", line) for number, line in enumerate(source, 1)}
        expected = {number: mark.groups() for number, mark in marks.items() if mark}
        self.assertTrue(expected)
        found = first_diagnostics(compile_lines("-std=c++20", MISTAKES), expected)
        for number, (severity, text) in expected.items():
            with self.subTest(source[number - 1].strip()):
                self.assertRegex(found.get(number, "nothing"), f"^{severity}: .*{re.escape(text)}")

    def test_an_older_standard_gets_one_error(self):
        errors = list(filter(DIAGNOSTIC.search, compile_lines("-std=c++17", "-", source="#include <tern/tern.h>\n")))
        self.assertEqual(len(errors), 1, errors)
        self.assertIn("compile with -std=c++20", errors[0])

    def test_another_standard_library_gets_one_error(self):
        # Only Clang offers libc++, so only there must the errors that would follow be cut off.
        rest = "int broken = std::_Only_in_libstdcxx;\n" if IS_CLANG else ""
        stage = ("-fsyntax-only",) if IS_CLANG else ("-E", "-o", os.devnull)
        for header in ["tern.h", "fwd.h", "agent.h", "profile.h"]:
            with self.subTest(header):
                source = f"#include <tern/{header}>\n{rest}"
                output = compile_lines("-std=c++20", "-D_LIBCPP_VERSION=190000", "-", source=source, stage=stage)
                errors = [line for line in output if "error: " in line]
                self.assertEqual(len(errors), 1, errors)
                self.assertIn("compile without -stdlib=libc++", errors[0])

    def test_a_raw_pointer_that_outlives_a_temporary_ptr_warns_and_nothing_else_does(self):
        mark = re.compile(rf"// warns( with {'clang' if IS_CLANG else 'gcc'})?$")
        expected = {number for number, line in enumerate(TEMPORARIES.read_text().splitlines(), 1) if mark.search(line)}
        self.assertTrue(expected)
        # GCC's warnings come from its optimiser.
        for level in ["-O0"] if IS_CLANG else ["-O2", "-O3", "-Os"]:
            with self.subTest(level):
                output = compile_lines("-std=c++20", "-Wall", "-Wextra", level, TEMPORARIES, stage=("-S", "-o-"))
                places = {":".join(line.split(":")[:2]) for line in output if DIAGNOSTIC.search(line)}
                self.assertEqual(places, {f"{TEMPORARIES}:{number}" for number in expected}, "\n".join(output))

    @unittest.skipIf(IS_CLANG, "Clang has no way to refuse it")
    def test_a_packed_struct_cannot_hold_a_ptr(self):
        holders = ["Ptr<int>", "AtomicPtr<int>", "Weak<int>", "Vector<int>", "std::vector<Ptr<int>>", "Map<int, int>"]
        holders += ["Slice<int>", "String", "Function<void()>", "Pool<int>", "Chan<int>", "Context", "Timer"]
        holders += ["std::map<int, Ptr<int>>", "std::list<Ptr<int>>", "SendChan<int>", "RecvChan<int>", "ErrGroup"]
        source = "#include <tern/tern.h>\nusing namespace tern;\n#pragma pack(4)\n"
        source += "".join(f"struct Packed{i} {{ int key; {holder} held; }};\n" for i, holder in enumerate(holders))
        output = "\n".join(compile_lines("-std=c++20", "-", source=source))
        for i, holder in enumerate(holders):
            with self.subTest(holder):
                self.assertIn(f"error: 'Packed{i}::held' offset 4 in 'Packed{i}' isn't aligned to 8", output)

    def test_terns_own_types_cannot_be_packed(self):
        output = compile_lines("-std=c++20", "-", source="#pragma pack(4)\n#include <tern/gc/ptr.h>\n")
        self.assertIn("include Tern's headers outside #pragma pack", next(filter(DIAGNOSTIC.search, output), "nothing"))


unittest.main(argv=sys.argv[:1])
