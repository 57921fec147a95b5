"""Makes a layer of conda packages and wheels. Nothing in them is run."""

from envkiln.archives.entry import Tree
from envkiln.archives.trees import under
from envkiln.layers.bytecode import bytecode_of
from envkiln.layers.conda import conda_record, installed_conda
from envkiln.layers.job import Job, Made
from envkiln.layers.wheel import installed_wheel
from envkiln.lock.closure import Package
from envkiln.lock.model import CondaPackage
from envkiln.plan.recipes import Hollow, Packages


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
        tree = installed_conda(package, recipe.prefix, python, fetcher, job.spool, job.kiln.jobs)
        # A native package may share its bucket with any Python, or with none.
        tree |= bytecode_of(tree, package.sha256, python if package.is_for_python else None, job)
        return tree | conda_record(package, tree)
    assert python
    with fetcher.opening(package) as archive:
        tree = installed_wheel(archive, package.file, python, job.spool)
    return tree | bytecode_of(tree, package.sha256, python, job)
