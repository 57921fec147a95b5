"""Checks that a container can start: its user, its working folder, its command, and the programs on its PATH."""

import posixpath
import re
from collections.abc import Iterator
from itertools import islice, pairwise

from envkiln.base.formatting import and_more
from envkiln.cuda.driver import DRIVER_PROGRAMS
from envkiln.image.health import health_command
from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding, Severity

IDS = ("bad-command", "bad-workdir", "dangling-link", "missing-interpreter", "unknown-user")

_MOST_INTERPRETERS = 5
_FIRST_PROGRAM = re.compile(r"\s*(curl|wget|nc|python[\d.]*|/[\w./-]+)(?:\s|$)")
"""A pattern for the program at the start of a shell command. Any other first word may be a shell built-in."""
_MOUNTED = ("/proc/", "/dev/", "/sys/", "/run/", "/usr/local/nvidia/")


def findings(view: View) -> Iterator[Finding]:
    yield from _user(view)
    yield from _workdir(view)
    yield from _command(view)
    yield from _healthcheck(view)
    yield from _programs(view)


def _user(view: View) -> Iterator[Finding]:
    names = str(view.image.settings.get("User") or "").split(":")
    for name, database in zip(names, ("/etc/passwd", "/etc/group"), strict=False):
        lines = file.text.splitlines() if (file := view.tree.file(database)) else []
        if name and not name.isdecimal() and name != "root" and name not in (line.partition(":")[0] for line in lines):
            problem = (
                f"the image runs as '{':'.join(names)}', and {database} has no '{name}': the container won't start"
            )
            line = f"accounts: {{{name}: {{uid: 1000, home: /var/lib/{name}}}}}"
            yield Finding("unknown-user", "error", "USER", problem, view.fix(line, "add the account, or give a number"))


def _workdir(view: View) -> Iterator[Finding]:
    folder = view.workdir
    if view.tree.file(folder) or view.tree.is_loop(folder):
        problem = "the working folder is not a folder: the container won't start"
        yield Finding("bad-workdir", "error", folder, problem, "name a folder in `workdir`")
    elif not view.tree.resolve(folder):
        problem = "the working folder is missing: Docker makes it, and runtimes with a read-only root can't"
        yield Finding("bad-workdir", "warning", folder, problem, view.fix(f"files: {{{folder}: {{}}}}", "make it"))


def _command(view: View) -> Iterator[Finding]:
    if not (words := view.image.command) or words[0] in DRIVER_PROGRAMS:
        return
    has_entrypoint = bool(view.image.settings.get("Entrypoint"))
    key = "ENTRYPOINT" if has_entrypoint else "CMD"
    if cause := _why_not(view, words[0]):
        # ML platforms supply their own command, so a broken default shell is only a warning.
        is_default = not has_entrypoint and len(words) == 1 and posixpath.basename(words[0]) in ("bash", "sh")
        problem = f"the container won't start with its {key.lower()}: {cause}"
        fix = "install what is missing, with `apt` or `files`, or correct `command`"
        yield Finding("bad-command", "warning" if is_default else "error", view.on_path(words[0]) or key, problem, fix)
    elif (script := next(iter(words[1:]), "")).endswith((".py", ".sh")) and re.search(r"python[\d.]*$|sh$", words[0]):
        path = posixpath.join(view.workdir, script)
        if not view.tree.file(path):
            problem = (
                f"its {key.lower()} runs this script, which is missing: unless it is mounted, the container will end"
            )
            yield Finding("bad-command", "warning", path, problem, "copy it in with `files`, or correct `command`")


def _healthcheck(view: View) -> Iterator[Finding]:
    words = health_command(view.image.settings)
    programs = words[:1]
    if words[1:2] == ["-c"] and (first := _FIRST_PROGRAM.match(" ".join(words[2:]))):
        programs.append(first[1])
    causes = (_why_not(view, name) for name in programs if name not in DRIVER_PROGRAMS)
    if cause := next(filter(None, causes), None):
        fix = "install what is missing, with `apt` or `files`, or correct `healthcheck`"
        yield Finding("bad-command", "warning", "HEALTHCHECK", f"the container will never be healthy: {cause}", fix)


def _why_not(view: View, name: str, depth: int = 0) -> str | None:
    if not (path := view.on_path(name)):
        if name.endswith("\r"):
            return f"it asks for {name!r}, since its lines end in CRLF"
        if "/" not in name:
            return f"{name} is not on PATH" + (", and is taken as one word" if " " in name else "")
        if view.tree.file(name):
            return f"{name} is not executable"
        return (
            f"{name} links to {target}, which is missing" if (target := _dangling(view, name)) else f"{name} is missing"
        )
    file = view.tree.file(path)
    assert file
    if not (words := [word for word in file.shebang.replace("\t", " ").split(" ") if word]):
        return None if file.binary or file.damage else f"{path} is not a binary, and has no `#!` line"
    needed = [words[0], *(_started_by_env(words[1:]) if posixpath.basename(words[0]) == "env" else [])]
    causes = (_why_not(view, one, depth + 1) for one in needed if depth < _MOST_INTERPRETERS)
    cause = next(filter(None, causes), None)
    return cause and (cause if depth else f"the `#!` line of {path} fails, as {cause}")


def _started_by_env(words: list[str]) -> list[str]:
    """Return the program that `#!/usr/bin/env WORDS` starts, in a list that may be empty.

    The kernel passes the words as one argument, and only `env -S` splits it.
    """
    if not words or not words[0].startswith("-"):
        return [" ".join(words)] if words and "=" not in words[0] else []
    plain = (
        word for before, word in pairwise(words) if before not in ("-u", "-C") and word[0] != "-" and "=" not in word
    )
    return list(islice(plain, 1))


def _dangling(view: View, path: str) -> str | None:
    folder, name = posixpath.split(path)
    link = view.tree.files.get(posixpath.join(view.tree.resolve(folder) or folder, name))
    is_broken = link and link.kind == "link" and not view.tree.resolve(path) and not view.tree.is_loop(path)
    return link.target if link and is_broken and not link.target.startswith(_MOUNTED) else None


def _programs(view: View) -> Iterator[Finding]:
    environments = (f"{posixpath.dirname(path)}/bin" for path in view.tree.files if path.endswith("/pyvenv.cfg"))
    on_path = dict.fromkeys(filter(None, map(view.tree.resolve, view.path_folders)))
    command = view.tree.resolve(view.on_path(view.image.command[0]) or "") if view.image.command else None
    scripts: dict[str, list[str]] = {}
    for folder in on_path | dict.fromkeys(environments):
        paths = [f"{folder}/{name}" for name in view.tree.names_in(folder)]
        if links := [path for path in paths if _dangling(view, path)]:
            yield _dangling_links(view, links, is_on_path=folder in on_path)
        for path in paths:
            file = view.tree.files.get(path)
            if file and file.shebang and path != command and _why_not(view, path):
                scripts.setdefault(file.shebang.strip(" "), []).append(path)
    for paths in scripts.values():
        # Debian and conda ship minor scripts whose interpreters they don't install, so those get only a note.
        is_meant = {path: not (owner := view.owner_of(path)) or view.is_pips(owner) for path in paths}
        path, *others = paths = sorted(paths, key=lambda path: not is_meant[path])
        problem = f"it{view.of_package(path)} won't start{and_more(paths)}: {_why_not(view, path)}"
        fix = "install the interpreter, with `apt` or `conda`, or correct that line"
        yield Finding("missing-interpreter", "warning" if is_meant[path] else "note", path, problem, fix, tuple(others))


def _dangling_links(view: View, links: list[str], *, is_on_path: bool) -> Finding:
    pythons = [path for path in links if posixpath.basename(path) in ("python", "python3")]
    # A dangling `python` beside a working `python3` is only a leftover.
    pythons = [path for path in pythons if not view.tree.file(f"{posixpath.dirname(path)}/python3")]
    path, *others = paths = list(dict.fromkeys([*pythons, *links]))
    problem = f"it links to {_dangling(view, path)}, which is missing{and_more(paths)}"
    if pythons:
        problem += ": this environment's Python won't start"
        fix = "install the Python that it was made with, or recreate the environment in the image"
        return Finding("dangling-link", "error" if is_on_path else "warning", path, problem, fix, tuple(others))
    severity: Severity = "note" if all(map(view.owner_of, links)) else "warning"
    return Finding(
        "dangling-link", severity, path, problem, "install the link's target, or remove the link", tuple(others)
    )
