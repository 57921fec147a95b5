"""Makes a layer of conda packages and wheels. Nothing in them is run."""

from contextlib import AbstractContextManager, nullcontext

from envkiln.archives.entry import Tree
from envkiln.archives.trees import under
from envkiln.layers.bytecode import bytecode_of
from envkiln.layers.conda import conda_record, installed_conda
from envkiln.layers.job import Job, Made
from envkiln.layers.wheel import installed_wheel
from envkiln.lock.closure import Package
from envkiln.lock.model import CondaPackage
from envkiln.plan.recipes import Hollow, Packages

_BZIP2_BYTES_PER_THREAD = 4 << 20


def make_packages(recipe: Packages, job: Job) -> Made:
    return Made({each.name: under(recipe.prefix, _installed(each, recipe, job)) for each in recipe.packages})


def make_hollow(recipe: Hollow, job: Job) -> Made:
    def record(package: Package) -> Tree:
        if isinstance(package, CondaPackage):
            return conda_record(package, {})
        return {path: entry for path, entry in _installed(package, recipe, job).items() if ".dist-info/" in path}

    return Made({each.name: under(recipe.prefix, record(each)) for each in recipe.packages})


def _installed(package: Package, recipe: Packages, job: Job) -> Tree:
    fetcher, python = job.kiln.fetcher, recipe.python
    if isinstance(package, CondaPackage):
        with _decoding_threads(package, job) as threads:
            tree = installed_conda(package, recipe.prefix, python, fetcher, job.spool, threads)
        # A native package may share its bucket with any Python, or with none.
        tree |= bytecode_of(tree, package.sha256, python if package.is_for_python else None, job)
        return tree | conda_record(package, tree)
    assert python
    with fetcher.opening(package) as archive:
        tree = installed_wheel(archive, package.file, python, job.spool)
    return tree | bytecode_of(tree, package.sha256, python, job)


def _decoding_threads(package: CondaPackage, job: Job) -> AbstractContextManager[int]:
    """bzip2 walks a table of megabytes at random. A thread that shares its core finds that table gone from the
    CPU's cache at every turn, and takes nearly twice the CPU time."""
    if not package.file.endswith(".bz2"):
        return nullcontext(1)
    size = job.kiln.fetcher.get(package).stat().st_size
    return job.kiln.cores.reserved(size // _BZIP2_BYTES_PER_THREAD)
