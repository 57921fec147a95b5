"""The contents of a machine image: its cells, and the settings for the provisioning scripts in files/cloud."""

import hashlib
import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from envkiln.base.errors import InputError
from envkiln.base.hashing import file_sha256, fingerprint
from envkiln.base.platforms import ARM64
from envkiln.base.shipped import FILES
from envkiln.base.versions import branch
from envkiln.build.status import BuiltImages
from envkiln.cuda.catalog import Catalog
from envkiln.cuda.driver import FIRST_OPEN_BY_DEFAULT
from envkiln.image.oci import Image
from envkiln.ship.cloud.machine.machine import Machine
from envkiln.ship.cloud.machine.systems import cloud_facts
from envkiln.spec.cell import Cell
from envkiln.spec.matrix import Matrix
from envkiln.spec.select import Selection

PROVISIONING = FILES / "cloud"


@dataclass(frozen=True)
class Preloaded:
    cell: Cell
    image: Image
    tag: str
    lock_sha256: str

    @property
    def id(self) -> str:
        """Return Docker's id for the loaded image. Docker knows a manifest's digest only for images that it pulled."""
        return self.image.config_digest

    @property
    def reference(self) -> str:
        return f"{self.tag}@{self.image.digest}"


@dataclass(frozen=True)
class MachineContents:
    images: tuple[Preloaded, ...]
    steps: tuple[str, ...]
    files: dict[str, str]
    """Generated files, by path, that are added to the provisioning files or replace them."""

    @property
    def key(self) -> str:
        return fingerprint(self.steps, self.files, _provisioning())

    @property
    def locks(self) -> str:
        """Return one hash that identifies the locks of all the cells in the machine image.

        It is the SHA-256 of the lock files' hashes, one to a line, in the order of the cells' names.
        """
        return hashlib.sha256("".join(f"{image.lock_sha256}\n" for image in self.images).encode()).hexdigest()


def chosen_cells(machine: Machine, matrix: Matrix) -> list[Cell]:
    cells: dict[str, Cell] = {}
    for pattern in machine.spec.cells:
        try:
            found = matrix.select(Selection([pattern], platform=machine.platform.name))
        except InputError as error:
            raise machine.error(error.cause, hint=error.hint, at=pattern) from None
        cells |= {cell.name: cell for cell in found}
    if not cells:
        raise machine.error("it has no cells", hint="list them under `cells`")
    return [cells[name] for name in sorted(cells)]


def driver_warnings(machine: Machine, cells: list[Cell], catalog: Catalog) -> Iterator[str]:
    """Raise if the machine's driver can't run a cell. Yield a warning for each cell whose PTX it can't compile."""
    driver = machine.spec.driver
    for cell in (cell for cell in cells if cell.cuda):
        if not (toolkit := catalog.toolkit(str(cell.cuda))):
            hint = "describe it under `toolkits` in fleet.yaml"
            raise machine.error(f"the driver that {cell.name} needs is unknown", hint=hint)
        if not driver:
            hint = f"add `driver: {branch(toolkit.paired_driver)}` or a later one, or take the cell out"
            raise machine.error(f"{cell.name} needs an NVIDIA driver, and the machine has none", hint=hint)
        if not toolkit.runs_on(driver.version):
            cause = f"driver {driver.version} is too old for {cell.name}, which needs {toolkit.lowest_driver} or later"
            raise machine.error(cause, hint="name a newer driver, or take the cell out", at=driver.version)
        if not toolkit.ptx_runs_on(driver.version):
            yield f"driver {driver.version} runs {cell.name}, but compiling its PTX needs {toolkit.paired_driver}"


def preloaded(machine: Machine, cell: Cell, images: BuiltImages) -> Preloaded:
    image = images.current(cell)
    if image.has_zstd_layers and machine.spec.os == "debian-12":
        hint = "use `os: ubuntu-24.04`; or set `compression: gzip` for the cell and its parents, then lock and build"
        raise machine.error(f"{cell.name} has zstd layers, which Debian 12's Docker 20.10 can't load", hint=hint)
    prefix = f"{machine.spec.registry.rstrip('/')}/" if machine.spec.registry else ""
    return Preloaded(cell, image, prefix + cell.name, file_sha256(images.locks.path(cell)))


def contents_of(machine: Machine, images: tuple[Preloaded, ...], *, on_aws: bool) -> MachineContents:
    spec = machine.spec
    default_filesystems = machine.system.filesystems if on_aws else ["nfs"]
    filesystems = default_filesystems if spec.filesystems is None else list(dict.fromkeys(spec.filesystems))
    driver, driver_repositories = _driver_settings(machine)
    needed = [*driver_repositories, *(filesystem for filesystem in filesystems if filesystem != "nfs")]
    settings: dict[str, Any] = driver | {
        "OS": spec.os,
        "PACKAGES": ["python3", *(["python3-boto3"] if on_aws and spec.monitoring else []), *spec.apt],
        "REPOSITORIES": [_repository(machine, name) for name in dict.fromkeys([*needed, *spec.repositories])],
        "FILESYSTEMS": filesystems,
        "FILESYSTEMS_NAMED": "" if spec.filesystems is None else "yes",
        "NETWORK_MODULES": sorted({module for one in spec.networks for module in cloud_facts().network_modules[one]}),
        "MONITORING": "yes" if spec.monitoring else "",
        "IMAGES": [f"{image.tag} {image.id}" for image in images],
    }
    # Set up file systems before the driver: an unavailable one fails in seconds, and the driver compiles for minutes.
    optional = {
        "filesystems": filesystems,
        "networks": spec.networks,
        "nvidia": spec.driver,
        "monitoring": spec.monitoring,
    }
    steps = ("system", *(step for step, wanted in optional.items() if wanted), "docker", "reboot", "verify")
    record = [{"image": image.tag, "digest": image.image.digest, "id": image.id} for image in images]
    files = {
        "settings.sh": "".join(f"{name}={_shell(value)}\n" for name, value in settings.items()),
        "daemon.json": json.dumps(_docker_settings(has_gpu=bool(spec.driver), has_rdma=bool(spec.networks)), indent=2)
        + "\n",
        "root/etc/envkiln/images.json": json.dumps(record, indent=2) + "\n",
    }
    return MachineContents(images, steps, files)


def _driver_settings(machine: Machine) -> tuple[dict[str, Any], list[str]]:
    if not (driver := machine.spec.driver):
        return {}, []
    number, only = branch(driver.version), machine.system.only_driver_branch
    vendor = driver.vendor or ("os" if number == only else "nvidia")
    is_debians = vendor == "os" and bool(only)
    if is_debians and number != only:
        cause = f"{machine.spec.os} has driver {only}, not {driver.version}"
        raise machine.error(cause, hint="add `from: nvidia` to the driver", at=driver.version)
    # Debian has no Fabric Manager, and Arm machines have no NVSwitch of their own.
    has_one = not is_debians and machine.platform != ARM64
    fabric_manager = has_one if driver.fabric_manager is None else driver.fabric_manager
    modules = driver.modules or ("open" if number >= FIRST_OPEN_BY_DEFAULT else "proprietary")
    settings = {
        "DRIVER": driver.version,
        "DRIVER_FROM": vendor,
        "DRIVER_PACKAGES": [driver.format(branch=number) for driver in machine.system.drivers[vendor][modules]],
        "FABRIC_MANAGER": "yes" if fabric_manager else "",
        "COMPONENTS": machine.system.components,
    }
    return settings, ["container-toolkit", *(["nvidia"] if vendor == "nvidia" else [])]


def _repository(machine: Machine, name: str) -> str:
    if own := next((repository for key, repository in machine.spec.repositories.items() if key == name), None):
        return f"{name} {own.key} {own.address}"
    if name in ("efs", "lustre") and name not in machine.system.filesystems:
        hint = f"use Ubuntu, or name a repository with your own build under `repositories: {name}:`"
        raise machine.error(f"AWS publishes no {name} client for {machine.spec.os}", hint=hint, at=name)
    nvidia = f"{machine.spec.os.replace('-', '').replace('.', '')}/{'sbsa' if machine.platform == ARM64 else 'x86_64'}"
    known = cloud_facts().repositories[name]
    line = f"{name} {known.key} {known.address}"
    return line.format_map(vars(machine.system) | {"arch": machine.platform.architecture, "nvidia": nvidia})


def _docker_settings(*, has_gpu: bool, has_rdma: bool) -> dict[str, object]:
    # Docker 29 defaults to containerd's image store, which gives loaded images other ids, so choose overlay2.
    settings: dict[str, object] = {"storage-driver": "overlay2", "log-opts": {"max-size": "100m", "max-file": "5"}}
    if has_rdma:
        settings["default-ulimits"] = {"memlock": {"Name": "memlock", "Soft": -1, "Hard": -1}}
    return settings | ({"runtimes": {"nvidia": {"path": "nvidia-container-runtime"}}} if has_gpu else {})


def _shell(value: str | list[str]) -> str:
    return shlex.quote(value) if isinstance(value, str) else f"({shlex.join(value)})"


def _provisioning() -> dict[str, str]:
    paths = (path for path in PROVISIONING.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(PROVISIONING).as_posix(): file_sha256(path) for path in paths}
