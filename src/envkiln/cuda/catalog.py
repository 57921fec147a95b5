"""The CUDA toolkits, GPUs and instance types that envkiln knows, plus any that fleet.yaml adds."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from envkiln.base.errors import InputError, suggest
from envkiln.base.facts import read_facts
from envkiln.base.platforms import AMD64, PLATFORMS, Platform
from envkiln.base.versions import branch, is_at_least, numbers, series
from envkiln.cuda.kernels import TEGRA_SM
from envkiln.cuda.other_makers import require_nvidias

Tables = Mapping[str, Mapping[str, Any]]

_DATACENTER = ("tesla", "nvidia")
"""The brands that a data centre GPU may report. Which one it reports depends on the driver's version."""


@dataclass(frozen=True)
class Toolkit:
    version: str
    paired_driver: str
    lowest_driver: str
    lowest_sm: int
    highest_sm: int
    gcc: int | None = None
    """The newest major version of gcc that the toolkit's nvcc accepts."""
    later_sm: frozenset[int] = frozenset()
    """The sm numbers that only a later toolkit supports, although they may be within this toolkit's range."""

    def runs_on(self, driver: str) -> bool:
        """Return whether this driver is new enough to run machine code from the toolkit."""
        return is_at_least(driver, self.lowest_driver)

    def ptx_runs_on(self, driver: str) -> bool:
        """Return whether this driver can compile the toolkit's PTX. Minor-version compatibility doesn't cover PTX."""
        return branch(driver) >= branch(self.paired_driver)

    def target_for(self, sm: int, *, tegra_serves_all: bool = False) -> int | None:
        """Return the sm that this toolkit should compile for so that a GPU gets machine code, or None if it can't."""
        target = min(sm // 10 * 10 if sm in self.later_sm else sm, self.highest_sm)
        if target != sm and target in TEGRA_SM and not tegra_serves_all:
            target -= 1
        return target if target >= self.lowest_sm and target // 10 == sm // 10 else None


@dataclass(frozen=True)
class Gpu:
    name: str
    sm: int
    brands: tuple[str, ...] = _DATACENTER
    last_driver: str | None = None
    platform: Platform | None = None


class Instance(NamedTuple):
    gpu: Gpu | None
    platform: Platform
    network: str | None


class Catalog:
    def __init__(self, tables: Tables | None = None, added: Tables | None = None) -> None:
        """Load the known toolkits, GPUs and instance types from catalog.yaml, or from an edition's own `tables`.

        `added` has the user's entries from fleet.yaml, which override the built-in ones.
        """
        known = tables or _tables()

        def table(name: str) -> dict[str, Any]:
            own = (added or {}).get(name, {})
            return {**own, **known[name], **own}  # The user's entries come first, and override ours.

        self.toolkits = {
            version: _toolkit(version, row, known["sm_since"]) for version, row in table("toolkits").items()
        }
        self._gpus = {_words(name): _gpu(name, row) for name, row in reversed(table("gpus").items())}
        self._instances = table("instances")

    @property
    def gpus(self) -> list[Gpu]:
        return sorted(self._gpus.values(), key=lambda gpu: (gpu.sm, gpu.name))

    def toolkit(self, cuda: str) -> Toolkit | None:
        return self.toolkits.get(series(cuda))

    def at_least(self, cuda: str) -> Toolkit | None:
        """Return the toolkit for a CUDA version, using the nearest earlier toolkit's data if that version is unknown.

        That data is a lower bound, since a newer toolkit never supports an older driver or GPU.
        """
        earlier = (toolkit for toolkit in self.toolkits.values() if is_at_least(series(cuda), toolkit.version))
        known = max(earlier, key=lambda toolkit: numbers(toolkit.version), default=None)
        return known and replace(known, version=series(cuda))

    def cuda_of(self, driver: str) -> str:
        """Return the CUDA version that a driver reports, which is the newest one whose PTX it can compile."""
        versions = (toolkit.version for toolkit in self.toolkits.values() if toolkit.ptx_runs_on(driver))
        return max(versions, key=numbers, default="0.0")

    def gpu(self, name: str) -> Gpu:
        """Look up a GPU by its short name or by the name that nvidia-smi prints, such as `NVIDIA A100-SXM4-80GB`."""
        if _words(name) not in self._gpus:
            require_nvidias(name)
        if found := [words for words in self._gpus if words in _words(name)]:
            return self._gpus[max(found, key=len)]
        nearest = suggest(name.upper(), [gpu.name for gpu in self._gpus.values()], listing=False)
        hint = f"{nearest} (add a new NVIDIA GPU, with its sm, under `gpus` in fleet.yaml; for another vendor's GPU, "
        hint += "write `gpu: none` and no `driver`)"
        raise InputError(f"unknown GPU '{name}'", hint=hint, origin=getattr(name, "origin", None))

    def instance(self, name: str) -> Instance | None:
        """Look up an instance type, such as `p4d.24xlarge`, or a family, such as `p4d`.

        Return None if it is unknown.
        """
        for spelling in (name, f"{name}.", f"{name}-"):
            for glob, row in self._instances.items():
                if fnmatchcase(spelling.lower(), glob.lower()):
                    gpu = self.gpu(row["gpu"]) if "gpu" in row else None
                    return Instance(
                        gpu, platform_of(row.get("cpu")) or (gpu.platform if gpu else None) or AMD64, row.get("network")
                    )
        return None


def known_toolkits() -> list[str]:
    """Return the versions of the built-in CUDA toolkits, newest first."""
    return sorted(_tables()["toolkits"], key=numbers, reverse=True)


@cache
def _tables() -> dict[str, dict[str, Any]]:
    return read_facts(Path(__file__).with_suffix(".yaml"), dict[str, dict[str, Any]])


def platform_of(cpu: str | None) -> Platform | None:
    return next((platform for platform in PLATFORMS.values() if cpu in (platform.architecture, platform.machine)), None)


def _toolkit(version: str, row: Mapping[str, Any], sm_since: Mapping[str, str]) -> Toolkit:
    # An edition's tables only say what to compile for, so they have no driver versions.
    paired, (lowest, highest) = row.get("paired_driver", "0"), sorted(map(int, row["sm"]))
    gcc = int(row["gcc"]) if "gcc" in row else None
    later_sm = frozenset(int(sm) for sm, since in sm_since.items() if not is_at_least(version, since))
    return Toolkit(version, paired, row.get("lowest_driver", paired), lowest, highest, gcc, later_sm)


def _gpu(name: str, row: Mapping[str, Any]) -> Gpu:
    brand = row.get("brand", "datacenter").lower()
    brands = _DATACENTER if brand == "datacenter" else (brand,)
    return Gpu(str(name), int(row["sm"]), brands, row.get("last_driver"), platform_of(row.get("cpu")))


def _words(name: str) -> str:
    """Return a name's lower-case words padded with spaces, so that `in` matches whole words: A10 is not in A100."""
    return f" {' '.join(re.findall(r'[a-z0-9]+', name.lower()))} "
