"""Finds the Python distributions that a cell's `files` copy in, before the image is built."""

from collections.abc import Iterator

from envkiln.base.errors import EnvkilnError
from envkiln.image.merged_tree import MergedTree
from envkiln.image.records import record_parser
from envkiln.judge.audit.evidence.scanned_file import ScannedFile
from envkiln.judge.scan.contents.components import components_in
from envkiln.judge.scan.contents.of_image import python_contents
from envkiln.judge.scan.contents.packages import ScannedPackage, Uncovered
from envkiln.model.lock import Lock
from envkiln.spec.cell import Cell
from envkiln.spec.local_inputs import read_local_inputs


def contents_of_files(cell: Cell, lock: Lock) -> Iterator[ScannedPackage | Uncovered]:
    # Leave out the sources, whose code need not be read.
    bare = lock.model_copy(update={"sources": ()})
    try:
        trees = [read_local_inputs(one, bare).files for one in cell.lineage]
    except EnvkilnError as error:
        yield Uncovered("files", f"the files that `files` copies can't be read: {error.cause}")
        return
    for tree in trees:
        files = {f"/{path}": entry for path, entry in tree.items() if entry.kind == "file"}
        scanned = {
            path: ScannedFile(records=parse(entry.read()) if (parse := record_parser(path)) else ())
            for path, entry in files.items()
        }
        components = components_in(MergedTree([scanned]))
        yield from python_contents([one._replace(owner="") for one in components])
        if others := tuple(one.name for one in components if one.kind in ("conda", "deb")):
            yield Uncovered("files", "`files` copies in these packages; build the cell to scan them", others)
