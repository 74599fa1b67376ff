"""The manual, parsed. The tests read it afresh on each run, so a new page or block is checked without being listed."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = {
    path: MarkdownIt("commonmark").enable("table").parse(path.read_text())
    for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
}
PREFIX = Path(os.environ["DOCS_PREFIX"])
TERN = str(PREFIX / "bin/tern")


@dataclass
class Block:
    page: Path
    line: int
    language: str
    text: str
    output: str = ""  # The text block that follows it, with only other blocks between them.

    def __str__(self):
        return f"{self.page.relative_to(ROOT)}:{self.line}"


def blocks(*languages):
    """The fenced blocks in these languages, or in any."""
    found = []
    for page, tokens in PAGES.items():
        adjacent = []
        for token in tokens:
            if token.type != "fence":
                adjacent = []
                continue
            block = Block(page, token.map[0] + 1, token.info.strip(), token.content)
            if block.language == "text":
                for earlier in adjacent:
                    earlier.output = block.text
            adjacent = [] if block.language == "text" else [*adjacent, block]
            found.append(block)
    return [block for block in found if not languages or block.language in languages]


def inlines(page, kind):
    return [child for token in PAGES[page] for child in token.children or [] if child.type == kind]


def session(block):
    """Each command after a `$ ` prompt, with the output that is shown for it."""
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE)


def find_tool(name):
    """A program that `./dev test` installs where it can, or None."""
    cache = os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")
    return shutil.which(name, path=f"{cache}/tern/peers/bin:{os.environ['PATH']}")
