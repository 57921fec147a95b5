"""Turns the draft of the last stage into the keys of an environment, but for its Python packages and its axes."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from envkiln.base.errors import Origin
from envkiln.lock.importing.dockerfile.drafting.draft import Draft, Reading
from envkiln.lock.importing.dockerfile.drafting.python_packages import lies_as_on_the_host, local_projects
from envkiln.lock.importing.dockerfile.writing.file_keys import FileKeys
from envkiln.lock.importing.dockerfile.writing.python_links import python_links, what_runs
from envkiln.lock.importing.dockerfile.writing.settings import SettingKeys
from envkiln.lock.importing.dockerfile.writing.step_keys import StepKeys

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
        added = [one for one in draft.below(folder) if one.kind != "folder" and one.path != folder]
        # Python imports from this very folder only if all of it was copied.
        project = draft.at(f"{folder}/pyproject.toml") or draft.at(f"{folder}/setup.py")
        host = project.host.parent if project and project.host else None
        if not all(one.host for one in added) or (host and not lies_as_on_the_host(draft, folder, host)):
            reading.regrets.add(key)
    for key, options in python.options_by.items():
        if not all(options <= others for others in python.options_by.values()):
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
