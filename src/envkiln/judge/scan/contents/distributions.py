"""Finds the Python distributions of conda packages whose lock doesn't name them. Names mislead: redis-py is redis."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from envkiln.base.log import log
from envkiln.lock.conda.provided import provided_by
from envkiln.model.lock import CondaPackage
from envkiln.store.cache import Cache
from envkiln.store.fetch.fetcher import Fetcher, MissingInput

Distributions = dict[str, list[tuple[str, str]]]
"""By conda package, the name and version of each distribution."""
DistributionReader = Callable[[Sequence[CondaPackage]], Distributions]

_AT_ONCE = 4


def read_distributions(fetcher: Fetcher, packages: Sequence[CondaPackage]) -> Distributions:
    """A package that can't be read is left out. The cache keeps each answer."""
    found: Distributions = {}
    fetchers = [fetcher]

    def read(package: CondaPackage) -> None:
        # Only the download of a whole package looks in the cache and the vendored copy.
        remotes = fetchers[-1].cache.remotes
        is_local = remotes.offline or remotes.vendor or fetcher.cache.find("downloads", package.sha256)
        try:
            provided = provided_by([package], fetchers[-1], [package.name] if is_local else [])
        except Exception as error:  # rattler's errors have no common base.
            log.debug("can't read %s (%s)", package.file, type(error).__name__)
            # With no network, each of a hundred packages would wait for its own timeout.
            if not isinstance(error, MissingInput):
                fetchers.append(replace(fetcher, cache=offline(fetcher.cache)))
        else:
            found[package.name] = [(one.name, one.version) for one in provided.values()]

    with fetcher.cache.in_use(), ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(read, packages))
    return found


def offline(cache: Cache) -> Cache:
    return Cache(cache.path, replace(cache.remotes, offline=True))
