"""usage: declaration_test.py COMPILER [OPTION...]

What becomes of a program that declares Tern's types ahead, by hand or with tern/fwd.h.
"""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

COMPILER = [*sys.argv[1:], "-std=c++20"]
BY_HAND = "#include <vector>\nnamespace tern { template <typename T> class Ptr; }\n"
FORWARD = "#include <tern/fwd.h>\n"
WHOLE = "#include <tern/gc/ptr.h>\n"


def run(*arguments, source=None):
    command = [*COMPILER, *arguments]
    return subprocess.run(command, input=source, capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"})


def check(source):
    return run("-fsyntax-only", "-Wall", "-Wextra", "-xc++", "-", source=source)


def link(*sources):
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{index}.cc") for index in range(len(sources))]
        for path, source in zip(paths, sources):
            path.write_text(source)
        return run(*paths, "-o", Path(directory, "program"))


class Declaration(unittest.TestCase):
    def test_one_by_hand_is_refused_in_either_order(self):
        for header in FORWARD, WHOLE:
            for source in BY_HAND + header, header + BY_HAND:
                with self.subTest(source):
                    done = check(source)
                    self.assertNotEqual(done.returncode, 0)
                    first_error = done.stderr.split("error: ")[1]
                    self.assertIn("Do not declare Ptr yourself: #include <tern/fwd.h>", first_error)

    def test_a_file_with_only_one_by_hand_does_not_link_with_the_others(self):
        declarations = """using Items = std::vector<tern::Ptr<int>>;
            extern Items* variable; Items* result(); bool parameter(const Items*);"""
        definitions = """Items* variable; Items* result() { return variable; }
            bool parameter(const Items* items) { return items; }"""
        uses = "int main() { return parameter(variable) && result(); }"
        self.assertEqual(link(WHOLE + declarations + definitions, FORWARD + declarations + uses).stderr, "")
        errors = link(WHOLE + declarations + definitions, BY_HAND + declarations + uses).stderr
        for name in "variable", "result", "parameter":
            self.assertRegex(errors, f"undefined reference to `{name}")

    def test_the_forward_header_gives_a_vector_of_ptrs_no_layout(self):
        member = "struct Node { std::vector<tern::Ptr<Node>> children; };"
        self.assertRegex(check(FORWARD + member).stderr, "error: .*(incomplete type|undefined template)")
        self.assertEqual(check(FORWARD + WHOLE + member).stderr, "")

    def test_the_forward_header_names_types_before_their_definitions(self):
        signatures = """
            tern::Result<tern::net::Conn> open(const tern::Context&, tern::String, tern::Duration);
            void index(tern::Map<tern::String, tern::Weak<int>>&, tern::Chan<tern::Unit>, tern::Function<void()>);
        """
        definitions = "#include <tern/agent.h>\n#include <tern/profile.h>\n#include <tern/tern.h>\n"
        self.assertEqual(check(FORWARD + signatures + definitions).stderr, "")

    def test_the_constraint_leaves_generic_code_alone(self):
        generic = """
            template <template <typename> class Pointer> struct Link { Pointer<Link> next; };
            template <template <typename...> class Pointer> struct Pair { Pointer<int> first, second; };
            static_assert(sizeof(Link<tern::Ptr>) + sizeof(Pair<tern::Ptr>) == 3 * sizeof(void*));
        """
        self.assertEqual(check(WHOLE + generic).stderr, "")


unittest.main(argv=sys.argv[:1])
