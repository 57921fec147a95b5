"""Installs conda packages and wheels by collecting all their files first, and not by streaming them.

This serves build tools, and the editions whose layers list files in sorted order.
"""

from envkiln.base.archives.bzip2 import threads_for
from envkiln.base.archives.entry import Tree
from envkiln.base.archives.trees import under
from envkiln.install.conda import conda_record, installed_conda
from envkiln.install.wheel import installed_wheel
from envkiln.layers.bytecode import bytecode_of
from envkiln.layers.job import Job, LayerFiles
from envkiln.model.lock import CondaPackage, Package
from envkiln.plan.recipes import MetadataOnlyLayer, PackageLayer
from envkiln.store.fetch.mirrors import public_channel_url


def make_packages(recipe: PackageLayer, job: Job) -> LayerFiles:
    return LayerFiles(
        {package.name: under(recipe.prefix, _installed(package, recipe, job)) for package in recipe.packages}
    )


def make_metadata_only(recipe: MetadataOnlyLayer, job: Job) -> LayerFiles:
    def record(package: Package) -> Tree:
        if isinstance(package, CondaPackage):
            return conda_record(package, job.edition, public_channel_url(package.channel), {}, {})
        return {path: entry for path, entry in _installed(package, recipe, job).items() if ".dist-info/" in path}

    return LayerFiles({package.name: under(recipe.prefix, record(package)) for package in recipe.packages})


def _installed(package: Package, recipe: PackageLayer, job: Job) -> Tree:
    fetcher, python = job.fetcher, recipe.python
    if isinstance(package, CondaPackage):
        threads = threads_for(package.size, job.cores.count)
        with fetcher.opening(package) as archive:
            tree = installed_conda(archive, package, recipe.prefix, python, job.spool, threads)
        # A native package may share a layer with packages for any Python or none, so it gets no bytecode.
        tree |= bytecode_of(tree, package.sha256, python if package.is_for_python else None, job)
        return tree | conda_record(package, job.edition, public_channel_url(package.channel), tree, {})
    assert python
    with fetcher.opening(package) as archive:
        tree = installed_wheel(archive, package.file, python, job.spool)
    return tree | bytecode_of(tree, package.sha256, python, job)
