"""Holds the releases' folders to two rules: they never change, and they use every public name.

A new name goes into the folder of the coming release, such as 1.1/, which CMakeLists.txt then
lists. `guard_test.py --freeze 1.1` writes that folder's SHA256SUMS; never do so after its release.

The search is by name: it does not see a new overload, operator or choice of a flag, nor a new
member whose name a frozen file already has in another role.
"""

import ast
import hashlib
import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

from public_names import c_names, code_of, cpp_names, python_names, triton_names

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
RELEASES = sorted(HERE.glob("[0-9]*.[0-9]*"))


def sums(release):
    """As sha256sum prints them."""
    files = [path for path in sorted(release.rglob("*")) if path.is_file()]
    return [
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(release)}\n"
        for path in files
        if path.name != "SHA256SUMS" and "__pycache__" not in path.parts
    ]


def frozen(*patterns):
    return [path for release in RELEASES for pattern in patterns for path in release.glob(pattern)]


def nodes(pattern):
    return [node for path in frozen(pattern) for node in ast.walk(ast.parse(path.read_text()))]


def words(path):
    return set(re.findall(r"\w+", code_of(path)))


def strings(trees):
    """Those of the code, without docstrings."""
    found = [node for tree in trees for node in ast.walk(tree)]
    prose = [node.value for node in found if isinstance(node, ast.Expr)]
    return {
        node.value
        for node in found
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in prose
    }


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z0-9-]*", text))


def flags_passed_to(program):
    """Those in the classes that say `program = NAME`, and in their bases."""
    classes = [node for node in nodes("programs*_test.py") if isinstance(node, ast.ClassDef)]
    chosen = [node for node in classes if f"program = {program!r}" in ast.unparse(node)]
    for node in chosen:  # It grows on the way.
        chosen += [base for base in classes if base.name in map(ast.unparse, node.bases)]
    return flags_in(" ".join(strings(chosen)))


class Frozen(unittest.TestCase):
    def test_no_file_of_a_release_has_changed(self):
        self.assertIn(HERE / "1.0", RELEASES)
        for release in RELEASES:
            listed = (release / "SHA256SUMS").read_text().splitlines(keepends=True)
            changed = sorted({line.split()[1] for line in set(listed) ^ set(sums(release))})
            self.assertFalse(
                changed,
                f"these files of {release.name}/ are frozen, since they stand for users' programs. "
                "Undo the change, and add a new folder for the next release instead of editing.",
            )


class Complete(unittest.TestCase):
    def check(self, public, used, known):
        """`known` shows that the search for names still works."""
        self.assertLessEqual(known, public)
        self.assertFalse(
            sorted(public - used),
            "no frozen file uses these public names. Use them in the next release's folder.",
        )

    def test_every_cpp_name_is_used_in_a_file_that_names_its_owner(self):
        headers = {
            path
            for path in ROOT.glob("include/hoststream/**/*.*")
            if "detail" not in path.relative_to(ROOT).parts
        }
        public = {name for path in headers for name in cpp_names(path)}
        files = [words(path) | {""} for path in frozen("*.cpp", "*.cu")]
        used = {name for name in public if any(file.issuperset(name) for file in files)}
        self.check(
            public,
            used,
            {("Channel", "fd"), ("Mode", "batch"), ("Options", "linger"), ("", "forever")},
        )

    def test_every_documented_header_is_included(self):
        documented = re.findall(r"<(hoststream/.*?)>", (ROOT / "docs/api.md").read_text())
        code = "".join(code_of(path) for path in frozen("*.cpp", "*.cu"))
        included = re.findall(r"#include <(.*)>", code)
        self.check(set(documented), set(included), {"hoststream/channel.hpp"})

    def test_every_c_name_is_used(self):
        used = {word for path in frozen("*.c") for word in words(path)}
        self.check(c_names(ROOT / "include/hoststream.h"), used, {"HOSTSTREAM_OK", "linger"})

    def test_every_python_name_and_keyword_is_used(self):
        def name_of(node):
            return getattr(node, "attr", None) or getattr(node, "id", None)

        found = nodes("python_*_test.py")
        used = {(name_of(node), "") for node in found}
        for call in [node for node in found if isinstance(node, ast.Call)]:
            used.update((name_of(call.func), keyword.arg) for keyword in call.keywords)
        package = ROOT / "python/hoststream"
        self.check(python_names(package), used, {("Feed", "channel"), ("views", "")})
        modules = [node for node in found if isinstance(node, ast.Module)]
        self.check(triton_names(package / "triton.py"), strings(modules), {"push", "mask"})

    def test_every_flag_is_passed_to_its_program(self):
        folder = Path(os.environ["HOSTSTREAM_BIN"])
        programs = [*folder.glob("stream_*"), *folder.glob("sink_*")]
        if not programs:
            self.skipTest("this build has no programs")
        for program in programs:
            with self.subTest(program.name):
                text = subprocess.check_output([program, "--help"], text=True, timeout=60)
                listed = re.findall(r"^  (-\S+(?: \[ \S+)?)", text, re.M)  # Or `-h [ --help ]`.
                self.check(flags_in(" ".join(listed)), flags_passed_to(program.name), {"--help"})


if __name__ == "__main__":
    if sys.argv[1:2] == ["--freeze"]:
        (HERE / sys.argv[2] / "SHA256SUMS").write_text("".join(sums(HERE / sys.argv[2])))
    else:
        unittest.main()
