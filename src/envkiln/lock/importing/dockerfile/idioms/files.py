"""Converts commands such as mkdir, ln, echo, chmod and rm to `files` entries, where their result is known."""

import fnmatch
import os
import posixpath
import re
from dataclasses import replace

from envkiln.lock.importing.dockerfile.drafting.draft import Placed, is_within, overlap
from envkiln.lock.importing.dockerfile.drafting.lifting import Lifting, NotLiftable, read_options, require
from envkiln.lock.importing.dockerfile.drafting.shell import ShellCommand
from envkiln.lock.importing.dockerfile.drafting.shell_words import unescaped
from envkiln.lock.importing.dockerfile.drafting.tables import command_table, fits_any
from envkiln.lock.importing.dockerfile.drafting.variables import is_known

_PYTHON = re.compile(r"/(usr(/local)?/|opt/conda/)?bin/(python|pip)(3(\.\d+)?)?")
_ACTIVATION = re.compile(
    r"(source|\.) \S*(activate|conda\.sh)( \S+)?|(conda|micromamba) activate \S+|export PATH=\S*conda\S*"
)


def _make_folder(at: Lifting, path: str) -> None:
    """Add a folder that a RUN command creates to the imported environment's `files`, unless it already exists.

    For a non-root user, add its new parent folders too, since that user owns them.
    """
    if not at.draft.is_a_folder(path):
        if at.draft.owner:
            _make_folder(at, posixpath.dirname(path))
        at.place(path, "folder")


def _mkdir(at: Lifting) -> bool:
    at.require_plain()
    options = read_options(at.arguments, "pvm:", "parents verbose mode=")
    mode = options.last("-m --mode")
    paths = [at.untouched(word) if mode or at.draft.owner else at.path(word) for word in options.operands]
    require(re.fullmatch(r"([0-7]{3,4})?", mode) and at.draft.owner is not None)
    require(not any(map(at.draft.may_be_replaced, paths)))
    require(at.reading.run_lines[at.line] or not any(map(at.draft.is_touched, paths)))
    for path in (path for path in paths if not at.draft.is_a_folder(path)):
        _make_folder(at, path)
        at.draft.placed[-1].keys |= {"mode": mode} if mode else {}
    return True


def _link(at: Lifting) -> bool:
    at.require_plain()
    options = read_options(at.arguments, "sfnvT", "symbolic force no-dereference verbose")
    require("-s --symbolic" in options and len(options.operands) == 2 and is_known(*options.operands))
    target, name = options.operands
    path = at.path(name)
    if name.endswith("/") or at.draft.is_a_folder(path):
        require("-n -T --no-dereference" not in options)
        path = posixpath.join(path, posixpath.basename(target.rstrip("/")))
    if _names_the_python(at, posixpath.join(posixpath.dirname(path), target), path):
        return True
    if path == "/etc/profile.d/conda.sh":
        return True
    require("*" not in target and not at.draft.at(at.untouched(path)))
    at.place(path, "link", link=target)
    return True


def _names_the_python(at: Lifting, target: str, path: str) -> bool:
    """Return whether a link from `path` to `target` only gives Python or pip another of its usual names.

    The cell's Python already has those names, so such a link can be dropped.
    """
    python, found = at.draft.python, _PYTHON.fullmatch(posixpath.normpath(target))
    if not (found and _PYTHON.fullmatch(path)) or at.draft.uses_base_python:
        return False
    if python.is_the_systems and found[5] and found[3] == "python":
        python.version = at.traced(found[4])
    return True


def _alternatives(at: Lifting) -> bool:
    match at.arguments:
        case ["--install", path, _, target, _]:
            return _names_the_python(at, target, path)
        case ["--set", name, target]:
            return _names_the_python(at, target, f"/usr/bin/{name}")
        case ["--config", name]:
            return bool(_PYTHON.fullmatch(f"/usr/bin/{name}"))
    return False


def _printed(command: ShellCommand) -> str:
    match [command.program, *command.words[1:]]:
        case ["cat"] if command.document is not None:
            return command.document
        case ["printf", text] if "%" not in text:
            return unescaped(text.replace('\\"', '"') if command.is_bash else text)
        case ["printf", "%s\\n", *lines]:
            return "".join(f"{line}\n" for line in lines)
        case ["echo", "-e", *words] if command.is_bash:
            return unescaped(" ".join(words)) + "\n"
        case ["echo", *words] if not (words and words[0].startswith("-")):
            # dash's `echo` always expands backslash escapes.
            return (str if command.is_bash else unescaped)(" ".join(words)) + "\n"
    raise NotLiftable


def _write(at: Lifting) -> bool:
    command = at.command
    require(len(command.written) == 1 and not command.piped and is_known(text := _printed(command)))
    is_quoted = re.fullmatch(r"""\w+( -e)? +\$?('[^']*'|"(\\.|[^"\\])*") *>.*""", command.text, re.DOTALL)
    require(is_quoted or command.document or set(text).isdisjoint("*?["))
    path = at.path(command.written[0])
    if path.endswith(("bashrc", "profile", "/conda.sh")) and _ACTIVATION.fullmatch(text.strip()):
        return True
    old = at.draft.at(at.untouched(path))
    if old and old.kind == "text" and not old.is_read:
        old.keys["text"] = (old.keys["text"] if command.appends else "") + text
        old.made_by.add(command.key)
    else:
        require(not (at.draft.containing(path) or path.startswith(("/proc/", "/sys/", "/dev/"))))
        require(not command.appends or text.startswith("#!") or _is_surely_missing(at, path))
        at.place(path, "text", text=text)
    at.draft.block_lifting(path, at.line)
    return True


def _own_entries(at: Lifting, word: str, *, is_recursive: bool) -> list[Placed]:
    """Return the imported `files` entries that a Dockerfile's chmod or chown of the path `word` affects.

    Raise NotLiftable, which keeps the command as a step, if it could also affect files that have no such entry.
    """
    draft, pattern = at.draft, at.path(word)
    require(not draft.is_touched(pattern) and pattern not in command_table().system_folders)
    require(not (is_recursive and any(step.is_opaque for step in draft.steps)))
    require(not any(is_within(pattern, prefix) for prefix in draft.python.prefixes if prefix != "/usr/local"))
    require(set(pattern).isdisjoint("*?["))
    if not draft.at(pattern):
        host = draft.host_path(pattern)
        holder = next(iter(draft.containing(pattern)), None)
        if host and holder and holder.kind == "copy" and not host.is_dir() and not holder.is_read:
            keys = {key: value for key, value in holder.keys.items() if key == "owner"}
            draft.place(Placed(pattern, "copy", at.line, keys, at.host_file(pattern), made_by={at.command.key}))
        else:
            require(not holder and draft.is_a_folder(pattern))
            is_a_home = any(home == pattern for *_, home in draft.users.values())
            require(not is_a_home and not (draft.is_on_a_base and is_recursive and not draft.below(pattern)))
            draft.place(Placed(pattern, "folder", at.line, is_folder=True, made_by={at.command.key}))
    found = draft.below(pattern) if is_recursive else [one for one in draft.placed if one.path == pattern]
    require(not any(one.is_read or one.kind in ("checkout", "wheels") for one in found))
    for one in found:
        one.made_by.add(at.command.key)
    return found


def _matches(at: Lifting, pattern: str) -> list[str]:
    """Return the image paths that a glob in a RUN command matches, among the files that the Dockerfile has copied.

    Raise NotLiftable, which keeps the command as a step, if the glob could also match other files.
    """
    if set(pattern).isdisjoint("*?["):
        return [pattern]
    folder = posixpath.dirname(pattern)
    require(folder not in command_table().system_folders and not at.draft.may_be_changed(pattern))
    require(
        all(
            one.host.exists() if one.host else one.kind == "folder"
            for one in (*at.draft.below(folder), *at.draft.containing(folder))
        )
    )
    paths = (
        path
        for one in at.draft.placed
        for path in one.contents
        if overlap(pattern, path) and "/." not in path[len(folder) :]
    )
    require(
        (found := sorted({*paths}))
        and len(found) <= 10
        and all(path.count("/") == pattern.count("/") for path in found)
    )
    return found


def _folders_between(at: Lifting, tops: list[str], entries: list[Placed]) -> list[Placed]:
    """Add and return `files` entries for the folders that a `chown -R` or `chmod -R` of `tops` passes through.

    Those are the folders between `tops` and `entries` that have no entry of their own yet.
    """
    made = []
    for entry in entries:
        folder = posixpath.dirname(entry.path)
        while any(is_within(folder, top) and folder != top for top in tops) and not at.draft.containing(folder):
            made += [] if at.draft.at(folder) else [at.draft.place(Placed(folder, "folder", at.line, is_folder=True))]
            folder = posixpath.dirname(folder)
    return made


def _chmod(at: Lifting) -> bool:
    at.require_plain()
    options = read_options(at.arguments, "Rv", "recursive")
    require(len(options.operands) > 1)
    mode, *patterns = options.operands
    words = [path for pattern in patterns for path in _matches(at, at.path(pattern))]
    is_octal = re.fullmatch(r"[0-7]{3,4}", mode)
    require(is_octal or mode in ("+x", "a+x", "ugo+x", "a+rx", "+rx", "u+x"))
    hosts = [at.draft.host_path(at.path(word)) for word in words]
    has_a_mode = any("mode" in one.keys for word in words for one in at.draft.containing(word))
    if not (is_octal or has_a_mode) and all(host and host.is_file() and os.access(host, os.X_OK) for host in hosts):
        return True
    is_recursive = "-R --recursive" in options
    found = [one for word in words for one in _own_entries(at, word, is_recursive=is_recursive)]
    require(not any(one.kind == "link" or (one.is_folder and one.host and is_recursive) for one in found))
    found += _folders_between(at, words, found) if is_recursive else ()
    for one in found:
        old = int(one.keys.get("mode", "755" if one.is_folder else "644"), 8)
        one.keys["mode"] = mode if is_octal else f"{old | (0o100 if mode == 'u+x' else 0o111):o}"
    return True


def _chown(at: Lifting) -> bool:
    at.require_plain()
    options = read_options(at.arguments, "Rv", "recursive")
    require(len(options.operands) > 1)
    typed, *words = options.operands
    is_recursive = "-R --recursive" in options
    require(owner := at.draft.owner_of(typed.rstrip(":"), with_own_group=True))
    assert owner
    paths = [at.path(word) for word in words]
    homes = [one.value["home"] for one in at.draft.accounts.values() if owner.startswith(f"{one.value['uid']}:")]
    require(not any(at.draft.is_touched(path) for path in paths) and not any(step.is_opaque for step in at.draft.steps))
    found = [one for path in paths if path not in homes for one in _own_entries(at, path, is_recursive=is_recursive)]
    found += (one for path in paths if path in homes and is_recursive for one in at.draft.below(path))
    require(is_recursive or not any(one.is_folder and one.host for one in found))
    require(not any(one.is_read or one.kind == "checkout" for one in found))
    found += _folders_between(at, paths, found) if is_recursive else ()
    for one in found:
        group = owner.partition(":")[2] if ":" in typed else one.keys.get("owner", "0:0").partition(":")[2]
        one.keys["owner"] = f"{owner.partition(':')[0]}:{group}"
    return True


def _copied_folder_with(at: Lifting, pattern: str) -> Placed | None:
    """Return the COPY of a folder that contains `pattern`, so that removing that path can become an `exclude`.

    Return None if several entries contain the path, or if a step or an editable install may have used it.
    """
    draft, holders = at.draft, at.draft.containing(pattern)
    is_only_a_copy = len(holders) == 1 and holders[0].kind == "copy" and holders[0].path != pattern
    is_installed = any(is_within(pattern, folder) for folder in draft.python.editable)
    return (
        holders[0] if is_only_a_copy and not (holders[0].is_read or draft.is_touched(pattern) or is_installed) else None
    )


def _touch(at: Lifting) -> bool:
    at.require_plain()
    for path in map(at.untouched, read_options(at.arguments, "").operands):
        require(_is_surely_missing(at, path))
        at.place(path, "text", text="")
    return True


def _is_surely_missing(at: Lifting, path: str) -> bool:
    draft, folder = at.draft, posixpath.dirname(path)
    is_ours = draft.at(folder) and not re.match(r"/(etc|var|usr|opt/conda)/", folder) and not draft.is_on_a_base
    is_unknown = draft.containing(path) or any(step.is_opaque for step in draft.steps)
    return bool((is_ours or folder == "/etc/sudoers.d") and not is_unknown)


def _remove(at: Lifting) -> bool:
    draft, table = at.draft, command_table()
    at.require_plain()
    options = read_options(at.arguments, "rRfvd", "recursive force verbose")
    gone: list[Placed] = []
    is_after_a_step = at.reading.run_lines.get(at.line) is False
    for pattern in map(at.path, options.operands):
        matched = draft.matching(pattern)
        is_ours = any(fnmatch.fnmatchcase(one.path, pattern) for one in matched)
        if fits_any(table.caches, pattern):
            require(not is_after_a_step and not (matched and draft.is_touched(pattern)))
            may_be_filled = draft.is_touched(pattern) or any(step.is_opaque for step in draft.steps)
            require(not (pattern.endswith("tmp/*") and may_be_filled))
        elif (holder := _copied_folder_with(at, pattern)) and not matched:
            holder.keys.setdefault("exclude", []).append(pattern.removeprefix(holder.path.rstrip("/")))
            holder.leaves = {
                path: host for path, host in holder.leaves.items() if not overlap(pattern, f"{holder.path}/{path}")
            }
            holder.made_by.add(at.command.key)
        elif _PYTHON.fullmatch(pattern):
            require(not draft.uses_base_python)
            at.reading.note(
                at.line, f"{pattern} is not removed, since envkiln installs its own Python; to remove pip, use `slim`"
            )
        else:
            require(is_ours and not draft.is_touched(pattern))
            require(all(one.path == pattern or one in matched for one in draft.containing(pattern)))
        require(not any(one.is_read for one in matched))
        gone += matched
    for one in gone:
        if not draft.is_a_folder(folder := posixpath.dirname(one.path)) or draft.below(folder) == [one]:
            draft.placed = [other for other in draft.placed if other is not one]
            is_removed_too = any(other.path == folder or is_within(folder, other.path) for other in gone)
            if not is_removed_too and not draft.is_a_folder(folder):
                draft.place(Placed(folder, "folder", at.line, is_folder=True))
    draft.placed = [one for one in draft.placed if one not in gone]
    return True


def _move(at: Lifting) -> bool:
    draft = at.draft
    at.require_plain()
    options = read_options(at.arguments, "fvrRap")
    require(len(options.operands) == 2)
    old, new = map(at.untouched, options.operands)
    if options.operands[1].endswith("/") or draft.is_a_folder(new):
        new = at.untouched(posixpath.join(new, posixpath.basename(old)))
    entry, host = draft.at(old), draft.host_path(old)
    if not entry and host and host.is_file() and at.command.program == "cp":
        require(not (draft.below(new) or (draft.containing(new)[:1] and draft.containing(new)[0].is_read)))
        at.place(new, "copy").host = host
        draft.block_lifting(new, at.line)
        return True
    if not entry or draft.below(old) != [entry] or draft.containing(old) not in ([], [entry]) or draft.below(new):
        raise NotLiftable
    require(not (entry.is_read or entry.is_consumed or options.operands[0].endswith("/.")))
    require(not (entry.is_below_steps and draft.containing(new)))
    if at.command.program == "mv":
        draft.placed.remove(entry)
    else:
        require(draft.owner == entry.keys.get("owner", "") and entry.kind != "link")
    entry.made_by.add(at.command.key)
    draft.place(replace(entry, path=new, keys=dict(entry.keys)))
    draft.block_lifting(new, at.line)
    return True


def _ldconfig(at: Lifting) -> bool:
    """Return whether this `ldconfig` can be dropped, since envkiln runs ldconfig itself before the first step."""
    libraries = (one for one in at.draft.placed if re.search(r"\.so\b|/lib(64)?$", one.path))
    is_needed = any(step.is_opaque or "lib" in step.words for step in at.draft.steps) or any(libraries)
    return not (at.arguments or is_needed)


LIFTERS = {
    "mkdir": _mkdir,
    "ln": _link,
    "update-alternatives": _alternatives,
    "echo|printf|cat": _write,
    "touch": _touch,
    "chmod": _chmod,
    "chown": _chown,
    "rm": _remove,
    "mv|cp": _move,
    "ldconfig": _ldconfig,
}
