"""Rejects `$NAME` in settings that no shell reads. A Dockerfile would expand it, so users may expect envkiln to."""

from collections.abc import Mapping

from envkiln.base.references import references, refers_to_itself, unescaped
from envkiln.model.editions import Edition
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.spec.language.source import Check, Source, Step


def require_no_references(cell: Cell) -> None:
    if not cell.rules.refuses_references:
        return
    spec = cell.spec
    for name, value in spec.env.items():
        if refers_to_itself(name, value):
            hint = f"to add folders to it, write `prepend: {{{name}: [FOLDER]}}`; otherwise write out its whole value"
            raise cell.error(f"sets {name} from itself, but envkiln doesn't expand variables", hint=hint, at=value)
    for value in [*spec.env.values(), *spec.labels.values()]:
        for found in references(value):
            hint = f"write the value itself, or ${found} if you mean that text literally"
            cause = f"has {found} in `env` or `labels`, but envkiln doesn't expand variables"
            raise cell.error(cause, hint=hint, at=value)
    folders = (folder for folders in spec.prepend.values() for folder in folders)
    for path in filter(None, [*folders, *spec.files, *spec.downloads, *spec.volumes, spec.workdir]):
        for found in references(path):
            cause = f"has {found} in a path, but envkiln doesn't expand variables"
            raise cell.error(cause, hint="write out the path", at=path)
    scripts: list[Step | Source | Check] = [
        *spec.run,
        *spec.sources.values(),
        *spec.pip_builds.values(),
        *spec.checks.values(),
    ]
    for name, own in (variable for script in scripts for variable in script.env.items()):
        # Allow a value that is just `$NAME`, since a script may want that text in order to expand it later.
        if own and (refers_to_itself(name, own) or any("{" in found or found != own for found in references(own))):
            hint = f'write `export {name}="{own}"` in a script, or write out its whole value'
            cause = f"sets {name} from a variable under `env`, but envkiln doesn't expand variables"
            raise cell.error(cause, hint=hint, at=own)


def as_meant(values: Mapping[Text, Text], edition: Edition) -> dict[str, str]:
    """Return the variables or labels as they go into the image, with `$$` unescaped in editions that support it."""
    return {str(name): unescaped(text) if edition.refuses_references else str(text) for name, text in values.items()}
