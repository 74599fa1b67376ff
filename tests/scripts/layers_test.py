"""usage: layers_test.py TEST_CLASS [OBJECT...], with the runtime's object files.

For Command, the command and the library tern_pure come before those.
"""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
sys.path.insert(0, str(SCRIPTS))
from check_layers import MAX_SOURCES_IN_A_FOLDER, MODULES

TREE = [f"{module}/include/tern/{Path(module).name}/api.h" for module in MODULES] + [
    "gc/src/own.h",
    "gc/notes.txt",
    "gc/include/tern/gc/internal/pacer.h",
    "cli/src/verb.h",
    "cli/client/src/dialer.h",
    "support/include/tern/support/notify.h",
    "heap/src/private.h",
    "sched/src/core/scheduler.h",
    "sched/include/tern/sched/time.h",
    "proto/tern/v1/agent.proto",
    "tests/helpers/helper.h",
]


def check(text, path="gc/src/file.cc", link=False, beside=()):
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        for name in [*TREE, *beside]:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).touch()
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).symlink_to(text) if link else (root / path).write_text(text)
        return subprocess.run([sys.executable, SCRIPTS / "check_layers.py", root], capture_output=True, text=True)


class Includes(unittest.TestCase):
    def assert_refused(self, result, path):
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, f"^{path}: ")

    def test_own_and_earlier_headers_pass(self):
        for line in ['"own.h"', '"tern/gc/api.h"', '"tern/base/api.h"', "<tern/heap/api.h>", "<time.h>", "<vector>"]:
            with self.subTest(line):
                result = check(f'#include {line}\n// #include "tern/sched/api.h"\n')
                self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertEqual(check('#include "tern/v1/agent.grpc.pb.h"', "agent/file.cc").returncode, 0)
        self.assertEqual(check('#include "tern/v1/agent.grpc.pb.h"', "proto/src/file.cc").returncode, 0)

    def test_no_spelling_reaches_a_later_or_private_header(self):
        for text in [
            '#include "tern/sched/api.h"',
            "#include <tern/sched/api.h>",
            '  #  include"tern/sched/api.h"  // why',
            '/* a */ # /* b\n */ include /* c */ "tern/sched/api.h"',
            '#inc\\\nlude \\\n"tern/sched/api.h"',
            '\ufeff#include "tern/sched/api.h"\r\n',
            '%:include "tern/sched/api.h"',
            "#include_next <tern/sched/api.h>",
            "#import <tern/sched/api.h>",
            "#include <./tern//sched/api.h>",
            "#include <tern/gc/../sched/api.h>",
            '#include "../../sched/src/core/scheduler.h"',
            "#include </src/tern/sched/src/core/scheduler.h>",
            "#include <scheduler.h>",
            '#include "sched/api.h"',
            '#define UP "tern/sched/api.h"\n#include UP',
            '#include "tern/v1/agent.pb.h"',
            '#include "helpers/helper.h"',
            '#include "private.h"',
            '#include "notes.txt"',
        ]:
            with self.subTest(text):
                self.assert_refused(check(text), "gc/src/file.cc")

    def test_no_kind_of_file_is_overlooked(self):
        for path in ["gc/src/file.inc", "gc/src/file.S", "gc/src/file", "gc/include/tern/gc/file.hpp"]:
            with self.subTest(path):
                self.assert_refused(check('#include "tern/sched/api.h"', path), path)
        self.assert_refused(check("../../sched/src/core/scheduler.h", "gc/src/link.h", link=True), "gc/src/link.h")

    def assert_includes(self, module, allowed, refused):
        path = f"{module}/src/file.cc"
        result = check("".join(f"#include {operand}\n" for operand in allowed), path)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        for operand in refused:
            with self.subTest(module=module, operand=operand):
                self.assert_refused(check(f"#include {operand}", path), path)

    def test_the_client_lies_below_the_server_and_the_verbs_above_it(self):
        client, server = '"tern/client/api.h"', '"tern/dashboards/api.h"'
        self.assert_includes("analysis", ['"tern/proto/api.h"', '"tern/support/api.h"'], [client, server])
        self.assert_includes("cli/client", ['"dialer.h"', '"tern/analysis/api.h"'], [server, '"verb.h"'])
        self.assert_includes("dashboards", [client], ['"tern/cli/api.h"', '"verb.h"', '"dialer.h"'])
        self.assert_includes("cli", [client, server, '"verb.h"'], ['"dialer.h"'])

    def test_the_command_takes_only_pure_headers_of_the_runtime_and_none_of_the_agent(self):
        impure = [f'"tern/{module}/api.h"' for module in ["base", "heap", "gc", "sched", "agent"]]
        for module in ["support", "proto", "analysis", "cli/client", "dashboards", "cli"]:
            self.assert_includes(module, ['"tern/gc/internal/pacer.h"'], impure)
        self.assert_includes("agent", impure, ['"tern/analysis/api.h"'])

    def test_an_adapter_takes_the_runtime_and_nothing_takes_an_adapter(self):
        tls = '"tern/tls/api.h"'
        self.assert_includes("adapters/tls", [tls, '"tern/sched/api.h"'], ['"tern/support/api.h"', '"scheduler.h"'])
        for module in ["sched", "adapters/curl", "agent", "cli"]:
            self.assert_includes(module, [], [tls])

    def test_analysis_has_no_terminal_and_no_http(self):
        headers = ["<curses.h>", "<ncursesw/term.h>", "<termios.h>", "<iostream>", "<CLI/App.hpp>", "<event2/http.h>"]
        headers += ["<grpcpp/channel.h>", '"tern/v1/agent.grpc.pb.h"', '"tern/support/notify.h"']
        self.assert_includes("analysis", ["<elfutils/libdw.h>", '"tern/v1/agent.pb.h"'], headers)
        self.assert_includes("cli", headers, [])

    def test_only_base_knows_the_cpu(self):
        for text in ['asm volatile("");', "#include <immintrin.h>", "_mm_pause();", "#ifdef __x86_64__", "r[REG_RIP]"]:
            with self.subTest(text):
                self.assert_refused(check(text), "gc/src/file.cc")
        self.assertEqual(check('asm volatile("");', "base/src/file.cc").returncode, 0)
        self.assertEqual(check('print("asm");  // No asm here.').returncode, 0)

    def test_a_folder_holds_few_sources(self):
        for folder in ["gc/src", "cli/src/verbs", "cli/client/src"]:
            with self.subTest(folder):
                full = [f"{folder}/{number}.cc" for number in range(MAX_SOURCES_IN_A_FOLDER)]
                self.assertEqual(check("", f"{folder}/more.h", beside=full).returncode, 0)
                self.assertEqual(check("", f"{folder}/below/more.cc", beside=full).returncode, 0)
                self.assert_refused(check("", f"{folder}/more.cc", beside=full), folder)


# tern::gc::host(), the interface that gc declares for sched to define.
HOST = "_ZN4tern2gc4hostEv"


def upward_uses(order):
    """What a module uses and a later one defines. A forward declaration gets there without an #include."""
    defined, used = {}, set()
    listing = subprocess.check_output(["nm", "--portability", "--extern-only", "--print-file-name", *sys.argv[2:]], text=True)
    for module, symbol, kind in re.findall(r"tern_runtime\.dir/(?:\./)?(\w+)/\S+: (\S+) (\w)", listing):
        if kind in "Uw":
            used.add((module, symbol))
        elif kind in "BDRT":
            defined[symbol] = module
    return [(user, name) for user, name in used if order.index(defined.get(name, user)) > order.index(user)]


class Symbols(unittest.TestCase):
    def test_only_a_declared_interface_leads_up(self):
        self.assertEqual(upward_uses(MODULES), [("gc", HOST)])

    def test_the_opposite_order_fails(self):
        self.assertIn(("sched", "tern_fast_paths"), upward_uses(MODULES[::-1]))


def symbols(kinds, *files):
    listing = subprocess.check_output(["nm", "--portability", *files], text=True)
    return set(re.findall(rf"^([^\s@]+)\S* [{kinds}] ", listing, re.MULTILINE))


class Command(unittest.TestCase):
    def test_it_has_the_pacer_and_no_other_part_of_the_runtime(self):
        command, pure, *runtime = sys.argv[2:]
        own = symbols("BDRT", *runtime)
        taken = own & symbols("BDRTbdrt", command)
        self.assertRegex(" ".join(taken), "Pacer")
        self.assertEqual(taken - symbols("BDRT", pure), set())
        # A shared runtime would leave them undefined.
        self.assertEqual({name for name in symbols("U", command) if re.match("_ZNK?4tern", name)}, set())


unittest.main(argv=sys.argv[:2])
