"""Parses shell text with shfmt, and evaluates the words and conditions that can be known without running it."""

import fnmatch
import json
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import distribution
from operator import eq, ge, gt, le, lt, ne
from pathlib import Path
from typing import Any

from e2b_dockerfile_utils import ShellLex

from envkiln.base.process import ProgramError, output_of
from envkiln.lock.importing.dockerfile.drafting.variables import is_known, unknown

Node = dict[str, Any]
_COMPARISONS = {"-eq": eq, "-ne": ne, "-gt": gt, "-ge": ge, "-lt": lt, "-le": le}
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\"}
_MOST_OPERATORS = 250
_BRACES = re.compile(r"\{[^{}]*(,|\.\.)[^{}]*\}")


@lru_cache(4096)
def parse_shell(text: str) -> Node | None:
    """Return shfmt's syntax tree, or None if the text is not a valid script or the tree would be too deep to walk."""
    if len(re.findall(r"&&|\||\(", text)) > _MOST_OPERATORS:
        return None
    program = next(Path(file.locate()) for file in distribution("shfmt-py").files or () if file.name == "shfmt")
    try:
        tree: Node = json.loads(output_of([program, "--to-json", "--language-dialect=bash"], reads=text))
    except ProgramError:
        return None
    return tree


def unescaped(text: str) -> str:
    """Expand the backslash escapes on which `printf` and `echo` agree. Any other escape becomes an unknown value."""
    return re.sub(r"\\(.?)", lambda found: _ESCAPES.get(found[1], unknown()), text)


def nodes_in(node: Any) -> Iterator[Node]:
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from nodes_in(child)


@dataclass
class WordReader:
    source: bytes
    variables: ChainMap[str, str]
    outputs: Mapping[str, str]
    """The known output of commands such as `uname -m`, keyed by the command."""
    is_bash: bool

    def text(self, node: Node) -> str:
        return self.source[node["Pos"]["Offset"] : node["End"]["Offset"]].decode()

    def value(self, word: Node | None) -> str:
        """Return the expanded value of a shell word without splitting it at spaces, as in an assignment."""
        return "".join(text for text, _ in self._pieces(word or {}))

    def fields(self, words: list[Node]) -> list[str]:
        found: list[str] = []
        for word in words:
            is_open = False
            for text, is_split in self._pieces(word):
                for place, part in enumerate(re.split(r"\s+", text) if is_split else [text]):
                    is_open = is_open and not place
                    if is_open:
                        found[-1] += part
                    elif part or not is_split:
                        found.append(part)
                        is_open = True
        return found

    def _pieces(self, word: Node, *, is_quoted: bool = False) -> Iterator[tuple[str, bool]]:
        """Yield the expanded text of each part of a shell word, and whether the shell splits that text at spaces."""
        for place, part in enumerate(word.get("Parts", ())):
            text = part.get("Value", "")
            match part["Type"]:
                case "Lit" if is_quoted:
                    yield re.sub(r'\\([$`"\\])|\\\n', r"\1", text), False
                case "Lit" if not (self.is_bash and _BRACES.search(text)):
                    home = self.variables.get("HOME", unknown("HOME")) if not place and text[:2] in ("~", "~/") else ""
                    yield home + re.sub(r"\\(.)|\\\n", r"\1", text[bool(home) :]), False
                case "SglQuoted" if not part.get("Dollar"):
                    yield text, False
                case "SglQuoted" if self.is_bash:
                    yield unescaped(text), False
                case "DblQuoted":
                    yield "".join(text for text, _ in self._pieces(part, is_quoted=True)), False
                case "ParamExp":
                    yield self._parameter(part), not is_quoted
                case "CmdSubst":
                    yield self.outputs.get(self.text(part).strip("$()` "), unknown()), not is_quoted
                case _:
                    yield unknown(), False

    def _parameter(self, part: Node) -> str:
        text = self.text(part)
        if part.get("Length") and "Index" not in part:
            value = self.variables.get(part["Param"]["Value"], "")
            return str(len(value)) if is_known(value) else unknown()
        if re.search(r"\$\(|`|\$\{?[^A-Za-z_{]|\b(RANDOM|HOSTNAME|UID|EUID|OLDPWD|BASH\w*|SHELL)\b", text):
            return unknown()
        try:
            return ShellLex("\\", env=self.variables, skip_unset_env=False).process_word(text)
        except ValueError:
            return unknown()

    def truth(self, statement: Node) -> bool | None:
        """Return whether a shell condition is true, or None if that is unknown until it runs."""
        command, result = statement.get("Cmd", {}), None
        if command.get("Type") == "BinaryCmd" and command["Op"] in ("&&", "||"):
            first = self.truth(command["X"])
            result = self.truth(command["Y"]) if first is (command["Op"] == "&&") else first
        elif command.get("Type") == "TestClause":
            result = self._bash_test(command["X"])
        elif command.get("Type") == "CallExpr" and not statement.get("Redirs"):
            words = self.fields(command.get("Args", []))
            # dash doesn't support `==`, so the test fails there.
            result = _posix_test(["=" if word == "==" else word for word in words])
            result = False if result is not None and "==" in words and not self.is_bash else result
        return None if result is None else result != bool(statement.get("Negated"))

    def _bash_test(self, test: Node) -> bool | None:
        operator = test.get("Op")
        if operator in ("&&", "||"):
            first = self._bash_test(test["X"])
            return self._bash_test(test["Y"]) if first is (operator == "&&") else first
        operands = [test[side] for side in "XY" if side in test] or [test]
        values = [self.value(operand) for operand in operands]
        if any(operand.get("Type") != "Word" for operand in operands) or not is_known(*values):
            return None
        if operator in ("==", "=", "!="):
            return bool(fnmatch.fnmatchcase(*values) == (operator != "!="))
        return _posix_test(["test", *values[:-1], *([operator] if operator else []), values[-1]])


def _posix_test(words: list[str]) -> bool | None:
    if words in (["true"], [":"], ["false"]):
        return words != ["false"]
    if not (words and words[0] in ("[", "test") and is_known(*words)):
        return None
    match words[1:-1] if words[0] == "[" else words[1:]:
        case [] | ["-n" | "-z"] as operands:
            return bool(operands)
        case [value] | ["-n", value] | ["!", "-z", value]:
            return bool(value)
        case ["-z", value] | ["!", "-n", value] | ["!", value]:
            return not value
        case [left, "=" | "!=" as operator, right]:
            return (left == right) == (operator == "=")
        case [left, name, right] if name in _COMPARISONS and left.isdecimal() and right.isdecimal():
            return bool(_COMPARISONS[name](int(left), int(right)))
    return None
