"""Converts pip, `uv pip` and `setup.py` commands, including venvs and wheels that one stage builds for another."""

import posixpath
import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name

from envkiln.base.errors import InputError, Origin
from envkiln.lock.importing.dockerfile.drafting.draft import Placed, overlap
from envkiln.lock.importing.dockerfile.drafting.lifting import (
    CommandOptions,
    Lifting,
    NotLiftable,
    read_options,
    require,
)
from envkiln.lock.importing.dockerfile.drafting.python_packages import (
    LocalLine,
    add_file,
    add_prefix,
    add_requirements,
    enter_environment,
    matches_host_folder,
    name_of,
    require_the_environment,
    requirements_in,
)
from envkiln.lock.importing.dockerfile.drafting.tables import command_table
from envkiln.lock.importing.dockerfile.drafting.variables import is_known, spelled, unknown_names
from envkiln.lock.importing.dockerfile.idioms.downloads import run_downloaded
from envkiln.spec.imported.lines.addresses import is_public_index
from envkiln.spec.language.direct import is_direct
from envkiln.spec.language.document import read_text
from envkiln.spec.language.requirements import requirement_name

_LONG = (
    "requirement= constraint= editable= find-links= index-url= extra-index-url= index= default-index= no-index pre "
    "no-binary= only-binary= upgrade upgrade-strategy= force-reinstall reinstall ignore-installed user system quiet "
    "verbose no-cache-dir no-cache cache-dir= trusted-host= timeout= default-timeout= retries= prefer-binary no-input "
    "no-build-isolation disable-pip-version-check no-warn-script-location break-system-packages root-user-action= "
    "progress-bar= compile no-compile compile-bytecode use-pep517 require-hashes no-color yes no-deps wheel-dir= "
    "prefix= python= index-strategy= link-mode= no-progress exists-action= use-feature= isolated"
)
_UPGRADES = "-U --upgrade -I --ignore-installed --force-reinstall"
_ONLY_IMPORTS = re.compile(r"(\s*(import [\w., ]+|from [\w.]+ import [\w, ]+|print\([^()]*\))\s*(;|$))+")


def run_pip(at: Lifting, words: list[str]) -> bool:
    require_the_environment(at)
    if words[:2] in (["config", "set"], ["config", "unset"]):
        return _configure(at, words[2:])
    options = read_options(words, "r:c:e:f:i:w:p:UIqvy", _LONG)
    require(options.operands and {*unknown_names(" ".join(words))} <= at.reading.secrets.keys())
    action, *options.operands = options.operands
    if action == "uninstall":
        return _uninstall(at, options)
    require(action in ("install", "wheel", "sync"))
    if action == "sync":
        options.given += (("-r", file) for file in options.operands)
        options.operands = []
    lines, wheels = _lines(at, options)
    if "--no-deps" in options and action != "wheel":
        whole = [one.value for built in wheels if "lacks_dependencies" not in built.keys for one in built.requirements]
        require(all(line in whole or _has_its_dependencies(at, line) for line in lines))
    try:
        requirements_in(lines, Origin(at.reading.file, at.line))
    except InputError:
        raise NotLiftable from None
    builds = _build_variables(at, lines)
    if action == "wheel":
        build_wheels(at, options.last("-w --wheel-dir") or ".", lines, has_dependencies="--no-deps" not in options)
    else:
        if "--prefix" in options:
            add_prefix(at, at.path(options.last("--prefix")))
        _note_version(at, at.command.program)
        choose_python(at, options)
        add_requirements(at, lines, upgrades=_UPGRADES in options)
    if _asks_an_index(options):
        spreading = {line for line in lines if line == "--pre" or line.endswith("-binary :all:")}
        at.draft.python.options_by[at.command.key] = spreading
    at.draft.python.builds |= {
        name: at.traced({"env": variables, **at.draft.cuda_build}) for name, variables in builds.items()
    }
    at.draft.python.projects_by[at.line] = at.command.key
    _add_indexes(at, options)
    return True


def _lines(at: Lifting, options: CommandOptions) -> tuple[list[str], list[Placed]]:
    """Convert the arguments of a Dockerfile's pip command to lines for the matrix's `pip` key.

    Also return the wheels that the command installs and that an earlier command of the Dockerfile built.
    """
    lines, wheels = list[str](), list[Placed]()
    for name, value in [*options.given, *(("", operand) for operand in options.operands)]:
        exported = at.draft.at(at.command.path(value)) if name in ("-r", "--requirement") else None
        if exported and "selection" in exported.keys:
            add_file(at, exported.keys["selection"])
            exported.made_by.add(at.command.key)
        elif name in ("-r", "--requirement", "-c", "--constraint"):
            require("://" not in value)
            lines.append(LocalLine(name[:3].replace("--", "-"), at.host_file(value)))
        elif name in ("-f", "--find-links", "") and (built := _wheels_at(at, value, is_searched=bool(name))):
            # Install the requirements that the wheels were built from. Those fix the versions, even if this command
            # only gives a package name and `--find-links`.
            lines += _with_extras([one.value for one in built.requirements], value)
            wheels.append(built)
        elif name in ("-f", "--find-links"):
            lines.append(f"-f {spelled(value)}" if "://" in value else LocalLine("-f", at.host_file(value)))
        elif name in ("", "-e", "--editable"):
            lines.append(requirement_line(at, value, is_editable=bool(name)))
        elif name in ("--no-binary", "--only-binary", "--pre"):
            lines.append(f"{name} {value}".strip())
    require("--no-index" not in options or wheels)
    return lines, wheels


def _with_extras(lines: list[str], typed: str) -> list[str]:
    if not (extras := re.search(r"\[.*\]$", typed)):
        return lines
    if len(lines) != 1 or not isinstance(project := lines[0], LocalLine) or not project.is_a_project:
        raise NotLiftable
    return [LocalLine(project.option, project.path, extras[0])]


def _has_its_dependencies(at: Lifting, line: str) -> bool:
    """Return whether all dependencies of a local project are already installed, so that --no-deps has no effect."""
    python, origin = at.draft.python, Origin(at.reading.file, at.line)
    if not (isinstance(line, LocalLine) and line.is_a_project and not line.extras):
        return False
    with suppress(InputError, ValueError, KeyError, TypeError):
        project = tomllib.loads(read_text(line.path / "pyproject.toml"))["project"]
        installed = {canonicalize_name(one.name) for one in requirements_in((one.value for one in python.pip), origin)}
        asked = {requirement_name(one) for one in project.get("dependencies", ())}
        return "dependencies" not in project.get("dynamic", ()) and asked <= installed
    return False


def _wheels_at(at: Lifting, word: str, *, is_searched: bool) -> Placed | None:
    path = at.command.path(word := re.sub(r"^file://|\[.*\]$", "", word))
    names_files = re.search(r"(^|/)[\w.-]*\*|\.whl|\.gz", word)
    for one in reversed(at.draft.placed) if "://" not in word and (is_searched or names_files) else ():
        if one.kind == "wheels" and one.requirements and (overlap(path, one.path) or overlap(one.path, path)):
            return one
    return None


def requirement_line(at: Lifting, typed: str, *, is_editable: bool = False) -> str:
    start = "-e " if is_editable else ""
    word, bracket, extras = typed.partition("[")
    if "://" in typed:
        require(not re.search(r"ssh://|file:", typed) and "fetch" not in at.draft.unliftable)
        return start + spelled(typed)
    if not (is_direct(typed) or is_editable):
        require(is_known(typed))
        return typed
    require("build" not in at.draft.unliftable)
    path = at.path(word)
    entry = next(iter(at.draft.containing(path)), None)
    if entry and entry.kind == "download" and entry.path == path:
        require(entry.keys["url"].endswith(posixpath.basename(path)) and not at.draft.may_be_changed(path))
        entry.made_by.add(at.command.key)
        return str(entry.keys["url"]) + (f"#sha256={entry.keys['sha256']}" if "sha256" in entry.keys else "")
    if entry and entry.kind == "checkout":
        require(not (at.draft.may_be_changed(entry.path) or entry.build))
        require(all(one is entry or one.kind == "folder" for one in at.draft.below(entry.path)))
        entry.made_by.add(at.command.key)
        at.draft.python.editable |= {entry.path: at.command.key} if is_editable else {}
        url, ref, folder = entry.keys["git"], entry.keys["ref"], posixpath.relpath(path, entry.path)
        line = f"git+{url}{'' if ref == 'HEAD' else f'@{ref}'}{'' if folder == '.' else f'#subdirectory={folder}'}"
        # An editable install compiles its extensions next to its code, so the checkout must stay at this path.
        if is_editable and folder == "." and at.draft.has_nvcc and (name := name_of(line)):
            entry.keys["installed_as"] = name
        return start + (f"{name_of(line)}[{extras} @ {line}" if bracket else line)
    host = at.host_file(word) if at.draft.host_path(path) else _copied_project(at, path)
    require(matches_host_folder(at.draft, path, host))
    at.draft.python.editable |= {path: at.command.key} if is_editable else {}
    if host.is_dir() and not any((host / name).exists() for name in ("pyproject.toml", "setup.py")):
        at.host_file(posixpath.join(path, "pyproject.toml"))
    if is_editable:
        copied = [one.host for one in (*at.draft.below(path), *at.draft.containing(path)) if one.host]
        at.draft.python.editable_parts.setdefault(host, []).extend(copied)
    return LocalLine(start.strip(), host, bracket + extras)


def _copied_project(at: Lifting, path: str) -> Path:
    """Return the host folder of a project whose files were copied to `path` one by one."""
    files = (at.draft.at(posixpath.join(path, name)) for name in ("pyproject.toml", "setup.py"))
    host = next((one.host.parent for one in files if one and one.host), None)
    if not host or at.draft.may_be_changed(path):
        raise NotLiftable
    return host


def _build_variables(at: Lifting, lines: list[str]) -> dict[str, dict[str, str]]:
    """Return the build variables, such as CMAKE_ARGS, for each project in `lines` that is compiled with them."""
    table, own = command_table(), at.command.own_variables
    variables = at.draft.variables.own | own
    named = (canonicalize_name(one.name) for one in requirements_in(lines, Origin(at.reading.file, at.line)))
    patterns = {str(name): table.build_variables[name] for name in named if name in table.build_variables}
    others = [name for name in own if not re.fullmatch(table.harmless_variables, name)]
    for line in lines:
        if line.is_a_project if isinstance(line, LocalLine) else re.search(r"git\+", line):
            pattern = "|".join([table.build_variables["*"], *others])
            name = name_of(line)
            require(name or not any(re.fullmatch(pattern, one) for one in variables))
            patterns |= {name: "|".join([pattern, table.build_variables.get(name, pattern)])} if name else {}
    builds = {
        project: {name: value for name, value in variables.items() if re.fullmatch(pattern, name) and value}
        for project, pattern in patterns.items()
    }
    require(all(any(name in given for given in builds.values()) or not own[name] for name in others))
    require(all(is_known(*given.values()) for given in builds.values()))
    require(not (patterns and "build" in at.draft.unliftable))
    return {project: given for project, given in builds.items() if given}


def _asks_an_index(options: CommandOptions) -> bool:
    names_packages = {*options.operands} - {"pip", "setuptools", "wheel"} or "-r --requirement -e --editable" in options
    return bool(names_packages) and "--no-index" not in options


def _add_indexes(at: Lifting, options: CommandOptions) -> None:
    python = at.draft.python
    main = options.last("-i --index-url --default-index")
    main = main or next(filter(None, map(at.variable, ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"))), "")
    main = main or python.configured.get("index-url", "")
    extra = " ".join(map(at.variable, ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX"))).split()
    extra += [*options.all("--extra-index-url --index"), *python.configured.get("extra-index-url", "").split()]
    for url in (spelled(url) for url in (main, *extra) if url and not is_public_index(url)):
        python.indexes += [] if any(one.value == url for one in python.indexes) else [at.traced(url)]
    python.pip += (at.traced(f"-f {spelled(url)}") for url in at.variable("PIP_FIND_LINKS").split() if "://" in url)
    if _asks_an_index(options):
        python.main_indexes.add("" if not main or any(map(is_public_index, (main, *extra))) else spelled(main))


def _configure(at: Lifting, words: list[str]) -> bool:
    require(len(words) in (1, 2) and words[0] in ("global.index-url", "global.extra-index-url"))
    at.draft.python.configured[words[0].removeprefix("global.")] = "".join(words[1:])
    if words[1:] and not is_public_index(words[1]):
        at.note("packages are locked from this index, but pip inside the image is not configured to use it")
    return True


def _uninstall(at: Lifting, options: CommandOptions) -> bool:
    python, names = at.draft.python, [str(canonicalize_name(name)) for name in options.operands]
    files = [one.value for one in python.pip if isinstance(one.value, LocalLine)]
    in_files = {canonicalize_name(one.name) for one in requirements_in(files, Origin(at.reading.file, at.line))}
    of_conda = {"pip", "torch", *(one.value.name for one in python.conda)}
    has_conda_file = python.file and python.file.value["file"].suffix not in (".lock", ".toml")
    require(not (at.draft.uses_base_python or has_conda_file or "-r --requirement" in options))
    require(in_files.isdisjoint(names) and of_conda.isdisjoint(names) and is_known(*names))
    require(not any(step.is_opaque for step in at.draft.steps))
    own = [one for one in python.pip if name_of(one.value) in names]
    require(not any(is_direct(one.value.removeprefix("-e ")) for one in own))
    python.pip = [one for one in python.pip if one not in own]
    python.dependencies_of += own
    python.excluded += map(at.traced, names)
    python.uninstalled_by |= dict.fromkeys(names, at.command.key)
    return True


def build_wheels(at: Lifting, folder: str, lines: list[str], *, has_dependencies: bool = False) -> None:
    path = at.path(folder)
    require(all(one.kind in ("folder", "wheels") for one in at.draft.below(path)))
    entry = at.draft.at(path)
    entry = entry if entry and entry.kind == "wheels" else at.place(path, "wheels")
    entry.requirements += map(at.traced, lines)
    entry.keys |= {} if has_dependencies else {"lacks_dependencies": True}
    entry.made_by.add(at.command.key)
    entry.is_consumed = True


def _note_version(at: Lifting, program: str) -> None:
    python = at.draft.python
    if (found := re.fullmatch(r"(?:python|pip)(3\.\d+)", program)) and (python.is_the_systems or not python.version):
        python.version = at.traced(found[1])


def make_venv(at: Lifting, words: list[str]) -> bool:
    require_the_environment(at)
    long = "system-site-packages copies upgrade-deps clear seed python= prompt= without-pip relocatable"
    options = read_options(words, "p:q", long)
    require(len(options.operands) < 2)
    enter_environment(at, at.path([*options.operands, at.variable("UV_PROJECT_ENVIRONMENT") or ".venv"][0]))
    _note_version(at, at.command.program)
    choose_python(at, options)
    return True


def choose_python(at: Lifting, options: CommandOptions) -> None:
    typed = options.last("-p --python") or (at.variable("UV_PYTHON") if at.command.program == "uv" else "")
    if found := re.search(r"3\.\d+(\.\d+)?", typed):
        at.draft.python.version = at.traced(found[0])


def _python(at: Lifting) -> bool:
    modules: dict[str, Callable[[Lifting, list[str]], bool]] = {
        "pip": run_pip,
        "venv": make_venv,
        "virtualenv": make_venv,
    }
    match [part for word in at.arguments for part in (["-m", "pip"] if word == "-mpip" else [word])]:
        case ["-m", module, *words] if module in modules:
            return modules[module](at, words)
        case ["-m", "build", *words]:
            options = read_options(words, "wo:", "wheel outdir=")
            project = [*options.operands, "."][0]
            build_wheels(at, options.last("-o --outdir") or f"{project}/dist", [requirement_line(at, at.path(project))])
        case ["setup.py" | "./setup.py", *words] if (
            words and {*words} <= {"build", "install", "develop", "--user"} and words != ["build"]
        ):
            return run_pip(at, ["install", *(["-e"] if "develop" in words else []), "."])
        case ["setup.py", "bdist_wheel"]:
            build_wheels(at, "dist", [requirement_line(at, ".")])
        case ["-c", code] if _ONLY_IMPORTS.fullmatch(code):
            at.require_plain()
            modules_named = re.findall(r"(?:import|from) (\w+)", code)
            require(
                not any(
                    overlap(at.path(name), one.path)
                    for name in modules_named
                    for one in at.draft.placed
                    if one.kind != "folder"
                )
            )
            at.note("this command only tests imports, so it became a check that `envkiln test` runs")
            at.draft.checks[f"line {at.line}: {' '.join(code.split())[:60]}"] = at.traced(at.command.text)
            require(is_known(code))
        case [script, *words] if not script.startswith("-"):
            return run_downloaded(at, script, words)
        case _:
            return False
    return True


LIFTERS = {
    r"pip(3(\.\d+)?)?": lambda at: run_pip(at, at.arguments),
    r"python(3(\.\d+)?)?": _python,
    "virtualenv": lambda at: make_venv(at, at.arguments),
}
