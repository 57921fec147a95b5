"""Reads pixi.toml. The `groups` key selects one of its environments."""

import re
from pathlib import Path

from envkiln.spec.imported.lines.choices import known_names, note_of_others
from envkiln.spec.imported.lines.declared import Declared, UserFile
from envkiln.spec.imported.local_projects import LocalProjects
from envkiln.spec.imported.pixi.environment import ManifestEnvironment, environments_of
from envkiln.spec.imported.pixi.tables import take_pixi
from envkiln.spec.imported.projects.pip_collector import PipCollector
from envkiln.spec.imported.projects.toml_values import parse_toml

DESCRIPTION = "pixi.toml"
RANK = 45
LARGEST_MB = 1
NAMES = ("pixi.toml",)

_WORKSPACE = re.compile(r"^\[(workspace|project)\].*\n(?:(?!\[).*\n)*?channels\s*=", re.MULTILINE)


def recognises(path: Path, text: str) -> bool:
    return path.name in NAMES or (path.suffix == ".toml" and bool(_WORKSPACE.search(text)))


def read(file: UserFile) -> Declared:
    manifest = parse_toml(file.path, file.text)
    known_names(file.extras, (), "extra", file.path.name)
    environment = ManifestEnvironment.chosen(manifest, file.platform, file.groups)
    if not (workspace := environment.workspace):
        raise manifest.error("the file has no [workspace]", "name the pixi.toml of the workspace that it is in")
    environment.check()
    manifest.marks.tool = "pixi"
    lines = PipCollector(Declared(name=workspace["name"].text("") or None, documents=[manifest.marks]), file.platform)
    take_pixi(environment, LocalProjects(lines), file.rules)
    lines.declared.notes += note_of_others(environment=(environments_of(manifest), ["default", environment.name]))
    return lines.finish()
