"""Writes the `run` steps of an imported environment, giving each the files and variables it saw in the Dockerfile."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from envkiln.base.errors import Origin
from envkiln.base.references import references
from envkiln.lock.importing.dockerfile.drafting.draft import Draft, DraftStep, Placed, Reading, Traced, is_within
from envkiln.lock.importing.dockerfile.drafting.python_packages import local_projects
from envkiln.lock.importing.dockerfile.drafting.step_script import assignment
from envkiln.lock.importing.dockerfile.drafting.tables import command_table
from envkiln.lock.importing.dockerfile.drafting.variables import is_known, unknown, unknown_names
from envkiln.lock.importing.dockerfile.writing.file_keys import FileKeys


@dataclass
class StepKeys:
    draft: Draft
    reading: Reading
    files: FileKeys
    env: dict[str, Traced]

    def steps(self) -> Iterator[Traced]:
        draft = self.draft
        projects = local_projects(draft, Origin(self.reading.file))
        laid: set[str] = set()
        for number, step in enumerate(draft.steps):
            if not step.script:
                continue
            reads, folders = self._reads(step, number)
            owned = [one for one in folders if one.keys]
            if owned:
                lines = (f"install -d {_as_options(one.keys)} {shlex.quote(one.path)}" for one in owned)
                yield Traced({"script": "\n".join(lines), "user": "root", "reads": []}, owned[0].line)
            plain = [one.path for one in folders if not one.keys and not is_within(step.workdir, one.path)]
            plain = [path for path in plain if not any(is_within(read, path) for read in reads)]
            reads += self.files.links
            seen = [
                name for name, line in projects if step.is_opaque and self.files.has_missing_paths and line <= step.line
            ]
            reads += filter(None, seen)
            # A step also sees the files that earlier steps read, so don't list those again.
            reads = [one for one in reads if one not in laid]
            laid.update(reads)
            start = [f"mkdir -p {shlex.join(plain)}"] if plain else []
            if step in self.files.early_folders:
                start.append(f"rmdir --ignore-fail-on-non-empty {shlex.join(self.files.early_folders[step])}")
            env, exports, secrets = self._step_variables(step)
            keys = {
                "script": "\n".join([*start, *exports, step.script]),
                "env": env,
                "secrets": secrets,
                "network": step.network,
            }
            usual = draft.keys["workdir"].value if "workdir" in draft.keys else "/"
            keys |= {"workdir": step.workdir if step.workdir != usual else "", "user": step.user or "root"}
            yield Traced(
                {key: value for key, value in keys.items() if value} | ({"reads": reads} if all(seen) else {}),
                step.line,
            )

    def _reads(self, step: DraftStep, number: int) -> tuple[list[str], list[Placed]]:
        """Return the copied paths that an imported step reads, and the empty folders to create for it.

        Those are folders that existed at this step in the Dockerfile, but that only later lines fill.
        """
        read = [one for one in step.reads if one in self.files.placed and not one.is_below_steps]
        known = {path for one in self.files.placed if one.after_steps <= number or one in read for path in one.contents}
        later = [
            one for one in self.files.placed if one.after_steps > number and one not in read and not one.is_below_steps
        ]
        unseen = {path for one in later for path in one.contents or [one.path]} - known
        unseen = {folder for path in unseen for folder in _lineage(path)}
        paths, folders = list[str](), list[Placed]()
        for entry in read:
            if entry.kind == "folder" and (
                entry.path in unseen or (not entry.keys and self.files.is_made_anyway(entry))
            ):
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
        """Return the `env`, the shell lines and the secrets that give a step the variables it had in the Dockerfile.

        By default a step sees the image's final variables, which may differ from those at its own line.
        """
        final, env = self.draft.variables.env, self.env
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
        later = [name for name in env if name in final and name not in step.variables and is_relevant(name)]
        own |= {name: base[name] for name in later if name in base and is_known(base[name]) and name != "HOME"}
        own |= {"HOME": "/root"} if "HOME" in later and not step.user else {}
        later = [name for name in later if name not in ("LANG", *base)]
        own.pop("PATH", None)
        return own, [*([f"unset {' '.join(later)}"] if later else []), *exports], [*dict.fromkeys(secrets)]


def _as_options(keys: dict[str, str]) -> str:
    uid, _, gid = keys.get("owner", "0:0").partition(":")
    return f"-o {uid} -g {gid} -m {keys.get('mode', '755')}"


def _lineage(path: str) -> list[str]:
    """Return the folders above a path from the top down, and then the path."""
    parts = path.strip("/").split("/")
    return [posixpath.join("/", *parts[:depth]) for depth in range(1, len(parts) + 1)]
