"""Makes a layer of conda packages and wheels straight from their archives, without running any of their code."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path

from envkiln.base.archives.bzip2 import threads_for
from envkiln.base.archives.entry import Entry, Put, Tree, file
from envkiln.base.archives.tar import TAR_END
from envkiln.install.conda import conda_record, file_hashes
from envkiln.install.conda_stream import StreamedConda
from envkiln.install.shipped_bytecode import ShippedBytecode, bytecode_path
from envkiln.install.trimmer import trimmed
from envkiln.install.wheel import stream_wheel
from envkiln.layers.bytecode import compiled_together, is_compiled
from envkiln.layers.cached import LayerNotes, write_layer
from envkiln.layers.compress import BlobWriter, Codec
from envkiln.layers.job import Inspection, Job
from envkiln.layers.outline import keep_outline
from envkiln.layers.state import is_for_the_loader, scripts_in
from envkiln.layers.tar_stream import PackageStream, TarStream
from envkiln.model.lock import CondaPackage, Package
from envkiln.plan.grouping import is_for_python
from envkiln.plan.recipes import StreamedPackageLayer
from envkiln.plan.slim_recipes import SlimPackageLayer
from envkiln.store.fetch.mirrors import public_channel_url

_A_FILE = file(b"")


def make_streamed(
    recipe: StreamedPackageLayer, job: Job, codec: Codec, folder: Path, inspection: Inspection | None
) -> None:
    with (folder / "blob").open("wb") as stream:
        writer = BlobWriter(stream, codec, job.cores, job.cores.count)
        layer = TarStream(writer, job.fetcher.stop, inspection)
        installs = [_Install(package, recipe, job, PackageStream(layer)) for package in recipe.packages]
        # If two packages have a path, the later must win. The stream keeps the first, so write them in reverse.
        for install in reversed(installs):
            install.put_files()
        sources = [source for install in reversed(installs) for source in install.sources.items()]
        compiled = compiled_together(sources, recipe.python, job) if recipe.python else iter(())
        for install in reversed(installs):
            install.put_the_rest(compiled)
        writer.write(TAR_END)
        blob = writer.finish()
    parts = {install.package.name: install.part for install in installs}
    notes = LayerNotes(
        has_libraries=any(map(is_for_the_loader, layer.written)),
        scripts={name: found for name, part in parts.items() if (found := scripts_in(part.scripts))},
    )
    claims = {
        name: {path: claim for path, claim in part.claims.items() if not path.endswith(".pyc")}
        for name, part in parts.items()
    }
    write_layer(blob, notes, claims)
    keep_outline(blob, layer.outline, job.cache)
    if inspection:
        inspection.keep(blob)


class _Install:
    """The installation of one package straight from its archive into a layer. Paths are relative to the prefix."""

    def __init__(self, package: Package, recipe: StreamedPackageLayer, job: Job, part: PackageStream) -> None:
        self.package, self.part, self._recipe, self._job = package, part, recipe, job
        self._folder = f"{recipe.prefix.rstrip('/')}/".lstrip("/")
        # A native package may share a layer with packages for any Python or none, so it gets no bytecode.
        self._python = recipe.python if is_for_python(package) else None
        self.sources: Tree = {}
        """The modules that still need compiling. Their content is on disk, since a framework's won't fit in memory."""
        self._shipped: dict[str, bytes] = {}
        self._entries: Tree = {}
        self._hashes: dict[str, str] = {}

    def put_files(self) -> None:
        with self._job.fetcher.opening(package := self.package) as archive:
            if isinstance(package, CondaPackage):
                self._put_conda(package, archive)
            else:
                assert self._python
                with self._putting() as put:
                    stream_wheel(archive, package.file, self._python, put)

    def put_the_rest(self, compiled: Iterator[bytes]) -> None:
        """Write the package's .pyc files and its conda-meta file to the layer.

        `compiled` must yield the bytecode of each module in `self.sources`, in order.
        """
        for source, bytecode in chain(self._shipped.items(), zip(self.sources, compiled, strict=False)):
            if bytecode and self._python:
                self.part.put(self._folder + (path := bytecode_path(source, self._python.series)), file(bytecode))
                self._entries[path] = _A_FILE
        if isinstance(package := self.package, CondaPackage):
            record = conda_record(
                package, self._job.edition, public_channel_url(package.channel), self._entries, self._hashes
            )
            self._put(*record.popitem())

    def _put_conda(self, package: CondaPackage, archive: Path) -> None:
        shipped = ShippedBytecode(self._python.series) if self._python and self._python.compiler else None
        conda = StreamedConda(package, self._recipe.prefix, self._recipe.python, shipped)
        with self._putting() as put:
            conda.install(archive, put, threads_for(package.size, self._job.cores.count))
        self._hashes = file_hashes(self._entries, conda.hashes)
        for source in sorted(self.sources):
            if shipped and (bytecode := shipped.take(source)):
                self._shipped[source] = bytecode
                del self.sources[source]

    def _putting(self) -> AbstractContextManager[Put]:
        recipe = self._recipe
        if isinstance(recipe, SlimPackageLayer) and (trimming := recipe.trimmings.get(self.package.sha256)):
            return trimmed(self._put, trimming.files, self._job.spool, strips=trimming.strips)
        return nullcontext(self._put)

    def _put(self, path: str, entry: Entry) -> None:
        self._entries[path] = entry
        if is_compiled(path, entry, self._python):
            entry = entry.holding(source := entry.read())
            self.sources[path] = entry.holding(self._job.spool.add([source]))
        self.part.put(self._folder + path, entry)
