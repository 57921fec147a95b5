"""Makes a layer of conda packages and wheels straight from their archives. Nothing in them is run."""

from pathlib import Path

from envkiln.base.archives.bzip2 import Bzip2
from envkiln.base.archives.entry import Entry, Put, Tree, file
from envkiln.base.archives.tar import TAR_END
from envkiln.base.errors import EnvkilnError
from envkiln.base.hashing import fingerprint
from envkiln.install.conda import conda_record, file_hashes
from envkiln.install.conda_stream import StreamedConda
from envkiln.install.shipped_bytecode import ShippedBytecode, bytecode_path
from envkiln.install.wheel import stream_wheel
from envkiln.layers.bytecode import bytecode_of, is_compiled
from envkiln.layers.cached import LayerNotes, write_layer
from envkiln.layers.compress import FAST, BlobWriter
from envkiln.layers.job import Inspection, Job
from envkiln.layers.packages import BZIP2_BYTES_PER_THREAD
from envkiln.layers.state import is_for_the_loader, scripts_in
from envkiln.layers.tar_stream import PackageStream, TarStream
from envkiln.model.lock import CondaPackage, PyPIPackage
from envkiln.plan.recipes import Python, StreamedPackageLayer
from envkiln.store.cache import Cache
from envkiln.store.fetch.mirrors import public_channel_url
from envkiln.tools import tool


def make_streamed(
    recipe: StreamedPackageLayer, job: Job, compression: str, folder: Path, inspection: Inspection | None
) -> None:
    with (folder / "blob").open("wb") as stream:
        writer = BlobWriter(stream, compression, job.cores, job.cores.count, FAST)
        layer = TarStream(writer, job.fetcher.stop, inspection)
        parts = [(package, PackageStream(layer)) for package in recipe.packages]
        # Of two packages with one path, the later is meant.
        for package, part in reversed(parts):
            put = _under(recipe.prefix, part)
            if isinstance(package, CondaPackage):
                _conda(package, recipe, job, put)
            else:
                _wheel(package, recipe, job, put)
        writer.write(TAR_END)
        blob = writer.finish()
    notes = LayerNotes(
        has_libraries=any(map(is_for_the_loader, layer.written)),
        scripts={package.name: found for package, part in parts if (found := scripts_in(part.scripts))},
    )
    claims = {
        package.name: {path: claim for path, claim in part.claims.items() if not path.endswith(".pyc")}
        for package, part in parts
    }
    write_layer(blob, notes, claims)
    if inspection:
        inspection.keep(blob)


def _under(prefix: str, part: PackageStream) -> Put:
    folder = f"{prefix.rstrip('/')}/".lstrip("/")
    return lambda path, entry: part.put(folder + path, entry)


class _Installing:
    """Passes a package's files on. It keeps their entries, and the text of those that get bytecode."""

    def __init__(self, python: Python | None, put: Put) -> None:
        self.tree: Tree = {}
        self.sources: Tree = {}
        self._python, self._put = python, put

    def put(self, path: str, entry: Entry) -> None:
        self.tree[path] = entry
        if is_compiled(path, entry, self._python):
            entry = self.sources[path] = entry.holding(entry.read())
        self._put(path, entry)

    def compile(self, identity: str, job: Job) -> None:
        compiled = bytecode_of(self.sources, fingerprint(identity, sorted(self.sources)), self._python, job)
        self.sources.clear()
        for path, entry in compiled.items():
            self.put(path, file(entry.read()))
            self.tree[path] = entry


def _wheel(wheel: PyPIPackage, recipe: StreamedPackageLayer, job: Job, put: Put) -> None:
    assert recipe.python
    files = _Installing(recipe.python, put)
    with job.fetcher.opening(wheel) as archive:
        stream_wheel(archive, wheel.file, recipe.python, files.put)
    files.compile(wheel.sha256, job)


def _conda(package: CondaPackage, recipe: StreamedPackageLayer, job: Job, put: Put) -> None:
    # A native package may share its bucket with any Python, or with none.
    python = recipe.python if package.is_for_python else None
    shipped = ShippedBytecode(python.series) if python and python.compiler else None
    files, conda = _Installing(python, put), StreamedConda(package, recipe.prefix, recipe.python, shipped)
    with job.fetcher.opening(package) as archive:
        conda.install(archive, files.put, bzip2_for(package, job.cores.count, job.cache))
    for source in sorted(files.sources):
        if python and shipped and (compiled := shipped.take(source)):
            files.put(bytecode_path(source, python.series), file(compiled))
            del files.sources[source]
    hashes = file_hashes(
        {path: entry for path, entry in files.tree.items() if "/__pycache__/" not in path}, conda.hashes
    )
    # The same text may be relocated otherwise in another prefix.
    files.compile(fingerprint(package.sha256, recipe.prefix), job)
    for path, record in conda_record(package, public_channel_url(package.channel), files.tree, hashes).items():
        put(path, record)


def bzip2_for(package: CondaPackage, cores: int, cache: Cache) -> Bzip2:
    threads = package.size // BZIP2_BYTES_PER_THREAD
    if threads < 2 or not package.file.endswith(".bz2"):
        return Bzip2()
    try:
        return Bzip2(min(threads, cores), tool("lbzip2", cache))
    except EnvkilnError:
        # conda-forge has none for Arm, and an older vendor folder lacks it.
        return Bzip2(min(threads, cores))
