"""The manual's links hold, and its first code is taken from examples that print what is shown."""

import re
import subprocess
import textwrap
import unittest
from pathlib import Path

from support import BACKEND, BIN, ProgramTest, main

ROOT = Path(__file__).resolve().parents[2]
TUTORIAL, README = ROOT / "docs/tutorial.md", ROOT / "README.md"
PROGRAMS = {"cpp": "apps/examples/**/*.cu", "python": "python/examples/*.py"}


def blocks(page):
    """Gives the language and the text of each code block."""
    text = page.read_text(encoding="utf-8")
    found = re.findall(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    assert 2 * len(found) == text.count("```"), f"{page.name} has a block that is not understood"
    return found


def is_excerpt(block, program):
    """Says whether the program has all of the block's lines, in order and at any indentation.

    The block may leave lines out only where it has an empty line, or after an #include.
    """
    lines, start = program.splitlines(), 0
    for piece in re.split(r"\n\n+|\n(?=#include)", block.strip("\n")):
        wanted, length = textwrap.dedent(piece), len(piece.splitlines())
        for first in range(start, len(lines)):
            if textwrap.dedent("\n".join(lines[first : first + length])) == wanted:
                start = first + length
                break
        else:
            return False
    return True


def anchors(page):
    """Gives the names by which links find the page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", text).lower().replace(" ", "-") for text in headings}


class Pages(unittest.TestCase):
    def test_each_link_within_the_project_leads_somewhere(self):
        for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
            prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
            for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
                target = page.parent / path if path else page
                with self.subTest(page=page.name, path=path, anchor=anchor):
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))

    def test_each_block_of_code_is_an_excerpt_of_an_example(self):
        for page in TUTORIAL, README:
            # The other blocks are commands, and the tutorial's output, which is checked on a GPU.
            others = {"sh", "text"} if page == TUTORIAL else {"sh"}
            code = [block for block in blocks(page) if block[0] not in others]
            self.assertEqual({language for language, _ in code}, set(PROGRAMS))
            for language, block in code:
                paths = ROOT.glob(PROGRAMS[language])
                with self.subTest(page=page.name):
                    self.assertTrue(
                        any(is_excerpt(block, path.read_text(encoding="utf-8")) for path in paths),
                        f"no example has this code:\n{block}",
                    )

    def test_code_that_differs_is_no_excerpt(self):
        program = "if a:\n  b()\n  c()\n  d()\n"
        for block in "b()\nc()\n", "b()\n\nd()\n":
            self.assertTrue(is_excerpt(block, program), block)
        for block in "b(1)\n", "b()\nd()\n", "d()\n\nb()\n", "if a:\nb()\n":
            self.assertFalse(is_excerpt(block, program), block)


@unittest.skipUnless(BACKEND == "cuda", "the program needs a GPU")
class Program(ProgramTest):
    def test_it_verifies_its_results_and_prints_what_the_tutorial_shows(self):
        result = subprocess.run(
            BIN / "example_tutorial", capture_output=True, text=True, timeout=60, check=False
        )
        self.expect(result, 0, "check failed: steps < 110: start is 27")
        for logged in "27 takes 111 steps", "31 takes 106 steps":
            self.assertIn(logged, result.stderr)
        shown = "".join(block for language, block in blocks(TUTORIAL) if language == "text")
        for line in [*shown.splitlines(), "verified: yes"]:
            self.assertIn(line, result.stdout.splitlines())


if __name__ == "__main__":
    main()
