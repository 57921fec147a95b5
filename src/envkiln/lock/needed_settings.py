"""Collects the environment variables and small files that a cell's packages need, such as a headless back end."""

from collections.abc import Sequence

from envkiln.lock.environment.resolver import EnvironmentResolver
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.needs import Need


def needed_settings(
    resolver: EnvironmentResolver, lock: Lock, needs: Sequence[tuple[str, Need]]
) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Return the environment variables and small files that the cell's packages need, with notes for the user.

    They become the lock's `needed_variables` and `needed_files`. `needs` are the needs.yaml entries that apply to the
    cell, each with its package's name.
    """
    cell, rules = resolver.cell, resolver.cell.rules.needed_settings
    wanted = [(name, str(variable), str(value)) for name, need in needs for variable, value in need.variables.items()]
    if cell.cuda and (folders := resolver.gpu_libraries.folders(_site_packages(cell, lock))):
        wanted.append(("a wheel that loads NVIDIA's libraries", "LD_LIBRARY_PATH", ":".join(folders)))
    variables: dict[str, str] = {}
    notes: dict[tuple[str, str], str] = {}
    for name, variable, value in wanted:
        if not rules:
            note = f"{name} needs {value} in {variable}, which a lock of edition {cell.edition} doesn't set"
        elif separator := rules.lists.get(variable):
            items = [*variables.get(variable, "").split(separator), *value.split(separator)]
            variables[variable] = separator.join(dict.fromkeys(filter(None, items)))
            note = f"{value} is added to {variable} for {name}, unless `env` sets it"
        elif variables.setdefault(variable, value) == value:
            note = f"{variable} is set to {value} for {name}, unless `env` sets it"
        else:
            note = f"{name} needs {variable} to be {value}, and another package needs {variables[variable]}"
        notes.setdefault((variable, value), note)
    files = {str(path): str(text) for _, need in needs for path, text in need.files.items() if rules}
    # A parent's image already has these files, or its author has replaced them on purpose.
    inherited = parent.lock.needed_files if (parent := cell.parent) and parent.has_layers else {}
    files = {path: text for path, text in files.items() if path not in inherited}
    fields = {"needed_variables": dict(sorted(variables.items())), "needed_files": dict(sorted(files.items()))}
    return fields, [*notes.values()]


def _site_packages(cell: Cell, lock: Lock) -> str:
    if lock.base and (own := lock.base.python):
        return f"{own.prefix}/{own.site_packages}"
    stated = next(package.site_packages for package in lock.conda if package.name == "python")
    return f"{cell.conda_prefix}/{stated or f'lib/python{cell.python_series}/site-packages'}"
