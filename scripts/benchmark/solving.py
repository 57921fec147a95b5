"""How long a lock takes, beside micromamba's and uv's solves of the same packages. Each runs once untimed."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import uv

from benchmark.measure import median_seconds
from benchmark.race import Row
from envkiln.base.process import ProgramError, output_of
from envkiln.store.fetch.mirrors import index_urls

_CONDA = ["numpy", "scipy"]
_PIP = ["transformers", "peft", "datasets", "accelerate", "wandb"]
_OLD = ["transformers==4.39.3", "accelerate", "wandb"]
_ONE = "python: 3.11, cuda: 12.4, pytorch: 2.5"
_TWELVE = "python: ['3.10', 3.11, 3.12], pytorch: [2.5, 2.6, 2.7, 2.8]"
_HOPELESS = "python: 3.12, cuda: 13.0, pytorch: 2.14, from_pypi: [pytorch]"


def solving(folder: Path) -> Iterator[Row]:
    (folder := folder / "solving").mkdir()

    def lock(axes: str, pip: list[str], *, afresh: bool = True) -> None:
        if afresh:
            shutil.rmtree(folder / "locks", ignore_errors=True)
        (folder / "matrix.yaml").write_text(f"environments: {{bench: {{{axes}, conda: {_CONDA}, pip: {pip}}}}}")
        output_of([Path(sys.executable).with_name("envkiln"), "lock", "-fmatrix.yaml"], cwd=folder)

    def peers() -> None:
        specs = ["python=3.11", "pip", "conda", "pytorch=2.5=cuda*", "cuda-version=12.4", *_CONDA]
        create = ["micromamba", "create", "--dry-run", "--yes", "-cconda-forge", f"-p{folder}/env", *specs]
        output_of(create, env={"CONDA_OVERRIDE_CUDA": "12.4"})
        (folder / "wanted.txt").write_text("\n".join([*_PIP, "torch==2.5.*"]))
        compile_ = [uv.find_uv_bin(), "pip", "compile", "wanted.txt", "--python-version=3.11", "--system-certs"]
        output_of(compile_, cwd=folder, env={"UV_DEFAULT_INDEX": index_urls(())[-1]})

    def hopeless() -> None:
        with suppress(ProgramError):
            lock(_HOPELESS, ["vllm<0.30"])
            sys.exit("the hopeless solve found a lock")

    for work, who, run in (
        ("lock a CUDA cell", "micromamba and uv", peers),
        ("lock a CUDA cell", "envkiln", lambda: lock(_ONE, _PIP)),
        ("lock a CPU cell", "envkiln", lambda: lock("python: 3.11, pytorch: 2.5", _PIP)),
        ("lock a CPU cell with an old pin", "envkiln", lambda: lock("python: 3.11, pytorch: 2.5", _OLD)),
        ("lock 12 CPU cells", "envkiln", lambda: lock(_TWELVE, _PIP)),
        ("refuse a hopeless solve", "envkiln", hopeless),
    ):
        run()
        yield work, who, {"seconds": median_seconds(run, runs=3)}
    lock(_ONE, _PIP)
    small = iter(["toolz", "iniconfig", "tomli-w"])
    seconds = median_seconds(lambda: lock(_ONE, [*_PIP, next(small)], afresh=False), runs=3)
    yield "add a small package to a lock", "envkiln", {"seconds": seconds}
