"""Converts `git clone`, and the build commands run in a checkout or a copied folder, to the `sources` key."""

import itertools
import posixpath
import re
import shlex

from envkiln.lock.importing.dockerfile.drafting.draft import BuildInProgress, Placed, Traced, is_within
from envkiln.lock.importing.dockerfile.drafting.lifting import Lifting, NotLiftable, read_options, require
from envkiln.lock.importing.dockerfile.drafting.naming import source_name
from envkiln.lock.importing.dockerfile.drafting.tables import command_table
from envkiln.lock.importing.dockerfile.drafting.variables import in_double_quotes, is_known, spelled, unknown_names

_CLONE = "branch= depth= recursive recurse-submodules single-branch quiet shallow-submodules filter= no-tags jobs="
_REF = re.compile(r"\w[\w./+-]*")
_INSTALLS = re.compile(
    r"(make|ninja)\b.* install(-strip|/strip)?\b.*|cmake (--install .*|--build .*--target install\b.*)"
)


def _git(at: Lifting) -> bool:
    at.require_plain()
    folder, words = ".", at.arguments
    if words[:1] == ["-C"] and len(words) > 2:
        folder, words = words[1], words[2:]
    if words[:1] == ["clone"] and folder == ".":
        return _clone(at, words[1:])
    entry = next(iter(at.draft.containing(at.path(folder))), None)
    if not (entry and entry.kind == "checkout") or entry.is_read or entry.is_consumed:
        raise NotLiftable
    match [word for word in words if word not in ("-q", "--quiet", "--detach")]:
        case (
            ["checkout" | "switch", ref]
            | ["reset", "--hard", ref]
            | ["checkout", "-b", _, ref]
            | ["checkout", ref, "-b", _]
        ):
            require(_REF.fullmatch(ref) and ref != "FETCH_HEAD" and entry.path == at.path(folder))
            entry.keys["ref"] = ref.removeprefix("origin/").removeprefix("tags/")
        case ["submodule", "init" | "sync" | "update", *options] | ["fetch" | "pull", *options]:
            require(all(word.startswith("-") and word != "--remote" for word in options))
        case _:
            raise NotLiftable
    entry.made_by.add(at.command.key)
    return True


def _clone(at: Lifting, words: list[str]) -> bool:
    at.require_plain("fetch")
    options = read_options(words, "b:qj:", _CLONE)
    require(len(options.operands) in (1, 2))
    url, ref = options.operands[0], options.last("-b --branch") or "HEAD"
    require(re.match(r"(https?|git)://", url) and {*unknown_names(url)} <= at.reading.secrets.keys())
    path = at.untouched([*options.operands[1:], posixpath.basename(url.rstrip("/")).removesuffix(".git")][0])
    require(_REF.fullmatch(ref) and path != "/")
    require(all(one.kind == "folder" and not one.keys for one in at.draft.below(path)))
    at.place(path, "checkout", git=spelled(url), ref=ref)
    return True


def _build(at: Lifting) -> bool:
    """Record a Dockerfile's build command, such as `make`, in the build script of the checkout or folder it runs in.

    That folder becomes an entry of `sources` only once an install command has been seen.
    """
    draft, command = at.draft, at.command
    at.require_plain("build", "apt")
    words = [word for word in command.words if is_known(word)]
    require(all(re.search(r"\$\(nproc|`nproc", command.text) or is_known(word) for word in command.words))
    named = _folder_option(words) or "."
    entry = next((one for one in draft.containing(at.path(named)) if one.is_folder), None)
    if not entry or entry.kind not in ("checkout", "copy") or entry.is_read or draft.is_touched(entry.path):
        raise NotLiftable
    require(draft.owner == "" and not any(step.is_opaque for step in draft.steps))
    require(all(one is entry or one.kind == "folder" for one in draft.below(entry.path)))
    require(not any(is_within(word.partition("=")[2], "/opt/conda") for word in words))
    variables = {
        name: value for name, value in (draft.variables.own | command.own_variables).items() if _reaches_a_build(name)
    }
    require(is_known(*variables.values()) and "DESTDIR" not in command.text)
    if entry.kind == "copy":
        require(entry.host and entry.host.is_dir())
    if not (build := entry.build):
        entry.build = build = BuildInProgress(source_name(entry.path, [one.name for one in draft.started_builds]))
        draft.started_builds.append(build)
    script = build.script
    folder = posixpath.relpath(at.path("."), entry.path) if is_within(at.path("."), entry.path) else "."
    typed = " ".join(_in_the_source(word, entry.path) for word in command.words)
    assignments = "".join(f"{name}={shlex.quote(value)} " for name, value in variables.items())
    made = [posixpath.relpath(one.path, entry.path) for one in draft.below(entry.path) if one is not entry]
    script += (line for line in (f"mkdir -p {shlex.quote(one)}" for one in made if one != ".") if line not in script)
    script.append(assignments + typed if folder == "." else f"(cd {shlex.quote(folder)} && {assignments}{typed})")
    require(is_within(at.path("."), entry.path) or named.startswith("/"))
    build.commands.add(command.key)
    build.is_installed = bool(_INSTALLS.fullmatch(" ".join([command.program, *words[1:]])))
    entry.is_consumed = True
    if build.is_installed:
        _add_source(at, entry, build)
    return True


def _folder_option(words: list[str]) -> str:
    return next((folder for option, folder in itertools.pairwise(words) if option == "-C"), "")


def _reaches_a_build(name: str) -> bool:
    return bool(
        re.fullmatch(
            r"CC|CXX|FC|\w*FLAGS|\w*LIBS|CMAKE_\w+|CUDA\w*ARCH\w*|\w*_ARCH_LIST|(USE|WITH|BUILD|ENABLE)_\w+", name
        )
    )


def _in_the_source(word: str, top: str) -> str:
    """Return a word of a build command, quoted and adapted to envkiln's source builds.

    envkiln builds in its own folder, so paths under `top` start with `$source`. It also limits parallel jobs by memory,
    so `$(nproc)` becomes `$JOBS`.
    """
    if not is_known(word):
        return '-j"$JOBS"' if word.startswith(("-j", "--")) else '"$JOBS"'
    if re.search(rf"{re.escape(top)}(/|$)", word):
        return in_double_quotes(word).replace(top, "$source")
    return shlex.quote(word)


def _add_source(at: Lifting, entry: Placed, build: BuildInProgress) -> None:
    draft = at.draft
    name, lines = build.name, build.script
    tools = ["build-essential", *(one for one in ("cmake", "ninja") if any(one in line for line in lines))]
    debian = [
        one.value.partition("=")[0] for one in draft.apt if not re.fullmatch(command_table().from_nvidia, one.value)
    ]
    keys = {"path": entry.host} if entry.host else {"git": entry.keys["git"], "ref": entry.keys["ref"]}
    start = ["source=$PWD"] if any("$source" in line for line in lines) else []
    keys |= {"builder": "script", "script": "\n".join([*start, *lines, ""])}
    keys |= {"against": [other for other in draft.builds if other != name], **draft.cuda_build}
    keys |= {
        "toolchain": keys.get("toolchain", {})
        | {"apt": sorted({*debian, *(tool.replace("ninja", "ninja-build") for tool in tools)})}
    }
    draft.builds[name] = Traced(
        {key: value for key, value in keys.items() if value}, entry.line if not entry.host else at.line
    )


LIFTERS = {"git": _git, r"make|ninja|cmake|configure|autoreconf|autogen\.sh|bootstrap": _build}
