"""Rebuilds a record as the tests do: offline, from the vendor archive and an empty cache."""

import platform
import shutil
from contextlib import contextmanager

import pytest

from released.golden.building import Golden
from released.golden.host import lending_hook
from released.golden.stored import unpack_vendor


@contextmanager
def offline_builder(folder, bwrap):
    """Yield a function of a record and more variables, which returns the project's copy and its built images."""
    if platform.machine() != "x86_64":
        pytest.skip("not checked: the golden images are for amd64, and they run this host's programs")
    hook, vendor = lending_hook(folder / "host"), unpack_vendor(folder / "vendor")

    def rebuild(record, to, **variables):
        variables["PYTHONPATH"] = ":".join(filter(None, [variables.get("PYTHONPATH"), str(hook)]))
        golden = Golden.copied(to, record.locks(), ENVKILN_BWRAP=bwrap, **variables)
        try:
            return golden, golden.rebuild(record, vendor)
        finally:
            for made in (golden.cache, *(folder / "host/roots").iterdir()):
                shutil.rmtree(made, ignore_errors=True)

    # pytest keeps its last folders, and the padded packages take 200 MB in the vendor folder and in each cache.
    try:
        yield rebuild
    finally:
        shutil.rmtree(vendor)
