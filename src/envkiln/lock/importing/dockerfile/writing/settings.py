"""The variables and the labels of an environment. No shell reads their values."""

import re
from dataclasses import dataclass

from envkiln.base.references import references
from envkiln.lock.importing.dockerfile.drafting.draft import Draft, Reading, Said
from envkiln.lock.importing.dockerfile.drafting.variables import spelled, unknown, unknown_names
from envkiln.model.paths import CONDA_PREFIX, SYSTEM_PATH

_FOR_RUNNING = {
    "uv": {"UV_PROJECT_ENVIRONMENT": CONDA_PREFIX, "UV_NO_SYNC": "1"},
    "poetry": {"POETRY_VIRTUALENVS_CREATE": "false"},
}
"""With these, `uv run` and `poetry run` use the cell's Python as it is."""


@dataclass
class SettingKeys:
    draft: Draft
    reading: Reading
    running: str

    def keys(self) -> dict[str, dict[str, Said]]:
        draft, env, prepend = self.draft, dict[str, Said](), dict[str, Said]()
        for name, value in draft.variables.env.items():
            line, folders = draft.env_lines[name], [folder for folder in value.split(":") if folder]
            if name == "PATH" or (unknown(name) in folders and name not in self.reading.secrets):
                if found := self._folders(name, folders, line):
                    prepend[name] = Said(found, line)
            elif name in ("CUDA_HOME", "CUDA_PATH") and draft.lists["features"]:
                self.reading.note(line, f"{name} is left to the feature jit, whose nvcc is in {CONDA_PREFIX}")
            elif not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                hint = "name it with letters, digits and _"
                raise self.reading.error(line, f"the variable '{name}' has no equivalent", hint)
            else:
                env |= self._as_typed(name, Said(value, line))
        for tool, variables in _FOR_RUNNING.items():
            if draft.python.file and not draft.uses_base_python and f"{tool} run" in self.running:
                env |= {name: Said(value, draft.python.file.line) for name, value in variables.items()}
        for step in (one for one in draft.steps if re.search(r"update-ca-cert|ca-certificates\.crt", one.words)):
            # Docker's Python read the system's store, and conda's has one of its own.
            if not (draft.uses_base_python or draft.python.has_conda):
                env.setdefault("SSL_CERT_FILE", Said("/etc/ssl/certs/ca-certificates.crt", step.line))
        labels = dict(item for name, one in draft.labels.items() for item in self._as_typed(name, one).items())
        return {"env": env, "prepend": prepend, "labels": labels}

    def _as_typed(self, name: str, said: Said) -> dict[str, Said]:
        value, names = said.value, unknown_names(said.value)
        if secrets := [one for one in names if one in self.reading.secrets]:
            text = f"{name} is left out, since everyone who pulls the image could read {secrets[0]}; set it at run time"
            self.reading.note(said.line, text)
            return {}
        if names:
            self.reading.note(said.line, f"{name} needs the base's {names[0]}; write its value in place of the name")
        # envkiln refuses what looks like a variable, unless its `$` is doubled.
        for typed in set(references(value)):
            value = value.replace(typed, f"${typed}")
        return {name: Said(spelled(value), said.line)}

    def _folders(self, name: str, folders: list[str], line: int) -> list[str]:
        """Return the folders to put first. Those of the system and of Python are on PATH anyway."""
        draft, system = self.draft, SYSTEM_PATH.split(":")
        prefixes = () if draft.uses_base_python else (CONDA_PREFIX, *draft.python.prefixes)
        usual = {unknown(name), *([*system, *(f"{prefix}/bin" for prefix in prefixes)] if name == "PATH" else [])}
        place = folders.index(unknown(name)) if unknown(name) in folders else len(folders)
        before, after = (
            [spelled(one) for one in dict.fromkeys(part) if one.rstrip("/") not in usual]
            for part in (folders[:place], folders[place:])
        )
        if after and name == "PATH" and not draft.is_on_a_base:
            return [*before, f"{CONDA_PREFIX}/bin", *system, *after]
        if after:
            self.reading.note(line, f"{name} gets {', '.join(after)} before the base's folders, and not after them")
        return [*before, *after]
