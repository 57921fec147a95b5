"""Refuses a solution in which an installed file doesn't match its requirement's `--hash`."""

from envkiln.lock.environment.inherited import PARENT
from envkiln.lock.environment.resolver import EnvironmentResolver
from envkiln.spec.language.requirements import requirement_name


def require_hashes(resolver: EnvironmentResolver) -> None:
    cell = resolver.cell
    for line, allowed in resolver.hashes.items():
        project = requirement_name(line)
        if (chosen := resolver.installed.get(project)) and chosen.candidate.file:
            if not resolver.pip.files.has_one_of(chosen.candidate, allowed):
                pin = resolver.pip.pin(chosen)
                hint = f"add --hash=sha256:{pin.sha256} if you trust it"
                raise cell.error(f"needs {pin.file}, which matches no --hash of the requirement", hint=hint, at=line)
        elif project in resolver.solution and cell.rules.imports.checks_every_hash:
            if project in resolver.checked_before_cpu_build and project in resolver.conda.companions:
                continue
            holder = "its base" if cell.spec.base_python else "conda"
            holder = "an address" if chosen else PARENT if project in resolver.solvers.parent.built else holder
            cause = f"has {project} from {holder}, so the requirement's --hash can't be checked"
            is_of_a_file = line.origin.file in cell.spec.user_files
            how = f"leave the line out with `without: [{project}]`" if is_of_a_file else "remove the hash"
            raise cell.error(cause, hint=f"to keep that {project}, {how}", at=line)
