"""Checks the audit's prediction of whether each shared object loads, against the real loader in the built image.

Each file is opened alone in a fresh process of the image's Python, as an import would open it. Libraries that the audit
presumes to be loaded already are loaded first. Files that need the node's driver are skipped.
"""

import argparse
import json
import sys
from collections import Counter

from envkiln import Project, Selection
from envkiln.base.globs import is_among
from envkiln.cuda.names import cuda_names
from envkiln.image.unpacked import image_root
from envkiln.judge.audit.evidence.loading import loading_of
from envkiln.judge.audit.evidence.view import View
from envkiln.judge.audit.store import examined, view_of
from envkiln.sandbox.container import container
from envkiln.sandbox.interface import Mount
from envkiln.spec.cell import Cell

_OPEN_EACH = """
import _ctypes, contextlib, json, os, signal
for path, before in json.load(open("/tmp/in/files.json")):
    if not os.fork():
        signal.alarm(120)
        try:
            for library in before:
                with contextlib.suppress(OSError):
                    _ctypes.dlopen(library, os.RTLD_LAZY | os.RTLD_GLOBAL)
            _ctypes.dlopen(path, os.RTLD_NOW)
            error = ""
        except OSError as refusal:
            error = str(refusal)
        os.write(1, ("\\n" + json.dumps([path, error]) + "\\n").encode())
        os._exit(0)
    os.wait()
"""


def shared_objects(view: View) -> dict[str, list[str]]:
    """Return a map from each shared object to test to the libraries that must be loaded before it."""
    found = {}
    for path, links in view.links.items():
        needs_driver = any(is_among(link.name, cuda_names().driver_libraries) for link in links)
        if ".so" in path.rpartition("/")[2] and not view.binaries[path].elf.interpreter and not needs_driver:
            found[path] = _presumed(view, path)
    return found


def _presumed(view: View, path: str) -> list[str]:
    """Return the libraries to preload for `path`: those whose symbols it uses without linking to them, and then those
    that the loader would not find by itself.
    """
    linker, links = loading_of(view).linker, view.links[path]
    libraries = {link.provider for link in links if link.is_presumed and link.provider}
    users = {path, *(link.provider for link in links if link.provider)}
    python = view.on_path("python3") if view.python_of(path) else None
    scope = {*users, *filter(None, [view.tree.resolve(python or "")])}
    left = {symbol for user in users for symbol in linker.needed_by(user)}.difference(*map(linker.offered_by, scope))
    helpers = []
    for other in (other for other, binary in view.binaries.items() if left and not binary.elf.interpreter):
        if left & linker.offered_by(other):
            helpers.append(other)
            left -= linker.offered_by(other)
    first = sorted(libraries, key=lambda library: len({link.provider for link in view.links.get(library, ())}))
    return [*helpers, *first]


def compare(project: Project, cell: Cell) -> Counter[str]:
    image, cache = project.images.current(cell), project.cache
    examined(image, cache, project.reporter, cell.folder.needs)
    view = view_of(image, cache, cell.folder.needs)
    files, loading = shared_objects(view), loading_of(view)
    with cache.in_use(), cache.scratch() as folder:
        (folder / "files.json").write_text(json.dumps(list(files.items())))
        root = image_root(image, cache, project.reporter)
        outcome = container(image, root, cache, "0", [Mount(folder, "/tmp/in")]).capture(["python3", "-Sc", _OPEN_EACH])
    if outcome.status:
        sys.exit(outcome.stderr)
    errors = dict(json.loads(line) for line in outcome.stdout.splitlines() if line.startswith('["/'))
    counts: Counter[str] = Counter()
    for path in files:
        if path not in errors:
            kind = "ended the process as it was loaded"
        elif loading.loads(path) == (not errors[path]):
            kind = "both load it" if loading.loads(path) else "both refuse it"
        else:
            kind = "only the audit loads it" if loading.loads(path) else "only the loader loads it"
        counts[kind] += 1
        if not kind.startswith("both"):
            print(f"  {kind}: {path}: {errors.get(path) or loading.failures.get(path, [''])[0]}")
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", nargs="*", metavar="CELL")
    parser.add_argument("-f", "--file", default="environments/matrix.yaml")
    arguments = parser.parse_args()
    project, differ = Project(arguments.file), False
    for cell in project.cells(Selection(arguments.cells)):
        counts = compare(project, cell)
        print(cell.name, json.dumps(counts))
        differ |= any(kind.startswith("only") for kind in counts)
    sys.exit(differ)


if __name__ == "__main__":
    main()
