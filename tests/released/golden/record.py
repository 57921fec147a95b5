"""Record an edition's golden locks and digests with the envkiln that this Python has.

PYTHONPATH=tests .venv/bin/python -m released.golden.record EDITION [--again]
"""

import argparse
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from envkiln.model.editions import editions
from envkiln.store.cache import Cache
from envkiln.tools import tool
from released.golden.building import Golden
from released.golden.host import lending_hook
from released.golden.made_up.downloads import downloads_for
from released.golden.made_up.mirrors import mirrors_in
from released.golden.stored import Record, update_vendor


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("edition", type=int, choices=sorted(editions()))
    parser.add_argument("--again", action="store_true", help="replace the record of an edition that is not released")
    arguments = parser.parse_args()
    record = Record(arguments.edition)
    if record.exists and record.is_released:
        sys.exit(f"edition {record.edition} is released, so its digests must never change; open a new edition")
    if record.exists and not arguments.again:
        sys.exit(f"edition {record.edition} is recorded; add --again to replace its record")
    with TemporaryDirectory() as scratch:
        _record(record, Path(scratch))
    print(f"recorded {sum(map(len, record.images().values()))} images in {record.folder}")


def _record(record, scratch):
    bwrap = tool("bwrap", Cache(scratch / "tools"))
    with mirrors_in(scratch / "mirrors") as (variables, packages):
        locking = Golden.copied(scratch / "locking", ENVKILN_BWRAP=bwrap, **variables)
        with downloads_for(locking) as downloads:
            locks = _locks(locking, record.edition)
    inputs = {package.sha256: package.data for package in packages} | downloads
    (scratch / "vendor/inputs").mkdir(parents=True)
    for sha256, data in inputs.items():
        (scratch / "vendor/inputs" / sha256).write_bytes(data)
    golden = Golden.copied(scratch / "building", locks, ENVKILN_BWRAP=bwrap, PYTHONPATH=lending_hook(scratch / "host"))
    record.write(locks, {matrix: golden.build(matrix, scratch / "vendor") for matrix in golden.matrices})
    update_vendor(inputs)


def _locks(golden, edition):
    for matrix in golden.matrices:
        if edition != max(editions()):
            for cell in golden.json("list", "--file", matrix):
                _write_empty_lock(golden.path / matrix, cell, edition)
        golden.envkiln("lock", "--file", matrix)
    locks = golden.locks()
    assert {json.loads(lock).get("edition", 1) for lock in locks.values()} == {edition}
    return locks


def _write_empty_lock(matrix, cell, edition):
    """A new lock gets the newest edition, but a stale one keeps its own when it is solved again."""
    lock = {"format": 1} if edition == 1 else {"format": 2, "edition": edition}
    lock |= {"cell": cell["cell"], "platform": cell["platform"], "spec": "0" * 64, "os": "debian-12"}
    path = matrix.parent / "locks" / f"{cell['cell'].replace(':', '/')}.amd64.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(lock))


if __name__ == "__main__":
    main()
