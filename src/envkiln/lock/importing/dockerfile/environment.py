"""Turns the draft of the last stage into the keys of an environment, but for its Python packages and its axes."""

import itertools
import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from envkiln.base.errors import Origin
from envkiln.base.references import references
from envkiln.lock.importing.dockerfile.context import pattern_for
from envkiln.lock.importing.dockerfile.drafting.draft import Draft, DraftStep, Placed, Reading, Said, is_within
from envkiln.lock.importing.dockerfile.drafting.python_packages import local_projects, name_of, project_name
from envkiln.lock.importing.dockerfile.drafting.tables import command_table
from envkiln.lock.importing.dockerfile.drafting.variables import is_known, spelled, unknown, unknown_names
from envkiln.lock.importing.dockerfile.idioms.checkouts import source_name
from envkiln.lock.importing.dockerfile.step_script import assignment
from envkiln.model.paths import CONDA_PREFIX, SYSTEM_PATH

_ACTIVATE = "# The image's one Python environment is always active.\ndeactivate() { :; }\n"
_IN_A_PREFIX = re.compile(
    r"(?<![\w./-])(/(?:usr/local|(?:root|home/\w+)/\.local)/bin/[\w.-]+|/usr/bin/(?:python3?|pip3?)[\d.]*|/usr/local/lib/python3\.\d+)(?![\w.-])"
)
_SETTINGS = ("workdir", "user", "entrypoint", "command", "stop_signal", "healthcheck")


def regret_what_was_left_open(draft: Draft, reading: Reading) -> None:
    python = draft.python
    reading.regrets.update(draft.lone_groups.values(), (python.uninstalled_by[name] for name in python.pulled_back))
    settings = str([*draft.variables.env.values(), *(one.value for one in draft.keys.values())])
    for entry in (one for one in draft.placed if one.is_spent):
        if entry.build and entry.path in settings:
            reading.regrets |= entry.spent_by
        elif not entry.build:
            reading.note(entry.line, f"{entry.path} is not in the image, since it only served an installation")
    for folder, key in python.editable.items():
        if any(
            one.kind in ("download", "text", "link") or (one.kind == "checkout" and one.path != folder)
            for one in draft.below(folder)
        ):
            reading.regrets.add(key)
    # A step that can't name a project reads everything, which is wrong only if more is copied after it.
    last = max((one.after_steps for one in draft.placed if not one.is_below_steps), default=0)
    for name, line in local_projects(draft, Origin(reading.file)):
        if not name and any(step.is_opaque and step.line >= line for step in draft.steps[:last]):
            reading.regrets.add(python.projects_by[line])


@dataclass
class EnvironmentKeys:
    draft: Draft
    reading: Reading
    has_missing_paths: bool = True
    """Without them, the rest can be checked."""

    @cached_property
    def what_runs(self) -> str:
        """All text that may name a program: steps, settings, variables, and the start of the copied scripts."""
        draft = self.draft
        texts = [*(step.words for step in draft.steps), *draft.variables.env.values()]
        commands = (draft.keys[key].value for key in ("entrypoint", "command", "healthcheck") if key in draft.keys)
        texts += (" ".join(one["command"] if isinstance(one, dict) else one) for one in commands)
        texts += (one.keys.get("text") or one.keys.get("link") or "" for one in draft.placed)
        for host in (host for one in draft.placed if one.host for host in (one.leaves.values() or [one.host])):
            if host.suffix in (".sh", ".py", ".conf", "") and host.is_file() and not host.is_symlink():
                with host.open(errors="replace") as file:
                    start = file.read(20_000)
                texts.append(
                    start
                    if host.suffix in (".sh", ".conf")
                    else start.partition("\n")[0]
                    if start.startswith("#!")
                    else ""
                )
        return "\n".join(texts)

    def runs(self, program: str) -> bool:
        return bool(re.search(rf"(?<![\w.-]){re.escape(program)}\s", self.what_runs + "\n"))

    def keys(self) -> dict[str, Any]:
        draft = self.draft
        env, prepend = self._variables
        keys: dict[str, Any] = {"accounts": draft.accounts, "env": env, "prepend": prepend, "files": self._files()}
        keys |= {
            "models": draft.lists["models"],
            "sources": self._sources(),
            "run": [*self._steps()],
            "checks": draft.checks,
        }
        keys["labels"] = {
            name: Said(_as_text(one.value), one.line)
            for name, one in draft.labels.items()
            if self._is_writable(name, one)
        }
        keys |= {key: draft.keys[key] for key in _SETTINGS if key in draft.keys}
        return keys | {key: [*{one.value: one for one in draft.lists[key]}.values()] for key in ("ports", "volumes")}

    def _is_writable(self, name: str, said: Said) -> bool:
        names = unknown_names(said.value)
        if secrets := [one for one in names if one in self.reading.secrets]:
            text = f"{name} is left out, since everyone who pulls the image could read {secrets[0]}; set it at run time"
            self.reading.note(said.line, text)
        elif names:
            self.reading.note(said.line, f"{name} needs the base's {names[0]}; write its value in place of the name")
        return not secrets

    @cached_property
    def _variables(self) -> tuple[dict[str, Said], dict[str, Said]]:
        draft, env, prepend = self.draft, dict[str, Said](), dict[str, Said]()
        for name, value in draft.variables.env.items():
            line, folders = draft.env_lines[name], [folder for folder in value.split(":") if folder]
            if name == "PATH" or (unknown(name) in folders and name not in self.reading.secrets):
                if found := self._folders(name, folders, line):
                    prepend[name] = Said(found, line)
            elif name in ("CUDA_HOME", "CUDA_PATH") and draft.lists["features"]:
                self.reading.note(line, f"{name} is left to the feature jit, whose nvcc is in {CONDA_PREFIX}")
            elif not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise self.reading.error(
                    line, f"the variable '{name}' has no equivalent", "name it with letters, digits and _"
                )
            elif self._is_writable(name, Said(value, line)):
                env[name] = Said(_as_text(value), line)
        if not draft.uses_base_python:
            needed = {
                "uv": {"UV_PROJECT_ENVIRONMENT": CONDA_PREFIX, "UV_NO_SYNC": "1"},
                "poetry": {"POETRY_VIRTUALENVS_CREATE": "false"},
            }
            for tool in (tool for tool in needed if draft.python.file and self.runs(f"{tool} run")):
                env |= {
                    name: Said(value, draft.python.file.line if draft.python.file else 0)
                    for name, value in needed[tool].items()
                }
        return env, prepend

    def _folders(self, name: str, folders: list[str], line: int) -> list[str]:
        """Return the folders to put first. Those of the system and of Python are on PATH anyway."""
        draft, system = self.draft, SYSTEM_PATH.split(":")
        pythons = (
            [] if draft.uses_base_python else [f"{prefix}/bin" for prefix in (CONDA_PREFIX, *draft.python.prefixes)]
        )
        place = folders.index(unknown(name)) if unknown(name) in folders else len(folders)

        def own(part: list[str]) -> list[str]:
            usual = (*system, *pythons) if name == "PATH" else ()
            return [
                spelled(one) for one in dict.fromkeys(part) if one.rstrip("/") not in usual and one != unknown(name)
            ]

        before, after = own(folders[:place]), own(folders[place:])
        if after and name == "PATH" and not draft.is_on_a_base:
            return [*before, f"{CONDA_PREFIX}/bin", *system, *after]
        if after:
            self.reading.note(line, f"{name} gets {', '.join(after)} before the base's folders, and not after them")
        return [*before, *after]

    @cached_property
    def _placed(self) -> list[Placed]:
        def is_there(entry: Placed) -> bool:
            return self.has_missing_paths or not entry.host or entry.host.exists()

        return [
            one
            for one in self.draft.placed
            if is_there(one) and not (one.is_spent and one.kind in ("download", "wheels"))
        ]

    @cached_property
    def _python_links(self) -> dict[str, Said]:
        """Paths of the Dockerfile's own Python lead to the cell's."""
        draft, python = self.draft, self.draft.python
        if draft.uses_base_python:
            return {}
        links = {
            path: Said({"link": CONDA_PREFIX}, line) for path, line in python.prefixes.items() if path != "/usr/local"
        }
        # A link below another one lies in the cell's prefix.
        for path in sorted(links, key=len, reverse=True):
            if outer := next((one for one in links if one != path and is_within(path, one)), None):
                links[CONDA_PREFIX + path.removeprefix(outer)] = links.pop(path)
        if python.own_prefix and not python.has_conda:
            links[f"{CONDA_PREFIX}/bin/activate"] = Said(
                {"text": _ACTIVATE}, python.prefixes.get(python.own_prefix, draft.line)
            )
        named = {*_IN_A_PREFIX.findall(self.what_runs)} | (
            {"/usr/local/bin/python", "/usr/local/bin/python3"} if "/usr/local" in python.prefixes else set()
        )
        for path in sorted(named):
            name = posixpath.basename(path)
            is_pythons = python.is_the_systems or (not path.startswith("/usr/bin") and "/usr/local" in python.prefixes)
            is_installed = name.startswith(("python", "pip")) or any(name_of(one.value) == name for one in python.pip)
            may_be_built = draft.builds or any(step.is_opaque for step in draft.steps)
            is_written = draft.holding(path) or any(path in step.touches and not step.is_opaque for step in draft.steps)
            if is_pythons and not is_written and (is_installed or not may_be_built):
                links[path] = Said({"link": CONDA_PREFIX + re.sub(r"^.*(?=/(bin|lib)/)", "", path)}, draft.line)
        for path, tool in python.tool_paths.items():
            if re.search(rf"(?<![\w./-]){re.escape(path)}\b", self.what_runs):
                links[path] = Said({"link": f"{CONDA_PREFIX}/bin/{tool}"}, draft.line)
        return links

    def _files(self) -> dict[str, Said]:
        files = dict(self._python_links)
        for entry in (one for one in self._placed if one.kind != "checkout"):
            keys = {"from": entry.host} if entry.host else {}
            keys |= entry.keys
            if entry.kind == "folder" and not keys and self._is_made_anyway(entry):
                continue
            is_a_copied_folder = entry.is_folder and entry.host
            if is_a_copied_folder or (entry.kind == "folder" and entry.path in files):
                # A mapping has a key once, so a second entry for a folder spells its path in another way.
                spellings = (entry.path.rstrip("/") + "/." * number + "/" for number in itertools.count())
                path = next(
                    one
                    for one in itertools.chain([] if entry.may_be_a_file else [entry.path], spellings)
                    if one not in files
                )
            else:
                files.pop(path := entry.path, None)
            files[path] = Said(entry.host if [*keys] == ["from"] and entry.host else keys, entry.line)
            # The folder that is copied into keeps its owner and its mode.
            if (
                is_a_copied_folder
                and (earlier := files.get(entry.path))
                and isinstance(earlier.value, dict)
                and "from" not in earlier.value
            ):
                if earlier.value.items() <= keys.items():
                    files[entry.path] = files.pop(path)
                else:
                    files[entry.path] = files.pop(entry.path)
        return files

    def _is_made_anyway(self, folder: Placed) -> bool:
        others = (*(one.path for one in self._placed if one is not folder), *self._python_links)
        is_the_workdir = is_within(self.draft.folder, folder.path) and "workdir" in self.draft.keys
        return any(is_within(path, folder.path) for path in others) or (is_the_workdir and not self._early_folders)

    def _sources(self) -> dict[str, Said]:
        sources = dict(self.draft.builds)
        settings = dict(self.draft.python.builds)

        def adjust(name: str, line: int, **keys: Any) -> None:
            settings[name] = Said((settings[name].value if name in settings else {}) | keys, line)

        for entry in (one for one in self._placed if one.kind == "checkout"):
            if name := entry.keys.get("installed_as"):
                adjust(name, entry.line, prefix=entry.path)
                continue
            keys = {"git": entry.keys["git"], "ref": entry.keys["ref"], "builder": "checkout", "prefix": entry.path}
            sources[source_name(f"{entry.path}-checkout", [*sources])] = Said(keys, entry.line)
        # An editable project brings its folder, which must be where Docker had it and hold no more than it did there.
        for folder, parts in self.draft.python.editable_parts.items():
            copies = [one for one in self._placed if one.host]
            hosts = [*parts, *(one.host for one in copies if one.host)]
            whole = next((one for one in copies if one.host == folder and "exclude" not in one.keys), None)
            if not (name := project_name(folder)):
                continue
            if whole and whole.path in self.draft.python.editable and whole.path != "/":
                adjust(name, whole.line, prefix=whole.path)
            elif not any(map(folder.is_relative_to, hosts)):
                names = {host.relative_to(folder).parts[0] for host in hosts if host.is_relative_to(folder)}
                adjust(name, 0, exclude=["/*", *(f"!{pattern_for(one)}" for one in sorted(names))])
        return sources | settings

    @cached_property
    def _early_folders(self) -> dict[DraftStep, list[str]]:
        """The final working folder exists before all steps, and a step that makes it must not find it."""
        made = [one for one in self.draft.placed if one.kind == "folder" and is_within(self.draft.folder, one.path)]
        for number, step in enumerate(self.draft.steps):
            early = [one.path for one in made if one.after_steps > number]
            if any(is_within(path, folder) for path in step.touches for folder in early):
                return {step: sorted(early, reverse=True)}
        return {}

    def _steps(self) -> Iterator[Said]:
        draft = self.draft
        projects = local_projects(draft, Origin(self.reading.file))
        laid: set[str] = set()
        for number, step in enumerate(draft.steps):
            reads, folders = self._reads(step, number)
            owned = [one for one in folders if one.keys]
            if owned:
                lines = (f"install -d {' '.join(_as_options(one.keys))} {shlex.quote(one.path)}" for one in owned)
                yield Said({"script": "\n".join(lines), "user": "root", "reads": []}, owned[0].line)
            plain = [one.path for one in folders if not one.keys and not is_within(step.workdir, one.path)]
            plain = [path for path in plain if not any(is_within(read, path) for read in reads)]
            reads += self._python_links
            seen = [name for name, line in projects if step.is_opaque and self.has_missing_paths and line <= step.line]
            reads += filter(None, seen)
            # A step also sees what earlier ones have read.
            reads = [one for one in reads if one not in laid]
            laid.update(reads)
            start = [f"mkdir -p {shlex.join(plain)}"] if plain else []
            if step in self._early_folders:
                start.append(f"rmdir --ignore-fail-on-non-empty {shlex.join(self._early_folders[step])}")
            env, exports, secrets = self._step_variables(step)
            keys = {
                "script": "\n".join([*start, *exports, step.script]),
                "env": env,
                "secrets": secrets,
                "network": step.network,
            }
            usual = draft.keys["workdir"].value if "workdir" in draft.keys else "/"
            keys |= {"workdir": step.workdir if step.workdir != usual else "", "user": step.user or "root"}
            yield Said(
                {key: value for key, value in keys.items() if value} | ({"reads": reads} if all(seen) else {}),
                step.line,
            )

    def _reads(self, step: DraftStep, number: int) -> tuple[list[str], list[Placed]]:
        """Return the paths that a step reads, and the folders that it must find although later lines fill them."""
        read = [one for one in step.reads if one in self._placed and not one.is_below_steps]
        known = {path for one in self._placed if one.after_steps <= number or one in read for path in one.contents}
        later = [one for one in self._placed if one.after_steps > number and one not in read and not one.is_below_steps]
        unseen = {path for one in later for path in one.contents or [one.path]} - known
        unseen = {folder for path in unseen for folder in _lineage(path)}
        paths, folders = list[str](), list[Placed]()
        for entry in read:
            if entry.kind == "folder" and (entry.path in unseen or (not entry.keys and self._is_made_anyway(entry))):
                is_first = not any(entry in earlier.reads for earlier in self.draft.steps[:number])
                folders += [entry] if is_first and (entry.keys or not is_within(self.draft.folder, entry.path)) else []
                continue
            for leaf in entry.contents or [entry.path]:
                paths.append(
                    next((one for one in _lineage(leaf) if is_within(one, entry.path) and one not in unseen), leaf)
                )
        paths = [*dict.fromkeys(paths)]
        return [path for path in paths if not any(one in paths for one in _lineage(path)[:-1])], folders

    def _step_variables(self, step: DraftStep) -> tuple[dict[str, str], list[str], list[str]]:
        """A step sees the cell's variables, and must see those of its own line."""
        final, (env, _) = self.draft.variables.env, self._variables
        secrets, own, exports = [*step.secrets], dict[str, str](), list[str]()

        def is_relevant(name: str) -> bool:
            is_for_tools = step.network and re.fullmatch(command_table().tool_variables, name)
            return bool(step.is_opaque or is_for_tools or re.search(rf"\b{name}\b", step.script))

        for name, value in step.variables.items():
            named = [one for one in unknown_names(value) if one in self.reading.secrets]
            if not is_relevant(name) or (named and not step.is_opaque and name not in step.script):
                continue
            secrets += named
            is_a_part = unknown(name) in value and {*value.split(":")} <= {*final.get(name, "").split(":")}
            if value == unknown(name) or is_a_part or (final.get(name) == value and not named):
                continue
            if is_known(value) and not references(value):
                own[name] = value
            else:
                exports.append(f"export {assignment(name, value)}")
        secrets += (name for name in self.reading.secrets if re.search(rf"\$\{{?{name}\b", step.script))
        base = self.draft.variables.of_the_base
        later = [
            name
            for name in env
            if name in final and name not in step.variables and is_relevant(name) and name not in ("LANG", *base)
        ]
        own |= {"HOME": "/root"} if "HOME" in env and "HOME" not in step.variables and not step.user else {}
        own.pop("PATH", None)
        return own, [*([f"unset {' '.join(later)}"] if later else []), *exports], [*dict.fromkeys(secrets)]


def _as_text(value: str) -> str:
    """envkiln refuses what looks like a variable, unless its `$` is doubled."""
    for typed in set(references(value)):
        value = value.replace(typed, f"${typed}")
    return spelled(value)


def _as_options(keys: dict[str, str]) -> Iterator[str]:
    uid, _, gid = keys.get("owner", "0:0").partition(":")
    yield f"-o {uid} -g {gid} -m {keys.get('mode', '755')}"


def _lineage(path: str) -> list[str]:
    """Return the folders above a path from the top down, and then the path."""
    parts = path.strip("/").split("/")
    return [posixpath.join("/", *parts[:depth]) for depth in range(1, len(parts) + 1)]
