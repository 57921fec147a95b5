"""Reads cloud.yaml into machines."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from envkiln.base.errors import ErrorCollector, InputError, shown
from envkiln.base.platforms import AMD64, PLATFORMS, Platform
from envkiln.ship.cloud.machine.sections import CLOUDS, CloudFile, MachineEntry
from envkiln.ship.cloud.machine.systems import MachineSystem, cloud_facts
from envkiln.spec.language.document import Table, Text, read_document
from envkiln.spec.language.fields import valid_part


@dataclass(frozen=True)
class Machine:
    name: Text
    spec: MachineEntry

    @property
    def platform(self) -> Platform:
        return PLATFORMS[self.spec.platform] if self.spec.platform else AMD64

    @property
    def system(self) -> MachineSystem:
        return cloud_facts().systems[self.spec.os]

    @property
    def clouds(self) -> list[str]:
        wanted = CLOUDS if self.spec.clouds is None else self.spec.clouds
        return [name for name in CLOUDS if name in wanted and getattr(self.spec, name)]

    def error(self, cause: str, *, hint: str, at: object = None) -> InputError:
        """Return an error about this machine, located at the YAML value `at`, or else at the machine's name."""
        return InputError(f"machine '{self.name}': {cause}", hint=hint, origin=getattr(at, "origin", self.name.origin))


def read_machines(path: Path) -> list[Machine]:
    if not path.exists():
        raise InputError(
            f"there is no {shown(path)}",
            hint="create it, or give another with --config; see docs/integrations/machine-images.md in the manual",
        )
    errors = ErrorCollector()
    document = read_document(path, errors)
    sections: dict[str, Any] = dict(document.items())
    defaults, entries = sections.get("defaults"), sections.get("machines")
    if isinstance(defaults, Table) and isinstance(entries, Table):
        entries.update({name: _merged(defaults, entry or Table()) for name, entry in entries.items()})
    file, rest = valid_part(CloudFile, document, errors)
    machines = [Machine(name, spec) for name, spec in file.machines.items()] if file else []
    if not (machines or errors):
        raise InputError("there are no machines", hint="add one under `machines`", origin=document.origin)
    valid = dict[str, Any](rest.items()).get("machines", {})
    # A machine with an invalid value has lost that value, so the checks below could fail for no other reason.
    for machine in (one for one in machines if valid[one.name] == sections["machines"][one.name]):
        for name in machine.spec.clouds or ():
            if name not in machine.clouds:
                errors.add(machine.error(f"there are no settings for {name}", hint=f"add a section `{name}:`", at=name))
        if not (machine.clouds or machine.spec.clouds):
            errors.add(
                machine.error("it has no cloud to build on", hint=f"add one of the sections {', '.join(CLOUDS)}")
            )
    errors.raise_if_any()
    return machines


def _merged(default: Any, own: Any) -> Any:
    """Return `own` merged over `default`. Mappings are merged, and any other value replaces the default."""
    if not (isinstance(default, Table) and isinstance(own, Table)):
        return own
    merged = Table({key: _merged(default.get(key), value) for key, value in own.items()})
    merged.update({key: value for key, value in default.items() if key not in own})
    merged.origin = getattr(own, "origin", default.origin)
    return merged
