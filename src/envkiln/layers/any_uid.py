"""Makes the files that give any uid a user name and a home folder in an image."""

import posixpath
import re
from dataclasses import replace

from envkiln.base.archives.entry import Tree, file
from envkiln.base.archives.trees import resolved, stacked, with_parents
from envkiln.base.platforms import Platform
from envkiln.layers.job import Job, LayerFiles
from envkiln.layers.state import make_state
from envkiln.model.ordinary_system import HOME_SCRIPT, INIT, NSS_MODULE, SCRIPTS, nss_module_file
from envkiln.plan.recipes import StateForAnyUid

_SERVICE = "envkiln"


def make_state_for_any_uid(recipe: StateForAnyUid, job: Job) -> LayerFiles:
    state = make_state(recipe, job)
    below = stacked([*(job.lower.unpacked(lower).tree for lower in recipe.settings), state.tree])
    tree = _edited_settings(below)
    if not recipe.is_inherited:
        for path, name in SCRIPTS.items():
            tree[resolved(path[1:], below)] = file(job.edition.path(name).read_bytes(), executable=path == INIT)
        if folder := _folder_of_glibc(below, job.platform):
            tree[f"{folder}/{NSS_MODULE}"] = file(job.edition.path(nss_module_file(job.platform)).read_bytes())
            tree.setdefault(resolved("etc/nsswitch.conf", below), file(_with_our_service("").encode()))
    return LayerFiles({recipe.label: state.tree | with_parents(tree, below)}, state.env)


def _edited_settings(below: Tree) -> Tree:
    """Return nsswitch.conf and bash.bashrc, edited to give any uid a name and a home.

    Our entries are appended, so what the base image or the user wrote stays first.
    """
    tree = {}
    for name, edit in (("etc/nsswitch.conf", _with_our_service), ("etc/bash.bashrc", _with_home_script)):
        if (entry := below.get(path := resolved(name, below))) and entry.kind == "file":
            text = edit(entry.read().decode(errors="surrogateescape")).encode(errors="surrogateescape")
            tree[path] = replace(entry, data=text)
    return tree


def _with_our_service(text: str) -> str:
    for database in ("passwd", "group"):
        if not (line := re.search(rf"^[ \t]*{database}[ \t]*:([^#\n]*[^#\s])?", text, re.MULTILINE)):
            text = _with_line(text, f"{database}: files {_SERVICE}")
        elif _SERVICE not in line[0].split():
            text = f"{text[: line.end()]} {_SERVICE}{text[line.end() :]}"
    return text


def _with_home_script(text: str) -> str:
    """Return bash.bashrc with a line that sources the script that gives any uid a home folder.

    An interactive bash reads neither BASH_ENV nor the profile.
    """
    return text if HOME_SCRIPT in text else _with_line(text, f". {HOME_SCRIPT}")


def _with_line(text: str, line: str) -> str:
    return f"{text}\n{line}\n" if text and not text.endswith("\n") else f"{text}{line}\n"


def _folder_of_glibc(below: Tree, platform: Platform) -> str | None:
    """Return the folder of libc.so.6, if any.

    In every distribution, the loader searches it without needing its cache.
    """
    for folder in (f"lib/{platform.machine}-linux-gnu", "lib64", "lib"):
        for path in (resolved(f"{top}{folder}/libc.so.6", below) for top in ("usr/", "")):
            if (entry := below.get(path)) and entry.kind == "file" and entry.read().startswith(b"\x7fELF"):
                return posixpath.dirname(path)
    return None
