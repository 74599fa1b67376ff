"""usage: gdb_test.py PROGRAM COMPILER

libstdc++'s printers show the managed containers of interface.cc.
"""

import subprocess
import sys
import unittest
from pathlib import Path

PROGRAM = sys.argv[1]
# gdb loads the system's by itself, but not those of a compiler in a prefix of its own.
PRINTERS = Path(sys.argv[2]).parents[1].glob("share/gcc-*/python")
LOAD = "python sys.path.insert(0, '{}'); import libstdcxx.v6; libstdcxx.v6.register_libstdcxx_printers(None)"
NAMES = "vector deque list forward_list set multimap unordered_map with_cached_hashes unordered_multiset queue".split()


class Printers(unittest.TestCase):
    def test_each_container_shows_its_elements(self):
        commands = ["break stop_for_the_debugger", "run", "up", *(f"print {name}" for name in ["ptrs", *NAMES])]
        gdb = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-iex", "set print elements 0"]
        gdb += [f"-iex={LOAD.format(directory)}" for directory in PRINTERS]
        done = subprocess.run([*gdb, *(f"-ex={line}" for line in commands), PROGRAM], capture_output=True, text=True)
        self.assertNotIn("Python Exception", done.stderr)
        shown = [line for line in done.stdout.splitlines() if line.startswith("$")]
        self.assertEqual(len(shown), len(NAMES) + 1, done.stdout + done.stderr)
        self.assertRegex(shown[0], r"vector of length 2, .*\{\{address_ = 0x0\}, \{address_ = 0x0\}\}")
        for name, line in zip(NAMES, shown[1:]):
            with self.subTest(name):
                self.assertRegex(line, r"^\$\d+ = std::.*(\b11\b.*\b12\b|\b12\b.*\b11\b)")
                self.assertNotIn("container_bytes", line)


unittest.main(argv=sys.argv[:1])
