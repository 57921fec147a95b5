"""A project that is installed beside its own imported file must not bring back the lines that the import changed."""

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envkiln.lock.pip.candidate import CoreMetadata
from envkiln.spec.cell import Cell
from envkiln.spec.imported.translation import Translation
from envkiln.spec.language.direct import Direct
from envkiln.spec.language.requirements import requirement_name


def as_imported(metadata: CoreMetadata, direct: Direct, cell: Cell) -> CoreMetadata:
    """Drop the requirements that `without` or the translation left out, and leave changed ones to the file's lines."""
    if direct.kind != "folder" or direct.place.origin.file in cell.spec.user_files:
        return metadata
    folder, lines = direct.place.as_path().resolve(), list(metadata.requires)
    for translation in (one for one in cell.translations if one.file.path.resolve().is_relative_to(folder)):
        changed, kept = _changed(translation), {line.name for line in translation.pip}
        lines = [line for line in lines if requirement_name(line) not in changed - kept]
        lines = [_by_name_alone(line) if requirement_name(line) in changed else line for line in lines]
    return metadata._replace(requires=tuple(lines))


def _changed(translation: Translation) -> set[str]:
    """A lock counts as changing every line, since it has settled what each extra brings."""
    file, taken = translation.file, {line.text for line in translation.pip}
    names = {line.name for line in file.pip if line.name and (file.declared.is_lock or line.text not in taken)}
    return names | set(map(canonicalize_name, file.asked.without))


def _by_name_alone(line: str) -> str:
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        return line
    return f"{requirement.name} ; {requirement.marker}" if requirement.marker else requirement.name
