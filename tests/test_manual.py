"""Checks the manual's links, commands and YAML examples against the real parsers."""

import ast
import re
import shlex
import textwrap
from collections.abc import Iterator
from functools import cache
from itertools import takewhile
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt
from markdown_it.token import Token
from requests.certs import where as public_certificates

from envkiln import Project
from envkiln.cli import main
from envkiln.judge.audit.policy import read_policy
from envkiln.judge.scan.policy import scan_policy
from envkiln.judge.testing.call_table import calls_beside
from envkiln.ship.cloud.machine.machine import read_machines
from envkiln.spec.fleet import read_fleet
from envkiln.spec.needs import needs_beside
from support.workspace import CHECKOUT

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]

LOADERS = {
    "audit.yaml": read_policy,
    "calls.yaml": calls_beside,
    "cloud.yaml": read_machines,
    "fleet.yaml": read_fleet,
    "needs.yaml": needs_beside,
    "scan.yaml": scan_policy,
}

# The files that the examples refer to, relative to the repository of an imagined reader.
READERS_FILES = {
    "pyproject.toml": '[project]\nname = "app"\nversion = "1"\noptional-dependencies = {train = ["tqdm"]}\n',
    "requirements.txt": "tqdm\n",
    "app/main.py": "",
    "configs/train.yaml": "",
    "scorer/fetch.py": "",
    "solver/setup.py": "",
    "environments/company-root.pem": Path(public_certificates()).read_text(),
    "environments/tool.patch": "",
    "environments/patches/pyflame-conda.patch": "",
    "environments/patches/pyflame-periodic.patch": "",
}


@cache
def tokens(page: Path) -> list[Token]:
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page: Path) -> Iterator[str]:
    """Yield the relative targets of the page's links and pictures."""
    for token in tokens(page):
        for child in token.children or ():
            target = child.attrGet("href") or child.attrGet("src")
            if target and not re.match(r"\w+:", str(target)):
                yield str(target)


def anchors(page: Path) -> set[str]:
    """Return the anchors that GitHub gives the page's headings."""
    titles = [tokens(page)[i + 1].content for i, token in enumerate(tokens(page)) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def blocks(*languages: str) -> Iterator[tuple[str, Token]]:
    """Yield each code block in one of the languages, with its place as `PAGE:LINE`."""
    for page in PAGES:
        for token in tokens(page):
            if token.type == "fence" and token.info in languages:
                yield f"{page.relative_to(CHECKOUT)}:{token.map[0] + 1}", token


def envkiln_commands(block: Token) -> Iterator[list[str]]:
    """Yield the arguments of each envkiln command in a block, up to the next shell operator."""
    for line in block.content.replace("\\\n", " ").splitlines():
        if "envkiln " not in line or (block.info == "console" and not line.startswith("$ ")):
            continue
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = list(lexer)
        for i, word in enumerate(words):
            if word == "envkiln" and (i == 0 or re.fullmatch(r"\$|&&|\||;|\w+=.*", words[i - 1])):
                yield list(takewhile(lambda word: not re.fullmatch(r"[|&;<>]+", word), words[i + 1 :]))


def parse(arguments: list[str]) -> None:
    """Parse a command line as the real command would, without running it."""
    command, parent, name = main, None, "envkiln"
    while isinstance(command, click.Group) and arguments and not arguments[0].startswith("-"):
        parent = click.Context(command, parent, name)
        name, command, arguments = command.resolve_command(parent, arguments)
    try:
        command.make_context(name, arguments, parent)
    except click.exceptions.Exit as done:  # --help and --version
        assert done.exit_code == 0


def test_every_relative_link_and_anchor_resolves():
    broken = []
    for page in PAGES:
        for link in links(page):
            path, _, anchor = link.partition("#")
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(CHECKOUT)}: {link}")
    assert not broken, "\n".join(broken)


def test_the_index_links_to_every_page():
    index = CHECKOUT / "docs/README.md"
    linked = {(index.parent / link.partition("#")[0]).resolve() for link in links(index)}
    assert set(index.parent.rglob("*.md")) - linked == {index}


def test_every_page_that_the_source_names_exists():
    missing = [
        f"{path.relative_to(CHECKOUT)}: {page}"
        for folder in ("src", "scripts", "environments")
        for path in (CHECKOUT / folder).rglob("*")
        if path.is_file() and path.suffix not in (".pyc", ".json")
        for page in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", path.read_text(errors="replace"))
        if not (CHECKOUT / page).exists()
    ]
    assert not missing, "\n".join(missing)


def test_the_troubleshooting_page_quotes_real_messages():
    """The parts of a quoted message between `…` must appear in that order in one string of the source."""
    tables = re.findall(
        r"^\| Message .*?\n\n", (CHECKOUT / "docs/reference/troubleshooting.md").read_text(), re.M | re.S
    )
    quoted = re.findall(r"^\| `(.*?)` \|", "".join(tables), re.MULTILINE)
    strings = "\n".join(
        ast.unparse(node) if isinstance(node, ast.JoinedStr) else str(node.value)
        for path in (CHECKOUT / "src").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant | ast.JoinedStr)
    )
    patterns = {one: ".*".join(re.escape(part.strip()) for part in one.strip("…").split("…")) for one in quoted}
    assert len(quoted) > 10
    assert [one for one, pattern in patterns.items() if not re.search(pattern, strings)] == []


def test_the_command_line_accepts_every_command():
    commands = [(place, words) for place, block in blocks("sh", "console") for words in envkiln_commands(block)]
    refused = []
    for place, words in commands:
        try:
            parse(list(words))
        except click.UsageError as error:
            refused.append(f"{place}: envkiln {shlex.join(words)}: {error.format_message()}")
    assert len(commands) > 100
    assert not refused, "\n".join(refused)


@pytest.mark.parametrize("line", ["bild", "build --fast", "release retire --keep some", "cache gc --all=1", "why"])
def test_a_wrong_command_would_be_noticed(line):
    with pytest.raises(click.UsageError):
        parse(line.split())


@pytest.mark.parametrize(
    "example",
    # An example with `apiVersion` is a Kubernetes object.
    [pytest.param(block.content, id=place) for place, block in blocks("yaml") if "apiVersion:" not in block.content],
)
def test_every_yaml_example_loads(example, tmp_path, monkeypatch):
    """An example is the file that its first comment names, else a whole matrix, else the keys of one environment."""
    monkeypatch.setenv("ENVKILN_OFFLINE", "1")
    monkeypatch.setenv("ENVKILN_CACHE", str(tmp_path / "cache"))
    named = re.match(r"# environments/(\S+)\n", example)
    path = tmp_path / "environments" / (named[1] if named else "matrix.yaml")
    matrix = tmp_path / "environments/matrix.yaml"
    files = {tmp_path / name: text for name, text in READERS_FILES.items()} | {path: example}
    if path.parent.name == "features":
        files[matrix] = environment_with(f"pytorch: 2.5\nfeatures: [{path.stem}]\n")
    elif path == matrix and not re.search(r"^environments:", example, re.MULTILINE):
        files[matrix] = environment_with(example)
    for file, text in files.items():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    assert LOADERS[path.name](path) if path.name in LOADERS else Project(matrix).cells()


def environment_with(keys: str) -> str:
    return "environments:\n  example:\n    python: 3.12\n" + textwrap.indent(keys, "    ")
