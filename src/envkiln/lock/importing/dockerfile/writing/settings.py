"""Writes the `env`, `prepend` and `labels` keys of an imported environment. No shell expands their values."""

import re
from dataclasses import dataclass

from envkiln.base.references import references
from envkiln.lock.importing.dockerfile.drafting.draft import Draft, Reading, Traced
from envkiln.lock.importing.dockerfile.drafting.variables import spelled, unknown, unknown_names
from envkiln.model.paths import CONDA_PREFIX, SYSTEM_PATH

_FOR_RUNNING = {
    "uv": {"UV_PROJECT_ENVIRONMENT": CONDA_PREFIX, "UV_NO_SYNC": "1"},
    "poetry": {"POETRY_VIRTUALENVS_CREATE": "false"},
}
"""The variables that make `uv run` and `poetry run` use the cell's Python environment without changing it."""


@dataclass
class SettingKeys:
    draft: Draft
    reading: Reading
    running: str

    def keys(self) -> dict[str, dict[str, Traced]]:
        draft, env, prepend = self.draft, dict[str, Traced](), dict[str, Traced]()
        for name, value in draft.variables.env.items():
            line, folders = draft.env_lines[name], [folder for folder in value.split(":") if folder]
            if name == "PATH" or (unknown(name) in folders and name not in self.reading.secrets):
                if found := self._folders(name, folders, line):
                    prepend[name] = Traced(found, line)
            elif name in ("CUDA_HOME", "CUDA_PATH") and draft.lists["features"]:
                self.reading.note(
                    line, f"this value of {name} is left out, since the feature jit installs nvcc in {CONDA_PREFIX}"
                )
            elif not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                hint = "rename it, using only letters, digits and _"
                raise self.reading.error(line, f"'{name}' is not a valid variable name in envkiln", hint)
            else:
                env |= self._as_typed(name, Traced(value, line))
        for tool, variables in _FOR_RUNNING.items():
            if draft.python.file and not draft.uses_base_python and f"{tool} run" in self.running:
                env |= {name: Traced(value, draft.python.file.line) for name, value in variables.items()}
        for step in (one for one in draft.steps if re.search(r"update-ca-cert|ca-certificates\.crt", one.words)):
            # The Dockerfile's Python used the system's certificate store, but conda's Python has its own. So point it
            # at the system's.
            if not (draft.uses_base_python or draft.python.has_conda):
                env.setdefault("SSL_CERT_FILE", Traced("/etc/ssl/certs/ca-certificates.crt", step.line))
        labels = dict(item for name, one in draft.labels.items() for item in self._as_typed(name, one).items())
        return {"env": env, "prepend": prepend, "labels": labels}

    def _as_typed(self, name: str, traced: Traced) -> dict[str, Traced]:
        value, names = traced.value, unknown_names(traced.value)
        if secrets := [one for one in names if one in self.reading.secrets]:
            text = f"{name} is left out, since everyone who pulls the image could read {secrets[0]}; set it at run time"
            self.reading.note(traced.line, text)
            return {}
        if names:
            self.reading.note(
                traced.line,
                f"{name} refers to {names[0]} of the base image, whose value is unknown; "
                "write that value into the matrix",
            )
        # envkiln rejects text that looks like a variable reference, so escape it by doubling the `$`.
        for typed in set(references(value)):
            value = value.replace(typed, f"${typed}")
        return {name: Traced(spelled(value), traced.line)}

    def _folders(self, name: str, folders: list[str], line: int) -> list[str]:
        """Return the folders to list under `prepend` for a search path such as PATH.

        The system's and Python's folders are omitted where possible, since they are on PATH anyway.
        """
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
            self.reading.note(
                line,
                f"{name} lists {', '.join(after)} before the base image's folders, whereas Docker listed them after",
            )
        return [*before, *after]
