"""The soak fails on each kind of fault, and says which it was. The argument is the build directory."""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = sys.argv.pop()
# The service, and what the output and the kept logs must then hold.
FAULTS = {
    "lost-object": ("workshop", "fatal error: parcel 100 was lost"),
    "wrong-value": ("cache", "FAILED.* cache: wrong value"),
    "hang": ("workshop", r"FAILED.* workshop: hang: .*SIGQUIT: quit.*Mutex"),
    "memory-leak": ("workshop", "FAILED.* workshop: not flat: rss went from"),
    "thread-leak": ("workshop", "FAILED.* workshop: not flat: .*threads went from"),
    "descriptor-leak": ("workshop", "FAILED.* workshop: not flat: .*descriptors went from"),
}


def soak_with(fault: str) -> tuple[int, str]:
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-B", str(Path(__file__).parent / "driver"), "--build", BUILD, "--minutes", "0",
                   "--plant", fault, "--only", FAULTS[fault][0]]
        result = subprocess.run(command, env=os.environ | {"TMPDIR": scratch}, capture_output=True, text=True)
        logs = "".join(log.read_text(errors="replace") for log in Path(scratch).glob("*/*.log"))
        return result.returncode, result.stdout + result.stderr + logs


class Planted(unittest.TestCase):
    def test_each_fault_fails_the_soak(self) -> None:
        with ThreadPoolExecutor(len(FAULTS)) as pool:
            for fault, (status, output) in zip(FAULTS, pool.map(soak_with, FAULTS)):
                with self.subTest(fault):
                    self.assertEqual(status, 1, output[:2000])
                    self.assertTrue(re.search(FAULTS[fault][1], output, re.S), output[:2000])


unittest.main()
