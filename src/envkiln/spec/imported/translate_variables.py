"""Translates an imported file's environment variables.

People write them for a shell, but an image does not expand them.
"""

import re

from envkiln.base.references import references
from envkiln.model.paths import CONDA_PREFIX
from envkiln.spec.imported.translation import Translation
from envkiln.spec.language.document import Text


def translate_variables(into: Translation) -> None:
    for name, typed in into.file.declared.env.items():
        at, value = typed.origin, re.sub(r"\$(CONDA_PREFIX\b|\{CONDA_PREFIX\})", CONDA_PREFIX, typed)
        folders = value.split(":")
        others = [Text(folder, at) for folder in folders if folder and folder not in (f"${name}", f"${{{name}}}")]
        if into.file.rules.is_secret(name, value):
            into.note(at, f"{name} is left out, since everyone who pulls the image could read it; set it at run time")
        elif into.file.rules.refuses_references and (unknown := references(":".join(others))):
            into.note(
                at,
                f"{name} is left out, since there is no shell to expand {unknown[0]}; set it under `env` in the matrix",
            )
        elif name == "PATH" or (len(others) < len(folders) and "$" in value):
            into.prepend[name] = others
            into.note(at, f"these folders are prepended to the image's {name}")
        else:
            into.env[name] = Text(value, at)
            if "$" in typed:
                into.note(
                    at, f"$CONDA_PREFIX is expanded in {name}, but other variables are not, since no shell reads it"
                )
