"""usage: declaration_test.py COMPILER [OPTION...]

What becomes of a program that declares Tern's types ahead, by hand or with tern/fwd.h.
"""

import os
import re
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

    def test_the_forward_header_gives_no_managed_container_a_layout(self):
        of_one = "vector deque list forward_list set multiset unordered_set unordered_multiset".split()
        containers = [f"std::{name}<tern::Ptr<Node>>" for name in of_one]
        for prefix in "", "multi", "unordered_", "unordered_multi":
            containers.append(f"std::{prefix}map<int, std::pair<int, tern::Ptr<Node>>>")
        members = "".join(f"{container} member{index};\n" for index, container in enumerate(containers))
        node = f"struct Node {{\n{members}}};"
        errors = re.findall("error: .*(incomplete type|undefined template)", check(FORWARD + node).stderr)
        self.assertEqual(len(errors), len(containers))
        self.assertEqual(check(FORWARD + WHOLE + node).stderr, "")

    def test_a_type_that_holds_a_ptr_cannot_be_declared_by_hand_either(self):
        declaration = "#include <vector>\nnamespace tern { class Context; }\nvoid use(std::vector<tern::Context>*);\n"
        definition = FORWARD + "void use(std::vector<tern::Context>*) {}"
        errors = link(definition, declaration + "int main() { use(nullptr); }").stderr
        self.assertIn("undefined reference to `use", errors)

    def test_a_types_own_header_makes_its_containers_managed(self):
        for header, name in ("chan", "Chan<int>"), ("context", "Context"), ("timer", "Timer"):
            source = f"#include <tern/sched/{header}.h>\nstatic_assert(tern::gc::NamesPtr<tern::{name}>::value);"
            self.assertEqual(check(source).stderr, "")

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
