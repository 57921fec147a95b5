"""Times the README's first command in a fresh clone of this checkout."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmark.race import Row
from benchmark.stage import CHECKOUT
from envkiln.base.process import output_of


def from_a_fresh_clone(folder: Path, target: tuple[str, ...] = ("build-gpu", "CUDA=11.3")) -> Iterator[Row]:
    """Run a Make target with empty caches for both envkiln and pip."""
    with TemporaryDirectory(dir=folder) as scratch:
        output_of(["git", "clone", "--quiet", CHECKOUT, clone := Path(scratch, "clone")])
        start = time.monotonic()
        output_of(["make", *target], cwd=clone, env={"ENVKILN_CACHE": f"{scratch}/cache", "PIP_NO_CACHE_DIR": "1"})
        yield f"make {' '.join(target)}", "envkiln", {"seconds": time.monotonic() - start}
