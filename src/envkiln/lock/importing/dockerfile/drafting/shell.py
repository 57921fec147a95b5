"""Flattens the script of a RUN line into the commands that it would run, each with its folder and its variables."""

import fnmatch
import posixpath
import re
from collections import ChainMap
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import cast

from envkiln.lock.importing.dockerfile.drafting.shell_words import Node, WordReader, nodes_in, parse_shell
from envkiln.lock.importing.dockerfile.drafting.variables import is_known, unknown

Key = tuple[int, ...]
"""The identifier of a command: its Dockerfile line number, then its offsets within that line's script."""
_HARMLESS_OUTPUTS = ("/dev/null", "/dev/stdout", "/dev/stderr", "1", "2")


def absolute(path: str, folder: str | None) -> str:
    """Return `path` resolved against `folder`. The result starts with a placeholder if the folder is needed but
    unknown.
    """
    if not path.startswith("/") and (folder is None or not is_known(path[:1])):
        return unknown() + path
    return "/" + posixpath.normpath(posixpath.join(folder or "/", path)).lstrip("/")


@dataclass
class ShellCommand:
    key: Key
    text: str
    folder: str | None
    """The working directory, or None after a `cd` whose target is unknown until run time."""
    assigned: dict[str, str]
    """The variables that earlier commands of the same RUN line assigned."""
    exported: frozenset[str]
    calls: list[list[str]]
    """The words of every program call in the command, including those in branches and substitutions."""
    words: list[str] = field(default_factory=list)
    """The program and its arguments. The list is empty unless the command is a simple call, or a pipeline of such
    calls.
    """
    piped: list[list[str]] = field(default_factory=list)
    inline: dict[str, str] = field(default_factory=dict)
    written: list[str] = field(default_factory=list)
    """The files that the command redirects its output to."""
    appends: bool = False
    document: str | None = None
    """The text of the command's here-document."""
    is_bash: bool = False
    may_fail: bool = False
    is_optional: bool = False
    """Whether `|| true` marks the command as allowed to fail. A `;` after the command doesn't count."""
    within: tuple[Key, ...] = ()
    """The enclosing shell constructs, such as loops, which must be kept whole if this command stays a step."""

    @property
    def program(self) -> str:
        return posixpath.basename(self.words[0]) if self.words else ""

    @property
    def own_variables(self) -> dict[str, str]:
        return {name: value for name, value in self.assigned.items() if name in self.exported} | self.inline

    def path(self, word: str) -> str:
        return absolute(word, self.folder)


class ShellScript:
    """The shell script of one RUN line, to be split into single commands.

    `whole` lists the constructs, such as loops, that an earlier pass over the Dockerfile found must not be split.
    """

    def __init__(
        self,
        text: str,
        line: int,
        folder: str,
        variables: Mapping[str, str],
        outputs: Mapping[str, str],
        whole: Collection[Key],
        *,
        exits_on_error: bool = False,
        is_bash: bool = False,
    ) -> None:
        self._text, self._line, self._whole, self._exits_on_error = text, line, whole, exits_on_error
        self._folder: str | None = folder
        self._previous: str | None = None
        self._assigned: dict[str, str] = {}
        self._exported, self._pushed = set(variables), list[str | None]()
        self._place = {"PWD": folder}
        scopes = ChainMap(self._assigned, self._place, cast(dict[str, str], variables))
        self._reader = WordReader(text.encode(), scopes, outputs, is_bash)

    def commands(self) -> list[ShellCommand]:
        tree = parse_shell(self._text)
        if tree is None:
            return [ShellCommand((self._line,), self._text, self._folder, {}, frozenset(), [[unknown()]])]
        found = [] if (self._line,) in self._whole else list(self._sequence(tree.get("Stmts", []), (), False))
        # The commands after one of these may never run, or may run differently, so the line is kept whole.
        changes_flow = ("exit", "exec", "eval", "trap", "alias", "return", "umask")
        if (self._line,) in self._whole or any(call[0] in changes_flow for one in found for call in one.calls):
            return [replace(self._kept(tree, (), False), key=(self._line,), text=self._text)]
        return found

    def _sequence(self, statements: list[Node], within: tuple[Key, ...], may_fail: bool) -> Iterator[ShellCommand]:
        for statement in statements:
            is_a_chain = statement.get("Cmd", {}).get("Op") == "&&"
            goes_on = statement is not statements[-1] and (is_a_chain or not self._exits_on_error)
            # After a failure in `a && b; c`, the rest of the chain is skipped and the script goes on.
            inner = (*within, self._key(statement)) if goes_on and is_a_chain else within
            yield from self._statement(statement, inner, may_fail or goes_on)

    def _statement(self, node: Node, within: tuple[Key, ...], may_fail: bool) -> Iterator[ShellCommand]:
        command, reader, key = node.get("Cmd", {}), self._reader, self._key(node)
        kind, inner = command.get("Op") or command.get("Type"), (*within, key)
        is_plain = not (node.get("Negated") or node.get("Background") or node.get("Redirs"))
        if reader.truth(node) is not None and (may_fail or reader.truth(node)):
            return
        if kind in ("CallExpr", "|") and not (node.get("Negated") or node.get("Background")):
            yield from self._program(node, within, may_fail)
        elif key in self._whole or not is_plain:
            yield replace(self._kept(node, within, may_fail), is_optional=self._expects_failure(command))
        elif kind == "&&":
            yield from self._statement(command["X"], within, may_fail)
            if reader.truth(command["X"]) is not False:
                yield from self._statement(command["Y"], within, may_fail)
        elif kind == "||" and reader.truth(command["X"]) is not None:
            yield from () if reader.truth(command["X"]) else self._statement(command["Y"], within, may_fail)
        elif kind == "||" and (chosen := self._alternative(command)):
            yield from self._statement(chosen, within, may_fail)
        elif self._ignores_failure(command):
            is_optional = self._expects_failure(command)
            for one in self._statement(command["X"], inner, True):
                yield replace(one, is_optional=one.is_optional or is_optional)
        elif kind in ("Block", "Subshell"):
            before = self._folder, dict(self._assigned)
            yield from self._sequence(command.get("Stmts", []), inner, may_fail)
            if kind == "Subshell":
                self._move(before[0])
                self._assigned.clear()
                self._assigned.update(before[1])
        elif kind in ("IfClause", "CaseClause") and (branch := self._branch(command)) is not None:
            yield from self._sequence(branch, within, may_fail)
        elif kind == "ForClause" and (items := self._items(command["Loop"])) is not None and len(within) < 3:
            for item in items:
                self._assigned[command["Loop"]["Name"]["Value"]] = item
                yield from self._sequence(command.get("Do", []), inner, may_fail)
        elif kind == "DeclClause" and command["Variant"]["Value"] == "export":
            self._exported.update(one["Name"]["Value"] for one in command.get("Args", ()) if "Name" in one)
            yield from self._assign(node, command.get("Args", []), within)
        else:
            yield self._kept(node, within, may_fail)

    def _ignores_failure(self, command: Node) -> bool:
        otherwise = self._reader.text(command["Y"]).rstrip(";") if command.get("Op") == "||" else ""
        return bool(re.fullmatch(r"true|:|echo [^>|`(]*", otherwise))

    def _expects_failure(self, command: Node) -> bool:
        """Return whether `|| true` marks the command as allowed to fail.

        In `TEST && COMMAND || true`, the `true` is there for the test, so the result is False.
        """
        return self._ignores_failure(command) and self._reader.truth(_first_of_chain(command["X"])) is None

    def _alternative(self, command: Node) -> Node | None:
        """Return the assignment in `TEST && NAME=VALUE || OTHER` if TEST is known to be true, and otherwise None.

        An assignment can't fail, so this form works like an `if`.
        """
        first = command["X"].get("Cmd", {})
        if first.get("Op") != "&&" or self._reader.truth(first["X"]) is not True:
            return None
        then: Node = first["Y"]
        is_an_assignment = then["Cmd"].get("Type") == "DeclClause" or (
            then["Cmd"].keys() >= {"Assigns"} and "Args" not in then["Cmd"]
        )
        return then if is_an_assignment else None

    def _branch(self, clause: Node) -> list[Node] | None:
        reader = self._reader
        if "Word" in clause:
            value = reader.value(clause["Word"])
            items = [(reader.value(one), item) for item in clause.get("Items", ()) for one in item["Patterns"]]
            chosen = (item.get("Stmts", []) for pattern, item in items if fnmatch.fnmatchcase(value, pattern))
            return next(chosen, []) if is_known(value, *(pattern for pattern, _ in items)) else None
        conditions = clause.get("Cond", [])
        holds = reader.truth(conditions[0]) if len(conditions) == 1 else None if conditions else True
        return None if holds is None else clause.get("Then", []) if holds else self._branch(clause.get("Else", {}))

    def _items(self, loop: Node) -> list[str] | None:
        items = self._reader.fields(loop.get("Items", []))
        return items if 0 < len(items) <= 50 and is_known(*items) and not re.search(r"[*?\[]", "".join(items)) else None

    def _assign(self, node: Node, assignments: list[Node], within: tuple[Key, ...]) -> Iterator[ShellCommand]:
        typed = [one for one in assignments if not (one.get("Naked") and "Name" in one)]
        is_simple = all("Name" in one and one.keys().isdisjoint(("Append", "Array", "Index")) for one in typed)
        values = {one["Name"]["Value"]: self._reader.value(one.get("Value")) for one in typed if is_simple}
        if is_simple and not any(unknown() in value for value in values.values()):
            self._assigned.update(values)
        else:
            yield self._kept(node, within, False)

    def _program(self, node: Node, within: tuple[Key, ...], may_fail: bool) -> Iterator[ShellCommand]:
        reader, parts = self._reader, list(_pipeline(node))
        first = parts[0].get("Cmd", {})
        if any(part.get("Cmd", {}).get("Type") != "CallExpr" for part in parts):
            yield self._kept(node, within, may_fail)
            return
        words, *piped = (reader.fields(part["Cmd"].get("Args", [])) for part in parts)
        match words:
            case [] if not (piped or node.get("Redirs")):
                yield from self._assign(node, first.get("Assigns", []), within)
                return
            case ["cd" | "pushd", folder] if is_known(absolute(folder, self._folder)) and "*" not in folder:
                if folder != "-" or self._previous:
                    self._pushed += [self._folder] if words[0] == "pushd" else []
                    self._move(self._previous if folder == "-" else absolute(folder, self._folder))
                    return
            case ["popd"] if self._pushed:
                self._move(self._pushed.pop())
                return
            case ["cd"] if is_known(home := reader.variables.get("HOME", unknown())):
                self._move(home)
                return
            case ["eval", *_] if re.fullmatch(r'eval "\$\(\S*(conda|mamba) .*hook[\w -]*\)";?', reader.text(node)):
                return
            case ["set", *options] if re.fullmatch(r"( -[euxv]*o? ?(pipefail)?)+", f" {' '.join(options)}"):
                self._exits_on_error |= any(re.match(r"-\w*e", option) for option in options)
                return
        command = self._kept(node, within, may_fail)
        redirects = [redirect for part in parts for redirect in part.get("Redirs", ())]
        documents = [one for one in redirects if one["Op"] in ("<<", "<<-")]
        if not any(one["Op"] in ("<", "<<<", "<>", "<&") for one in redirects) and len(documents) < 2:
            command.words, command.piped = words, piped
        command.inline = {one["Name"]["Value"]: reader.value(one.get("Value")) for one in first.get("Assigns", ())}
        command.appends = any(one["Op"].endswith(">>") for one in redirects)
        command.document = next(map(self._document, documents), None)
        if any(one.get("N", {}).get("Value") == "2" and self._is_to_a_file(one) for one in redirects):
            command.words = []
        yield command

    def _document(self, redirect: Node) -> str:
        body = redirect.get("Hdoc", {})
        if re.search(r"""['"\\]""", self._reader.text(redirect["Word"])):
            text = "".join(part.get("Value", "") for part in body.get("Parts", ()))
        else:
            has_escapes = any("\\" in part.get("Value", "") for part in body.get("Parts", ()))
            text = unknown() if has_escapes else self._reader.value({"Parts": [{"Type": "DblQuoted", **body}]})
        return re.sub(r"(?m)^\t+", "", text) if redirect["Op"] == "<<-" else text

    def _kept(self, node: Node, within: tuple[Key, ...], may_fail: bool) -> ShellCommand:
        """Return a shell construct as one verbatim command.

        Any variable or working directory that the construct may change is marked as unknown.
        """
        reader, inside = self._reader, list(nodes_in(node))
        folder, assigned = self._folder, dict(self._assigned)
        is_one_program = node.get("Cmd", {}).get("Type") == "CallExpr" and "Args" in node["Cmd"]
        for one in () if is_one_program else inside:
            if "Name" in one and "Value" in one["Name"]:
                self._assigned[one["Name"]["Value"]] = unknown()
        calls = [
            words for one in inside if one.get("Type") == "CallExpr" and (words := reader.fields(one.get("Args", [])))
        ]
        if any(call[0] in ("cd", "pushd", "popd") for call in calls):
            calls += [] if is_one_program else [[unknown()]]
            self._move(folder if node.get("Cmd", {}).get("Type") == "Subshell" else None)
        for name in (name for call in calls if call[0] in ("unset", "read") for name in call[1:]):
            self._assigned[name] = unknown()
        redirects = [redirect for one in inside for redirect in one.get("Redirs", ())]
        calls += (["cat", reader.value(one["Word"])] for one in redirects if one["Op"] == "<")
        written = [reader.value(one["Word"]) for one in redirects if self._is_to_a_file(one)]
        # A here-document's text follows the end of its line, so the script can't be split there.
        within = ((self._line,), *within) if any("Hdoc" in one for one in redirects) else within
        text = reader.text(node)
        text = text.removesuffix(";").rstrip() if node.get("Semicolon") else text
        command = ShellCommand(self._key(node), text, folder, assigned, frozenset(self._exported), calls)
        return replace(command, written=written, may_fail=may_fail, within=within, is_bash=reader.is_bash)

    def _is_to_a_file(self, redirect: Node) -> bool:
        return ">" in redirect["Op"] and self._reader.value(redirect["Word"]) not in _HARMLESS_OUTPUTS

    def _move(self, folder: str | None) -> None:
        self._previous = self._folder
        self._folder, self._place["PWD"] = folder, folder or unknown()

    def _key(self, node: Node) -> Key:
        return self._line, node.get("Pos", {}).get("Offset", 0), node.get("End", {}).get("Offset", 0)


def _first_of_chain(node: Node) -> Node:
    return _first_of_chain(node["Cmd"]["X"]) if node.get("Cmd", {}).get("Op") == "&&" else node


def _pipeline(node: Node) -> Iterator[Node]:
    if node.get("Cmd", {}).get("Op") == "|":
        yield from _pipeline(node["Cmd"]["X"])
        yield from _pipeline(node["Cmd"]["Y"])
    else:
        yield node
