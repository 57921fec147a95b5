"""Checks whether packages in the user's home would override the image's, under a runtime that mounts the home."""

import re
from collections.abc import Iterator

from envkiln.judge.audit.evidence.view import View
from envkiln.model.findings import Finding
from envkiln.model.paths import START_HOOK

IDS = ("user-site",)


def findings(view: View) -> Iterator[Finding]:
    python = view.on_path("python3") or view.on_path("python")
    if not python or view.env.get("PYTHONNOUSERSITE") or view.env.get("PYTHONUSERBASE"):
        return
    prefix = python.rpartition("/bin/")[0]
    config = view.tree.file(f"{prefix}/pyvenv.cfg")
    if config and not re.search(r"include-system-site-packages *= *true", config.text):
        return
    sites = {one.folder for one in view.distributions if one.folder.startswith(f"{prefix}/")}
    if sites and not any(view.tree.file(f"{site}/{START_HOOK}.pth") for site in sites):
        problem = "Apptainer mounts the user's home, so the packages in ~/.local will override the image's packages"
        fix = "set PYTHONNOUSERSITE=1, if nothing runs `pip install --user` (in a matrix: `env: {PYTHONNOUSERSITE: 1}`)"
        fix = "run `envkiln lock --upgrade`; edition 2 keeps the two apart" if view.is_ours else fix
        yield Finding("user-site", "warning", python, problem, fix, use="apptainer")
