"""Ignore files mean what they mean to git and to Docker."""

import os
import random
import subprocess

import pytest

from envkiln.base.errors import Origin
from envkiln.model.editions import editions
from envkiln.spec.copying.folder import CopiedFolder
from envkiln.spec.language.document import Text

NAMES = ["a", "b", "a.py", "b.log", "é x", "#c"]
PARTS = [*NAMES, "*", "**", "*.py", "?", "[ab]", "[!a]*", "\\#c", "a*"]


def copied(top):
    tree = CopiedFolder(Text(".", Origin(top / "matrix.yaml")), editions()[3]).copy.tree
    return sorted(path for path, entry in tree.items() if entry.kind == "file")


def write(top, files):
    for path, text in files.items():
        (top / path).parent.mkdir(parents=True, exist_ok=True)
        (top / path).write_bytes(text.encode())


def test_random_gitignore_files_leave_what_git_would_add(tmp_path):
    def line():
        pattern = "/".join(choose.choices(PARTS, k=choose.choice([1, 1, 1, 2, 3])))
        return choose.choice(["", "", "!"]) + choose.choice(["", "", "/"]) + pattern + choose.choice(["", "", "/", " "])

    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    folders = ["", "a/", "b/", "a/a/", "a/b/", "b/a/"]
    write(tmp_path, {folder + name: "" for folder in folders for name in NAMES if f"{folder}{name}/" not in folders})
    for seed in range(150):
        choose = random.Random(seed)
        files = {f"{folder}.gitignore": "\n".join(line() for _ in range(choose.randrange(5))) for folder in folders[:4]}
        write(tmp_path, files)
        listing = ["git", "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"]
        expected = os.fsdecode(subprocess.check_output(listing, cwd=tmp_path)).split("\0")[:-1]
        assert copied(tmp_path) == sorted(expected), files


@pytest.mark.parametrize(
    ("lines", "left"),
    [
        ("*.md", "a.py docs/a.md docs/deep/a.py"),
        ("**/*.md", "a.py docs/deep/a.py"),
        ("**.md", "a.py docs/deep/a.py"),
        ("\ufeff ./docs/ \r\n# a.py\r\n", "README.md a.py"),
        ("docs\n!docs/deep", "README.md a.py docs/deep/a.py"),
        ("*\n!**/*.py", "a.py docs/deep/a.py"),
        ("!docs/a.md\ndocs", "README.md a.py"),
    ],
)
def test_a_dockerignore_is_read_as_docker_reads_it(tmp_path, lines, left):
    write(tmp_path, dict.fromkeys(["README.md", "a.py", "docs/a.md", "docs/deep/a.py"], "") | {".dockerignore": lines})
    assert [path for path in copied(tmp_path) if path != ".dockerignore"] == left.split()
