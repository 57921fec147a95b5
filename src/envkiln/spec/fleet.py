"""Reads fleet.yaml into node types."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from envkiln.base.errors import ErrorCollector, InputError, Origin, map_all, shown, suggest
from envkiln.base.globs import names_cell
from envkiln.base.platforms import AMD64, Platform
from envkiln.base.versions import is_at_least, numbers
from envkiln.cuda.catalog import Catalog, Gpu, Instance, Tables, platform_of
from envkiln.cuda.driver import Accelerator, driver_mismatch
from envkiln.cuda.other_makers import require_nvidias
from envkiln.cuda.transport import (
    MELLANOX_VARIABLE,
    VERBS_NETWORKS,
    Transport,
    asks_for_mellanox,
    efa_needs,
    transport_on,
)
from envkiln.model.facts import runtimes
from envkiln.spec.fleet_model import FleetFile, NodeEntry
from envkiln.spec.language.document import Table, Text, read_document
from envkiln.spec.language.fields import valid_part


@dataclass(frozen=True)
class Runtime:
    name: str = "docker"
    version: str | None = None
    container_toolkit: str | None = None
    """The version of the NVIDIA Container Toolkit."""

    @property
    def checks_requirements(self) -> bool | None:
        """Return whether this runtime enforces NVIDIA_REQUIRE_CUDA, which can keep a container from starting.

        Return None if that depends on the container toolkit's version and the fleet does not give it.
        """
        traits = runtimes()[self.name]
        if not (traits.cdi_since_toolkit and self._has(traits.cdi_since)):
            return traits.checks_requirements
        return not is_at_least(self.container_toolkit, traits.cdi_since_toolkit) if self.container_toolkit else None

    @property
    def doubt(self) -> str:
        """Return a warning that an old NVIDIA Container Toolkit would refuse to start the image.

        It is shown when the result depends on the toolkit's version, and fleet.yaml does not give that version.
        """
        since = runtimes()[self.name].cdi_since_toolkit
        return f"NVIDIA's container toolkit before {since} won't start it (give the node its `container_toolkit`)"

    @property
    def reads_zstd(self) -> bool:
        return self._has(runtimes()[self.name].zstd_since)

    @property
    def lazy_index(self) -> str | None:
        """Return the SOCI index version that the runtime reads by default, or None if it can't pull images lazily."""
        since = runtimes()[self.name].soci_v2_since
        return since and ("v2" if self._has(since) else "v1")

    def _has(self, since: str | None) -> bool:
        """Return whether the runtime's version is at least `since`.

        A runtime without a version counts as the latest.
        """
        return not (since and self.version) or is_at_least(self.version, since)

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name


@dataclass(frozen=True)
class Node:
    name: str
    accelerator: Accelerator | None
    platform: Platform = AMD64
    runtime: Runtime = Runtime()
    instance: str | None = None
    excused: tuple[Text, ...] = ()
    """Globs of the cells and environments that are not expected to run on this node type."""
    glibc: str | None = None
    uses: tuple[str, ...] = ()
    """The uses that images must support on this node type, such as `rdma`."""
    network: str | None = None

    def glibc_warning(self, of_the_image: tuple[int, ...]) -> str | None:
        if self.accelerator and self.runtime.name == "apptainer" and () < of_the_image < numbers(self.glibc or "0"):
            theirs = ".".join(map(str, of_the_image))
            return f"`--nv` binds OpenGL libraries that are built for glibc {self.glibc}, and the image has {theirs}"
        return None

    def mellanox_refusal(self, env: Mapping[str, str]) -> str | None:
        """Return why enroot would refuse to start an image with these variables here, or None if it would start it.

        enroot's Mellanox hook mounts over folders that exist only on nodes with InfiniBand, RoCE or EFA.
        """
        if self.runtime.name == "enroot" and self.network not in (*VERBS_NETWORKS, "efa") and asks_for_mellanox(env):
            return (
                f"enroot won't start it: {MELLANOX_VARIABLE} is set, and the node's `network` is not InfiniBand or "
                "RoCE; `envkiln lock --upgrade` takes it out of `rdma`"
            )
        return None

    def transport(self, parts: Collection[str], env: Mapping[str, str]) -> Transport | None:
        """Return the network transport, such as TCP or EFA, that NCCL would use for an image on this node type.

        `parts` names the networking libraries in the image, such as "nccl", "verbs" and "efa". `env` is the image's
        environment variables.
        """
        found = transport_on(self.network, parts, env, self.accelerator.sm if self.accelerator else 0)
        if found and found.name == "EFA" and self.runtime.name == "enroot" and asks_for_mellanox(env):
            return Transport("TCP", f"enroot hides EFA from an image that sets {MELLANOX_VARIABLE}")
        return found

    def excuses(self, cell_name: str) -> bool:
        return any(names_cell(glob, cell_name) for glob in self.excused)

    def __str__(self) -> str:
        return f"{self.accelerator or 'no GPU'}, {self.platform.architecture}, {self.runtime}"

    def as_json(self) -> dict[str, Any]:
        found = self.accelerator
        return {
            "node": self.name,
            "gpu": found and found.gpu.name,
            "sm": found and found.sm,
            "driver": found and found.driver,
            "instance": self.instance,
            "platform": self.platform.name,
            "runtime": str(self.runtime),
            "network": self.network,
        }


@dataclass(frozen=True)
class Fleet:
    path: Path
    nodes: tuple[Node, ...]
    catalog: Catalog

    def chosen(self, globs: Sequence[str]) -> tuple[Node, ...]:
        """Return the node types whose names match any of the globs, or all node types if there are no globs."""
        names = [node.name for node in self.nodes]
        for glob in globs:
            if not any(fnmatchcase(name, glob) for name in names):
                raise InputError(f"no node type matches '{glob}'", hint=suggest(glob, names), origin=Origin(self.path))
        return tuple(node for node in self.nodes if not globs or any(fnmatchcase(node.name, glob) for glob in globs))

    @property
    def doubts(self) -> list[str]:
        """Return a warning for each node type whose driver does not support its GPU, which is probably a typo."""
        pairs = ((node.name, node.accelerator) for node in self.nodes if node.accelerator)
        return [f"node {name}: {doubt}" for name, found in pairs if (doubt := driver_mismatch(found, self.catalog))]


def fleet_path(matrix: Path) -> Path:
    return matrix.with_name("fleet.yaml")


def required_fleet(matrix: Path, path: Path | None = None) -> Fleet:
    """Read the fleet from `path`, or else from fleet.yaml beside the matrix.

    Raise InputError if the file is missing.
    """
    if not (path := path or fleet_path(matrix)).exists():
        hint = "list your node types in it, such as `nodes: {a100: {gpu: A100, driver: 535}}`"
        raise InputError(f"there is no {shown(path)}", hint=hint)
    return read_fleet(path)


def fleet_beside(matrix: Path) -> Fleet | None:
    """Read fleet.yaml beside the matrix, or return None if there is no such file."""
    return read_fleet(path) if (path := fleet_path(matrix)).exists() else None


def read_fleet(path: Path) -> Fleet:
    entries, catalog = _entries_and_catalog(path, None)
    errors = ErrorCollector()
    nodes = _nodes(entries, entries, catalog, errors)
    errors.raise_if_any()
    return Fleet(path, nodes, catalog)


def fleet_gpus(matrix: Path, platform: Platform, tables: Tables) -> tuple[Catalog, list[Gpu]]:
    """Return the GPU catalog, and the GPUs of the fleet's node types with this architecture.

    `tables` is an edition's frozen list of GPUs and instance types. No newer list is used, so that hardware added to
    envkiln later can't change an existing image.
    """
    if not fleet_path(matrix).exists():
        return Catalog(tables), []
    entries, catalog = _entries_and_catalog(fleet_path(matrix), tables)
    # A node with no GPU may be of an instance type that the edition doesn't know.
    of_interest = {
        name: one for name, one in entries.items() if one.driver or one.gpu or catalog.instance(one.instance or "")
    }
    found = map_all(lambda name: _hardware(name, of_interest[name], catalog), of_interest)
    return catalog, [gpu for gpu, its_platform, _ in found if gpu and its_platform == platform]


def fleet_runtimes(matrix: Path) -> list[Runtime]:
    """Return the container runtime of each node type. GPUs are not looked up, because a build does not need them."""
    entries = _entries_and_catalog(path, None)[0] if (path := fleet_path(matrix)).exists() else {}
    return map_all(_runtime, (entry.runtime for entry in entries.values()))


def _entries_and_catalog(path: Path, known: Tables | None) -> tuple[dict[Text, NodeEntry], Catalog]:
    errors = ErrorCollector()
    document = read_document(path, errors)
    _remove_other_makers_gpus(document, errors)
    file, rest = valid_part(FleetFile, document, errors)
    if file and errors:
        before, after = dict[str, Any](document.items()), dict[str, Any](rest.items())
        # A node may name a GPU or an instance type that an invalid part of the file defines.
        if all(before[key] == after.get(key) for key in before if key != "nodes"):
            intact = {name for name in file.nodes if before["nodes"][name] == after["nodes"][name]}
            _nodes(file.nodes, intact, _catalog(file, None), errors)
    errors.raise_if_any()
    if not file or not file.nodes:
        hint = "add one under `nodes`, such as `a100: {gpu: A100, driver: 535}`"
        raise InputError("there are no node types", hint=hint, origin=document.origin)
    return file.nodes, _catalog(file, known)


def _catalog(file: FleetFile, known: Tables | None) -> Catalog:
    added: Tables = {
        table: {name: {key: value for key, value in row if value} for name, row in (getattr(file, table) or {}).items()}
        for table in ("gpus", "instances", "toolkits")
    }
    return Catalog(known, added)


def _remove_other_makers_gpus(document: Table, errors: ErrorCollector) -> None:
    """Record an error for each node whose GPU is not NVIDIA's, and remove that node from the document.

    Validation would otherwise complain about the format of the node's `driver`, which is not the real problem.
    """
    tables: dict[str, Any] = {str(key): value for key, value in document.items() if isinstance(value, dict)}
    for name, entry in list(tables.get("nodes", {}).items()):
        if isinstance(entry, dict) and isinstance(gpu := entry.get("gpu"), Text) and gpu not in tables.get("gpus", ()):
            try:
                require_nvidias(gpu)
            except InputError as error:
                errors.add(error)
                del tables["nodes"][name]


def _nodes(
    entries: Mapping[Text, NodeEntry], intact: Collection[Text], catalog: Catalog, errors: ErrorCollector
) -> tuple[Node, ...]:
    """Convert fleet.yaml's entries to node types, and record their mistakes in `errors`.

    `intact` names the entries that passed schema validation. The others are only checked for further mistakes.
    """
    nodes = []
    for name, entry in entries.items():
        with errors.collect():
            _runtime(entry.runtime)
        with errors.collect():
            if name in intact:
                nodes.append(_node(name, entry, catalog))
            elif entry.gpu and entry.gpu != "none":
                catalog.gpu(entry.gpu)
    return tuple(nodes)


def _node(name: Text, entry: NodeEntry, catalog: Catalog) -> Node:
    gpu, platform, network = _hardware(name, entry, catalog)
    accelerator = Accelerator(gpu, str(entry.driver), catalog.cuda_of(entry.driver)) if gpu and entry.driver else None
    runtime = replace(_runtime(entry.runtime), container_toolkit=entry.container_toolkit)
    uses = (*entry.uses, *(["apptainer"] if runtime.name == "apptainer" else []))
    uses += ("rdma",) if entry.network in VERBS_NETWORKS else ()
    uses += ("enroot",) if runtime.name == "enroot" and network not in VERBS_NETWORKS else ()
    uses += tuple(efa_needs(gpu.sm)) if gpu and network == "efa" else ()
    return Node(str(name), accelerator, platform, runtime, entry.instance, entry.excused, entry.glibc, uses, network)


def _hardware(name: Text, entry: NodeEntry, catalog: Catalog) -> Instance:
    instance = _instance(entry, catalog)
    gpu = catalog.gpu(entry.gpu) if entry.gpu and entry.gpu != "none" else None
    if entry.gpu and instance and instance.gpu and instance.gpu != gpu:
        cause = f"{entry.instance} has the {instance.gpu.name}, not '{entry.gpu}'"
        raise InputError(cause, hint="remove `gpu`, which the instance type implies", origin=entry.gpu.origin)
    gpu = gpu or (instance.gpu if instance else None)
    implied = instance.platform if instance else gpu.platform if gpu else None
    if entry.cpu and implied not in (None, platform_of(entry.cpu)):
        cause = f"{entry.instance or entry.gpu} does not have an {entry.cpu} CPU"
        raise InputError(cause, hint="remove `cpu`, which the instance type or GPU implies", origin=entry.cpu.origin)
    _require_gpu_and_driver_together(name, gpu, entry.driver)
    return Instance(
        gpu, platform_of(entry.cpu) or implied or AMD64, entry.network or (instance and instance.network) or None
    )


def _instance(entry: NodeEntry, catalog: Catalog) -> Instance | None:
    if not entry.instance:
        return None
    if not (instance := catalog.instance(entry.instance)) and not entry.gpu:
        hint = "check its spelling; name its `gpu` (or `gpu: none`) beside it; or add it under `instances`"
        raise InputError(f"unknown instance type '{entry.instance}'", hint=hint, origin=entry.instance.origin)
    return instance


def _require_gpu_and_driver_together(name: Text, gpu: Gpu | None, driver: Text | None) -> None:
    if gpu and not driver:
        hint = "add `driver:` with what `nvidia-smi --query-gpu=driver_version --format=csv` prints there"
        raise InputError(f"node '{name}' has a GPU and no driver", hint=hint, origin=name.origin)
    if driver and not gpu:
        hint = "add `gpu:` with its name, or remove the driver"
        raise InputError(f"node '{name}' has a driver and no GPU", hint=hint, origin=driver.origin)


def _runtime(text: Text | None) -> Runtime:
    if not text:
        return Runtime()
    name, _, version = text.lower().partition(" ")
    if name not in (known := runtimes()):
        raise InputError(f"unknown runtime '{name}'", hint=suggest(name, known), origin=text.origin)
    return Runtime(name, version or None)
