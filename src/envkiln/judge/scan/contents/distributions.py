"""Reads the Python distributions in conda packages, when the lock doesn't list them.

The names can differ: conda's redis-py is PyPI's redis.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from envkiln.base.log import log
from envkiln.lock.conda.provided import provided_by
from envkiln.model.lock import CondaPackage
from envkiln.store.cache import Cache
from envkiln.store.fetch.fetcher import Fetcher, MissingInput

Distributions = dict[str, list[tuple[str, str]]]
"""The (name, version) of each Python distribution, by the name of its conda package."""
DistributionReader = Callable[[Sequence[CondaPackage]], Distributions]

_CONCURRENT_READS = 4


def read_distributions(fetcher: Fetcher, packages: Sequence[CondaPackage]) -> Distributions:
    """Return the Python distributions in each conda package, and cache them. Leave out a package that can't be read."""
    found: Distributions = {}
    fetchers = [fetcher]

    def read(package: CondaPackage) -> None:
        # Only a whole-package download uses the cache and the vendor folder, so request one when the package may be
        # local.
        remotes = fetchers[-1].cache.remotes
        is_local = remotes.offline or remotes.vendor or fetcher.cache.find("downloads", package.sha256)
        try:
            provided = provided_by([package], fetchers[-1], [package.name] if is_local else [])
        except Exception as error:  # rattler's errors have no common base.
            log.debug("can't read %s (%s)", package.file, type(error).__name__)
            # With no network, each of a hundred packages would wait for its own timeout. So go offline after the first
            # failure.
            if not isinstance(error, MissingInput):
                fetchers.append(replace(fetcher, cache=offline(fetcher.cache)))
        else:
            found[package.name] = [(one.name, one.version) for one in provided.values()]

    with fetcher.cache.in_use(), ThreadPoolExecutor(_CONCURRENT_READS) as pool:
        list(pool.map(read, packages))
    return found


def offline(cache: Cache) -> Cache:
    return Cache(cache.path, replace(cache.remotes, offline=True))
