"""The rows about whole matrices and tests, in which envkiln has no peer."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmark.measure import median_seconds
from benchmark.race import Row
from benchmark.stage import CHECKOUT
from envkiln import Project
from envkiln.base.process import output_of
from envkiln.plan.recipes import PackageLayer


def _envkiln(*words: str) -> None:
    output_of([Path(sys.executable).with_name("envkiln"), *words], cwd=CHECKOUT)


def start_up(folder: Path) -> Iterator[Row]:
    yield "--help", "envkiln", {"seconds": median_seconds(partial(_envkiln, "--help"))}
    axes = {"python": "3.{}", "cuda": "12.{}", "pytorch": "2.{}"}
    environment = ", ".join(f"{axis}: [{', '.join(map(form.format, range(10)))}]" for axis, form in axes.items())
    for thousands in (1, 10):
        lines = (f"  e{number}: {{{environment}, features: [determined]}}\n" for number in range(thousands))
        (matrix := folder / "large.yaml").write_text(f"environments:\n{''.join(lines)}")
        seconds = median_seconds(partial(_envkiln, "list", f"-f{matrix}"))
        yield f"list {thousands},000 cells", "envkiln", {"seconds": seconds}


def shipped_matrix() -> Iterator[Row]:
    """Build the shipped matrix in the user's own cache, then time a build with nothing to do."""
    _envkiln("build", "--frozen")
    yield "the matrix, nothing changed", "envkiln", {"seconds": median_seconds(partial(_envkiln, "build", "--frozen"))}
    project = Project(CHECKOUT / "environments/matrix.yaml")
    stored: dict[str, int] = {}
    once: dict[str, float] = {}
    for cell in project.cells():
        build = project.builder.prepare(cell, project.locks.current(cell))
        for recipe, layer in zip(build.recipes, build.provider.layers(build.recipes), strict=True):
            stored[layer.blob.digest] = layer.blob.size
            # A layer's bytes are shared out among its packages by their sizes as downloads.
            packages = recipe.packages if isinstance(recipe, PackageLayer) else ()
            weights = {package.sha256: package.size or 1 for package in packages} or {layer.blob.digest: 1}
            for key, weight in weights.items():
                share = layer.blob.size * weight / sum(weights.values())
                once[key] = min(share, once.get(key, share))
    sizes = {"stored MB": sum(stored.values()) / 1e6, "each package once MB": sum(once.values()) / 1e6}
    yield "the matrix in a registry", "envkiln", sizes


def testing(cell: str) -> Iterator[Row]:
    """Time `envkiln test`, after building and unpacking the cell in the user's own cache."""
    _envkiln("build", "--frozen", cell)
    _envkiln("run", cell, "--", "true")
    seconds = median_seconds(partial(_envkiln, "test", cell, "--profile=determined"), runs=1)
    yield "test the CPU PyTorch cell", "envkiln", {"seconds": seconds}
