"""Finds the cells that need no new test, using a pass key: a hash of the image's inputs and all that its tests read."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from envkiln.base.archives.hashing import tree_hash
from envkiln.base.errors import EnvkilnError, InputError, shown
from envkiln.base.hashing import file_sha256, fingerprint
from envkiln.base.process import ProgramError
from envkiln.base.threads import side_by_side
from envkiln.build.status import BuiltImages, inputs_hash
from envkiln.image.oci import Image
from envkiln.image.pull import remote_image
from envkiln.image.registry import RegistryClient
from envkiln.judge import testing
from envkiln.judge.audit.policy import policy_beside
from envkiln.judge.diff.revision import Revision
from envkiln.judge.testing.suite import profile
from envkiln.lock.locks import Locks, open_matrix
from envkiln.model.release import DEFAULT_RELEASE, named_release, release_so_far
from envkiln.sandbox.choice import sandbox_kind
from envkiln.sandbox.gpu import gpu_mounts
from envkiln.ship.publish.names import RegistryPrefix, moving_tag
from envkiln.ship.publish.records import records_of
from envkiln.spec.cell import Cell
from envkiln.spec.local_inputs import read_files, read_local_inputs
from envkiln.store.cache import Cache

CellsByName = Mapping[str, Sequence[Cell]]
"""The cells for each cell name, one for each architecture."""

_JUDGING_FILES = ("audit.yaml", "calls.yaml", "fleet.yaml", "needs.yaml", "scan.yaml", "profiles/**/*")
_OWN_TESTS = ("**/*.py", "**/*.yaml")
"""Globs for the code of `envkiln test`. It is hashed, as two commits may share a version but differ in their checks."""
_LOOKUPS_AT_ONCE = 4


class EarlierPass(NamedTuple):
    images: list[Image]
    """The images that passed. Only their manifests and configs are available, not their layers."""
    has_gaps: bool
    """Whether some checks could not be run."""


def by_name(cells: Sequence[Cell]) -> CellsByName:
    return {cell.name: [other for other in cells if other.name == cell.name] for cell in cells}


def pass_key(platforms: Sequence[Cell], matrix: Path, locks: Locks, profiles: Sequence[str]) -> str:
    """Return a hash of everything that affects the cell's test results. The cell's locks must be current."""
    images = []
    for cell in platforms:
        lock = locks.current(cell)
        # A profile may add files from anywhere, so hash them. Order matters: tests run as the first profile's user.
        settings = {name: profile(name, matrix, cell.axes, cell.edition) for name in profiles}
        supplied = [(name, tree_hash(read_files(spec, cell.rules)[1])) for name, spec in settings.items()]
        images.append((inputs_hash(cell, lock, read_local_inputs(cell, lock)), cell.spec.checks, supplied))
    files = _hashes(matrix.parent, _JUDGING_FILES), _hashes(Path(testing.__file__).parent, _OWN_TESTS)
    today = datetime.now(UTC).date().isoformat()
    expired = [waiver for waiver in policy_beside(matrix).waivers if waiver.expires < today]
    return fingerprint(images, files, expired, version("envkiln"))


def key_with_gaps(key: str, cache: Cache) -> str:
    """Return the key under which to record that a cell passed its tests, when some checks could not be run.

    `key` is the hash of the image's and tests' inputs. The result also covers whether this host has a GPU and
    namespaces, so that only hosts which can't run those checks either will skip the tests.
    """
    return fingerprint(key, sandbox_kind(cache).has_namespaces, bool(gpu_mounts()))


def _hashes(folder: Path, patterns: Sequence[str]) -> dict[str, str]:
    paths = (path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    return {str(path.relative_to(folder)): file_sha256(path) for path in paths}


def changed_since(
    since: str, cells: Sequence[Cell], matrix: Path, images: BuiltImages, profiles: Sequence[str] = ()
) -> list[Cell]:
    """Return the cells that changed since a release manifest, the default manifest's version, or a git revision."""
    if Path(since).is_file() or release_so_far(DEFAULT_RELEASE).version == since:
        return images.changed_since(named_release(since), cells)
    try:
        revision = Revision.named(since, matrix)
    except ProgramError as error:
        reason = error.output.partition("\n")[0]
        hint = f"give a file such as {shown(DEFAULT_RELEASE)}, or a commit; a shallow clone may have to fetch it first"
        raise InputError(f"'{since}' is neither a release manifest nor a git revision ({reason})", hint=hint) from None
    before: dict[str, str] = {}
    # If the old matrix is missing or can't be read, every cell counts as changed.
    with revision.checked_out(matrix, images.cache) as (_, old), suppress(EnvkilnError):
        old_matrix, old_locks = open_matrix(old)
        chosen = {(cell.name, cell.platform) for cell in cells}
        old_cells = [cell for cell in old_matrix.cells if (cell.name, cell.platform) in chosen]
        before = _keys(old_cells, old, old_locks, profiles)
    now = _keys(cells, matrix, images.locks, profiles)
    return [cell for cell in cells if cell.name not in now or now[cell.name] != before.get(cell.name)]


def _keys(cells: Sequence[Cell], matrix: Path, locks: Locks, profiles: Sequence[str]) -> dict[str, str]:
    """Return each cell's `pass_key`, the hash of all that affects its test results.

    Cells that can't be planned, such as those with a stale lock, are left out.
    """
    keys = {}
    for name, platforms in by_name(cells).items():
        with suppress(EnvkilnError):
            keys[name] = pass_key(platforms, matrix, locks, profiles)
    return keys


def published_passes(
    keys: Mapping[str, str], prefixes: Sequence[RegistryPrefix], registry: RegistryClient, cache: Cache
) -> dict[str, EarlierPass]:
    """Return the cells whose moving tag points to an image that already passed the same tests with the same inputs.

    `keys` has each cell's `pass_key`, which is compared with the one that `publish` recorded.
    """

    def lookup(name: str) -> EarlierPass | None:
        for repository in (prefix.repository(name) for prefix in prefixes):
            # Treat errors as "not passed": the repository may be new. The publish reports a real registry failure.
            with suppress(EnvkilnError):
                digest = registry.digest(f"{repository}:{moving_tag(name)}")
                records = records_of(digest, repository, registry) if digest else ()
                passed = {record.passed: record for record in records if record and record.passed}
                key = keys[name] if keys[name] in passed or not passed else key_with_gaps(keys[name], cache)
                if record := passed.get(key):
                    images = [remote_image(repository, registry).outline(one.digest) for one in record.platforms]
                    return EarlierPass(images, has_gaps=key != keys[name])
        return None

    found = side_by_side(lookup, list(keys), _LOOKUPS_AT_ONCE)
    return {name: earlier for name, earlier in zip(keys, found, strict=True) if earlier}
