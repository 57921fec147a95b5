"""Looks for further mistakes in a matrix or a feature file, once reading it has failed.

Reading a cell stops at the first step that fails, since later steps would report the consequences of that mistake.
The checks here look at one value at a time, so another mistake can't make them fail.
"""

from collections.abc import Iterable

from envkiln.base.errors import ErrorCollector, InputError, shown
from envkiln.spec.certificates import read_certificates
from envkiln.spec.language.document import Text, hint_for_missing
from envkiln.spec.language.model import Contents
from envkiln.spec.language.requirements import named_requirement, read_requirements


def check_single_values(parts: Iterable[Contents], errors: ErrorCollector) -> None:
    """Check these blocks of matrix keys for invalid pip lines, missing files and unusable certificates.

    Each mistake is added to `errors`.
    """
    parts = list(parts)
    for part in parts:
        for lines in (part.pip, part.pip_dependencies_of):
            with errors.collect():
                read_requirements(lines)
        for line in (*part.pip_overrides, *part.pip_exclude):
            with errors.collect():
                named_requirement(line)
        of_sources = (path for one in part.sources.values() for path in (one.path, one.overlay, *one.patches))
        for path in filter(None, (*part.certificates, *of_sources)):
            with errors.collect():
                require_existing(path)
        with errors.collect():
            read_certificates(part.certificates)
    # A later part may replace an entry of `files`, and then the earlier entry's file need not exist.
    for file in {path: file for part in parts for path, file in part.files.items()}.values():
        if file.source:
            with errors.collect():
                require_existing(file.source)


def require_existing(path: Text) -> None:
    if not path.as_path().exists():
        hint = hint_for_missing(path.as_path())
        raise InputError(f"{shown(path.as_path())} does not exist", hint=hint, origin=path.origin)
