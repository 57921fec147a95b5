"""Turns the draft of the final stage into the keys of an environment, except for its packages and axes."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from envkiln.base.errors import Origin
from envkiln.lock.importing.dockerfile.drafting.draft import Draft, Reading
from envkiln.lock.importing.dockerfile.drafting.python_packages import local_projects, matches_host_folder
from envkiln.lock.importing.dockerfile.writing.file_keys import FileKeys
from envkiln.lock.importing.dockerfile.writing.python_links import python_links, what_runs
from envkiln.lock.importing.dockerfile.writing.settings import SettingKeys
from envkiln.lock.importing.dockerfile.writing.step_keys import StepKeys

_SETTINGS = ("workdir", "user", "entrypoint", "command", "stop_signal", "healthcheck")


def find_wrongly_lifted_commands(draft: Draft, reading: Reading) -> None:
    python = draft.python
    reading.must_be_steps.update(
        draft.lone_groups.values(), (python.uninstalled_by[name] for name in python.pulled_back)
    )
    settings = str([*draft.variables.env.values(), *(one.value for one in draft.keys.values())])
    for entry in (one for one in draft.placed if one.is_consumed):
        if entry.build and entry.path in settings:
            reading.must_be_steps |= entry.consumed_by
        elif not entry.build:
            reading.note(
                entry.line,
                f"{entry.path} is left out of the image, "
                "since it was only used to install packages that are now locked",
            )
    for folder, key in python.editable.items():
        added = [one for one in draft.below(folder) if one.kind != "folder" and one.path != folder]
        # An editable install can be locked only if the folder in the image matches the project's folder on the host.
        project = draft.at(f"{folder}/pyproject.toml") or draft.at(f"{folder}/setup.py")
        host = project.host.parent if project and project.host else None
        if not all(one.host for one in added) or (host and not matches_host_folder(draft, folder, host)):
            reading.must_be_steps.add(key)
    for key, options in python.options_by.items():
        if not all(options <= others for others in python.options_by.values()):
            reading.must_be_steps.add(key)
    # A step can't list an unnamed project under `reads`, so it sees every file. That is wrong if more files are copied
    # after the step, and then the project's install must stay a step.
    last = max((one.after_steps for one in draft.placed if not one.is_below_steps), default=0)
    for name, line in local_projects(draft, Origin(reading.file)):
        if not name and any(step.is_opaque and step.line >= line for step in draft.steps[:last]):
            reading.must_be_steps.add(python.projects_by[line])


@dataclass
class EnvironmentKeys:
    draft: Draft
    reading: Reading
    has_missing_paths: bool = True
    """Whether to include paths that don't exist yet. Leaving them out lets the rest of the environment be validated."""

    @cached_property
    def what_runs(self) -> str:
        return what_runs(self.draft)

    def runs(self, program: str) -> bool:
        return bool(re.search(rf"(?<![\w.-]){re.escape(program)}\s", self.what_runs))

    def keys(self) -> dict[str, Any]:
        draft, settings = self.draft, SettingKeys(self.draft, self.reading, self.what_runs).keys()
        files = FileKeys(draft, python_links(draft, self.what_runs), self.has_missing_paths)
        return {
            "accounts": draft.accounts,
            "certificates": [*{one.value: one for one in draft.lists["certificates"] if one.value.exists()}.values()],
            **settings,
            "files": files.files(),
            "models": [*draft.models.values()],
            "sources": files.sources(),
            "run": [*StepKeys(draft, self.reading, files, settings["env"]).steps()],
            "checks": draft.checks,
            **{key: draft.keys[key] for key in _SETTINGS if key in draft.keys},
            **{key: [*{one.value: one for one in draft.lists[key]}.values()] for key in ("ports", "volumes")},
        }
