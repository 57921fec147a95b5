"""Writes the `files` and `sources` keys of an imported environment."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from envkiln.lock.importing.dockerfile.drafting.draft import Draft, DraftStep, Placed, Traced, is_within
from envkiln.lock.importing.dockerfile.drafting.naming import pattern_for, source_name
from envkiln.lock.importing.dockerfile.drafting.python_packages import project_name


@dataclass
class FileKeys:
    draft: Draft
    links: dict[str, Traced]
    has_missing_paths: bool

    @cached_property
    def placed(self) -> list[Placed]:
        present = (one for one in self.draft.placed if self.has_missing_paths or not one.host or one.host.exists())
        return [one for one in present if not (one.is_consumed and one.kind in ("download", "wheels"))]

    def files(self) -> dict[str, Traced]:
        files, folders = dict(self.links), dict[str, str]()
        for entry in (one for one in self.placed if one.kind != "checkout"):
            if entry.kind == "folder" and not entry.keys and self.is_made_anyway(entry):
                continue
            keys = {"from": entry.host, **entry.keys} if entry.host else entry.keys
            if entry.matrix_folder:
                keys = keys | {"exclude": [*dict.fromkeys([*keys.get("exclude", ()), *entry.matrix_folder])]}
            traced = Traced(entry.host if [*keys] == ["from"] else keys, entry.line)
            if not entry.is_folder:
                files.pop(entry.path, None)
                files[entry.path] = traced
                continue
            # A folder must keep its owner and mode when files are copied into it, so its own entry comes last.
            spelling = folders.pop(entry.path, "") if entry.host else ""
            own = files.pop(spelling, None)
            files[path := _free_spelling(entry.path, files, may_be_a_file=entry.may_be_a_file)] = traced
            if own and not own.value.items() <= keys.items():
                files[path := _free_spelling(entry.path, files)] = own
            if "from" not in keys or files[path] is own:
                folders[entry.path] = path
        return files

    def is_made_anyway(self, folder: Placed) -> bool:
        others = (*(one.path for one in self.placed if one is not folder), *self.links)
        is_the_workdir = is_within(self.draft.folder, folder.path) and "workdir" in self.draft.keys
        return any(is_within(path, folder.path) for path in others) or (is_the_workdir and not self.early_folders)

    def sources(self) -> dict[str, Traced]:
        sources = dict(self.draft.builds)
        settings = dict(self.draft.python.builds)

        def adjust(name: str, line: int, **keys: Any) -> None:
            settings[name] = Traced((settings[name].value if name in settings else {}) | keys, line)

        for entry in (one for one in self.placed if one.kind == "checkout"):
            if name := entry.keys.get("installed_as"):
                adjust(name, entry.line, prefix=entry.path)
                continue
            keys = {"git": entry.keys["git"], "ref": entry.keys["ref"], "builder": "checkout", "prefix": entry.path}
            sources[source_name(f"{entry.path}-checkout", [*sources])] = Traced(keys, entry.line)
        # An editable install puts the project's folder into the image. That folder must be at the same path as in
        # Docker, and contain only the files that Docker copied.
        for folder, parts in self.draft.python.editable_parts.items():
            copies = [one for one in self.placed if one.host]
            hosts = [*parts, *(one.host for one in copies if one.host)]
            whole = next((one for one in copies if one.host == folder and "exclude" not in one.keys), None)
            if not (name := project_name(folder)):
                continue
            if whole and whole.path in self.draft.python.editable and whole.path != "/":
                adjust(name, whole.line, prefix=whole.path)
                if whole.matrix_folder:
                    adjust(name, whole.line, exclude=whole.matrix_folder)
            elif not any(map(folder.is_relative_to, hosts)):
                names = {host.relative_to(folder).parts[0] for host in hosts if host.is_relative_to(folder)}
                adjust(name, 0, exclude=["/*", *(f"!{pattern_for(one)}" for one in sorted(names))])
        return sources | settings

    @cached_property
    def early_folders(self) -> dict[DraftStep, list[str]]:
        """The folders that a step must `rmdir` first, because in Docker they didn't exist yet, keyed by step.

        envkiln creates the final working directory before all steps, even if the Dockerfile created it later. Only the
        first step that mentions such a folder removes it.
        """
        made = [one for one in self.draft.placed if one.kind == "folder" and is_within(self.draft.folder, one.path)]
        for number, step in enumerate(self.draft.steps):
            early = [one.path for one in made if one.after_steps > number]
            if any(is_within(path, folder) for path in step.touches for folder in early):
                return {step: sorted(early, reverse=True)}
        return {}


def _free_spelling(path: str, taken: dict[str, Traced], *, may_be_a_file: bool = False) -> str:
    """Return a spelling of `path`, such as `/app/` or `/app/./`, that is not yet a key of `taken`.

    YAML keys must be unique, but several entries can have the same folder as their destination.
    """
    others = (path.rstrip("/") + "/." * number + "/" for number in itertools.count())
    return next(one for one in itertools.chain([] if may_be_a_file else [path], others) if one not in taken)
