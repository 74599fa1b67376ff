"""Command lines in the manual. Those of `tern` go through the real command's parser."""

import functools
import os
import re
import shlex
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor

import yaml
from manual import PAGES, ROOT, TERN, blocks, inlines, session

WRONG_OPTIONS = 2
TAKES_SEVERAL_TARGETS = {"serve", "doctor", "diff"}


def script(block):
    return block.text if block.language == "sh" else "\n".join(command for command, _ in session(block))


def tern_commands():
    """The arguments of each call of `tern` in a block, and the block."""
    for block in blocks():
        lines = re.sub(r"\$\(pidof [^)]*\)|\$!", "1", script(block).replace("\\\n", " "))
        for call in re.findall(r"(?:^|[;&] |-- |bin/|=\S+ )tern ([^;&|#>\n]*)", lines, re.MULTILINE):
            yield shlex.split(call), block
    for block in blocks("yaml"):
        for container in yaml.safe_load(block.text).get("spec", {}).get("containers", []):
            if container.get("command", [""])[0] == "tern":
                yield container["command"][1:], block


@functools.cache
def options_of(verb):
    """Maps each of the verb's options to whether it takes a value. None if there is no such verb."""
    text = subprocess.run([TERN, verb, "--help"], capture_output=True, text=True).stdout
    if f"tern {verb}" not in text:
        return None
    rows = re.findall(r"^  (-\S+)( \S)?", text, re.MULTILINE)
    return {name: bool(value) for names, value in rows for name in names.split(",")}


def harmless(arguments, directory):
    """The same call, but with each target, address and absolute path replaced by one of this test's own."""
    if arguments[0] == "run":
        return [*arguments[: arguments.index("--") + 1], "true"]
    options = options_of(arguments[0]) or {}
    own = {"--listen": "127.0.0.1:0", "--discover": "no-process-has-this-name"}
    result = arguments[:1]
    expects_target = True
    for position, (before, word) in enumerate(zip(arguments, arguments[1:])):
        if before in own:
            word = own[before]
        elif word.startswith("/"):
            word = f"{directory}/{position}"
        elif expects_target and not word.startswith("-") and not options.get(before):
            word = f"{''.join(word.rpartition('=')[:2])}unix:{directory}/{position}.sock"
        result.append(word)
        if not word.startswith("-") and not options.get(before):
            expects_target = arguments[0] in TAKES_SEVERAL_TARGETS
    return result + (["--listen", own["--listen"]] if arguments[0] == "serve" and "--listen" not in arguments else [])


def attempt(arguments):
    """The exit status and the errors. A call that gets as far as printing, as `serve` does, is ended there."""
    with tempfile.TemporaryDirectory() as directory:
        command = [TERN, *harmless(arguments, directory)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=directory, env={"HOME": directory}, text=True, **pipes) as process:
            if process.stdout.readline():
                process.terminate()
            errors = process.communicate()[1]
            return process.returncode, errors


class Commands(unittest.TestCase):
    def test_tern_takes_every_command_line(self):
        calls = list(tern_commands())
        self.assertTrue(calls)
        # Mostly they wait for a target that is not there.
        with ThreadPoolExecutor(8 * os.cpu_count()) as pool:
            for (arguments, block), (status, errors) in zip(calls, pool.map(attempt, [call for call, _ in calls])):
                with self.subTest(f"{block}: {shlex.join(arguments)}"):
                    self.assertNotEqual(status, WRONG_OPTIONS, errors)

    def test_a_wrong_command_line_would_be_noticed(self):
        for arguments in ["why", "1"], ["stats", "1", "--fast"], ["leaks", "1"]:
            self.assertEqual(attempt(arguments)[0], WRONG_OPTIONS, arguments)

    def test_verbs_and_options_in_prose_exist(self):
        for page in PAGES:
            for span in inlines(page, "code_inline"):
                if call := re.match(r"tern (?!help)([a-z]+)(.*)", span.content.partition(" -- ")[0]):
                    with self.subTest(f"{page.name}: {span.content}"):
                        self.assertIsNotNone(options_of(call[1]))
                        self.assertLessEqual(set(re.findall(r"(?<=[ \[])--?[a-z-]+", call[2])), set(options_of(call[1])))

    def test_dev_has_every_verb(self):
        usage = subprocess.check_output([ROOT / "dev", "--help"], text=True)
        for page in PAGES:
            for verb in re.findall(r"\./dev ([a-z]+)", page.read_text()):
                self.assertRegex(usage, rf"(?m)^  {verb}\b", page.name)

    def test_the_shell_parses_every_script(self):
        for block in blocks("sh", "console"):
            done = subprocess.run(["bash", "-n"], input=script(block), capture_output=True, text=True)
            self.assertEqual(done.stderr, "", str(block))


unittest.main()
