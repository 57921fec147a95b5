"""Separates the notes that an image's author can act on from those about a package's internals.

Packages ship files that nothing loads by default, such as glibc's helper for debuggers, a back end for each MPI, or
test data for other processors. Those files do no harm, and only the package's authors could change them.
"""

from envkiln.cuda.packages import library_cuda_major
from envkiln.judge.audit.evidence.loading import loading_of
from envkiln.judge.audit.evidence.view import View
from envkiln.model.facts import debian_package_of
from envkiln.model.findings import Finding

_FIXED_ONLY_BY_REBUILDING = (
    "undefined-symbol",
    "missing-symbol-version",
    "executable-stack",
    "wrong-architecture",
    "damaged-elf",
    "dangling-link",
)


def is_actionable(view: View, finding: Finding) -> bool:
    paths = (finding.path, *finding.others)
    if finding.severity != "note" or not all(map(view.owner_of, paths)):
        return True
    if finding.id == "missing-library":
        return any(_can_be_supplied(view, path) for path in paths)
    return finding.id not in _FIXED_ONLY_BY_REBUILDING


def _can_be_supplied(view: View, path: str) -> bool:
    """Return whether the user could install the library that the file at `path` lacks.

    That applies only to wheels: Debian and conda install their packages' dependencies, but a wheel can't depend on a
    system library.
    """
    loading, owner = loading_of(view), view.owner_of(path)
    if not (owner and view.is_pips(owner)) or loading.importance.has_a_working_alternative(path):
        return False
    names = (failure.name for failure in loading.failures[path] if failure.kind == "library")
    return any(debian_package_of(name) or library_cuda_major(name) for name in names)
