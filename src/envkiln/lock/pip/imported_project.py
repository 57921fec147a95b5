"""Stops a local project's metadata from restoring requirements that were changed when its own file was imported."""

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envkiln.lock.pip.candidate import CoreMetadata
from envkiln.spec.cell import Cell
from envkiln.spec.imported.translation import Translation
from envkiln.spec.language.direct import Direct
from envkiln.spec.language.requirements import requirement_name


def as_imported(metadata: CoreMetadata, direct: Direct, cell: Cell) -> CoreMetadata:
    """Return a local project's metadata, adjusted to match its imported requirements file.

    Requirements that the import left out are dropped. Those that it changed lose their version bounds.
    """
    if direct.kind != "folder" or direct.place.origin.file in cell.spec.user_files:
        return metadata
    folder, lines = direct.place.as_path().resolve(), list(metadata.requires)
    for translation in (one for one in cell.translations if one.file.path.resolve().is_relative_to(folder)):
        changed, kept = _changed(translation), {line.name for line in translation.pip}
        lines = [line for line in lines if requirement_name(line) not in changed - kept]
        lines = [_by_name_alone(line) if requirement_name(line) in changed else line for line in lines]
    return metadata._replace(requires=tuple(lines))


def _changed(translation: Translation) -> set[str]:
    """Return the projects whose requirements the import changed or left out.

    In an imported lock file every project counts, because that file has already resolved the extras.
    """
    file, taken = translation.file, {line.text for line in translation.pip}
    names = {line.name for line in file.pip if line.name and (file.declared.is_lock or line.text not in taken)}
    return names | set(map(canonicalize_name, file.asked.without))


def _by_name_alone(line: str) -> str:
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        return line
    return f"{requirement.name} ; {requirement.marker}" if requirement.marker else requirement.name
