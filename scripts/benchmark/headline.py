"""The README's first command from a fresh clone, in this checkout and in the second release."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmark.race import Row
from benchmark.stage import CHECKOUT
from envkiln.base.process import output_of

_REVISIONS = {"the second release": "3053ac2", "this checkout": "HEAD"}


def from_a_fresh_clone(folder: Path, target: tuple[str, ...] = ("build-gpu", "CUDA=11.3")) -> Iterator[Row]:
    """Neither envkiln nor pip has a cache."""
    for name, revision in _REVISIONS.items():
        with TemporaryDirectory(dir=folder) as scratch:
            output_of(["git", "clone", "--quiet", CHECKOUT, clone := Path(scratch, "clone")])
            output_of(["git", "checkout", "--quiet", revision], cwd=clone)
            start = time.monotonic()
            output_of(["make", *target], cwd=clone, env={"ENVKILN_CACHE": f"{scratch}/cache", "PIP_NO_CACHE_DIR": "1"})
            yield f"make {' '.join(target)}", name, {"seconds": time.monotonic() - start}
