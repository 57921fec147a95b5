"""Expresses which CUDA and which torch a wheel is built for as requirements, so that uv finds compatible wheels.

uv is offered the cell's CUDA as a made-up project. A CPU cell offers every CUDA major version, so that torch and the
wheels that link to it still agree on one.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envkiln.base.platforms import Platform
from envkiln.base.versions import major
from envkiln.cuda.catalog import known_toolkits
from envkiln.cuda.packages import bundled_cuda, local_version_cuda, named_cuda_major, runtime_wheel_cuda
from envkiln.lock.pip.candidate import Candidate, CoreMetadata
from envkiln.lock.pip.wheels import Linkage
from envkiln.model.facts import framework_of
from envkiln.spec.language.requirements import requirement_name

CELL_CUDA = "cell-cuda"
_RELEASED_TOGETHER = timedelta(days=1)
_FIRST_WITH_A_STABLE_ABI = (2, 10)
# As in +cu12torch2.5cxx11abiFALSE, +pt25cu124 and +torch250cu124.
_LOCAL_TORCH = re.compile(r"(pt|torch)([12])(\.?)(\d+)")


@dataclass
class CudaFit:
    cuda: str | None
    platform: Platform
    requested: frozenset[str]
    torch_releases: Callable[[], Sequence[Candidate]]
    linkages: dict[tuple[str, Version], Linkage] = field(default_factory=dict)
    """What each wheel links to.

    Only wheels that an earlier solve chose are read, because reading all takes gigabytes.
    """
    waived: set[str] = field(default_factory=set)
    """The projects whose inferred CUDA and torch requirements have been dropped."""
    libraries: dict[tuple[str, Version], list[str]] = field(default_factory=dict)
    """The extra requirements of each wheel, for the NVIDIA libraries that it loads but doesn't declare."""
    has_torch: bool = False

    @property
    def versions(self) -> list[Version]:
        majors = sorted({major(version) for version in known_toolkits()}, reverse=True)
        return [Version(self.cuda)] if self.cuda else [*(Version(f"{number}.99") for number in majors), Version("0")]

    def variants(self, candidates: list[Candidate], asked: SpecifierSet) -> list[Candidate]:
        """Keep only the builds (+cpu, +cu124, +rocm6.2) that suit the cell, unless the spec names a build."""
        if "+" in str(asked) or not any(candidate.version.local for candidate in candidates):
            return candidates
        has_cpu = {candidate.version.public for candidate in candidates if candidate.version.local == "cpu"}

        def fits(version: Version) -> bool:
            if (local := version.local or "").startswith(("rocm", "xpu", "cpu.")):
                return False
            return local != "cpu" if self.cuda else local == "cpu" or version.public not in has_cpu

        return [candidate for candidate in candidates if fits(candidate.version)] or candidates

    def requirements_of(self, candidate: Candidate, metadata: CoreMetadata) -> Iterator[str]:
        name, local = candidate.name, candidate.version.local or ""
        bundled = self.cuda and bundled_cuda(name, str(candidate.version), self.platform)
        yield from _torch_by_local_version(local)
        if built_for := local_version_cuda(local) or bundled:
            yield f"{CELL_CUDA}>={built_for},<{major(built_for) + 1}"
        elif local == "cpu" and not self.cuda:
            yield f"{CELL_CUDA}==0"
        if self.cuda and (runtime := runtime_wheel_cuda(name, str(candidate.version))):
            yield f"{CELL_CUDA}>={runtime}"
        if self.cuda and name in self.requested and (number := named_cuda_major(name)):
            yield f"{CELL_CUDA}=={number}.*"
        if framework_of(name) and (self.cuda or name == "torch"):
            yield from dict.fromkeys(_by_its_requirements(metadata))
        yield from self._by_its_linkage(candidate, metadata)

    def is_inferred(self, project: str) -> bool:
        """Return whether a project's CUDA or torch requirement is only a guess, which a conflict may drop."""
        linkages = [linkage for (name, _), linkage in self.linkages.items() if name == project]
        is_guess = any(linkage.framework for linkage in linkages) or project not in self.requested
        is_guess = is_guess or any(lines for (name, _), lines in self.libraries.items() if name == project)
        # A wheel that opens CUDA's libraries at run time, instead of linking to them, still works on the CPU without
        # them.
        is_guess = is_guess or any(linkage.oldest_cuda and not linkage.cuda for linkage in linkages)
        return bool(linkages) and is_guess and project not in self.waived

    def _by_its_linkage(self, wheel: Candidate, metadata: CoreMetadata) -> Iterator[str]:
        linkage = self.linkages.get((wheel.name, wheel.version), Linkage())
        is_bound = linkage.framework or wheel.name in self.requested
        is_meant = is_bound or not (wheel.name in self.waived or named_cuda_major(wheel.name))
        if linkage.cuda and is_meant and (self.cuda or linkage.framework):
            yield CELL_CUDA + _one_of(linkage.cuda)
        if self.cuda and wheel.name not in self.waived:
            yield from self.libraries.get((wheel.name, wheel.version), ())
            if not linkage.cuda and (oldest := linkage.oldest_cuda):
                yield f"{CELL_CUDA}>={oldest}"
        links_to_torch = any(
            name == wheel.name and found.framework == "pytorch" for (name, _), found in self.linkages.items()
        )
        is_silent = not any(line.specifier for line in metadata.requirements_on("torch"))
        is_silent = is_silent and not _LOCAL_TORCH.search(wheel.version.local or "")
        if links_to_torch and is_silent and self.has_torch and wheel.name not in self.waived:
            yield from self._torch_at_upload_time(wheel)

    def _torch_at_upload_time(self, wheel: Candidate) -> Iterator[str]:
        """Yield a torch requirement for a wheel that links to torch but declares no version.

        The wheel is assumed to be built against the newest torch at the time of its upload.
        """
        if wheel.file and wheel.file.uploaded:
            day = datetime.fromisoformat(wheel.file.uploaded) + _RELEASED_TOGETHER
            for torch in self.torch_releases():
                uploaded = torch.file and torch.file.uploaded
                if uploaded and not torch.version.is_prerelease and datetime.fromisoformat(uploaded) <= day:
                    first, second = series = torch.version.major, torch.version.minor
                    is_stable = series >= _FIRST_WITH_A_STABLE_ABI
                    yield f"torch>={first}.{second}" if is_stable else "torch" + _one_of([second], f"{first}.")
                    return


def _torch_by_local_version(local: str) -> Iterator[str]:
    if found := _LOCAL_TORCH.search(local):
        word, first, dot, rest = found.groups()
        # Some projects include the patch version, so torch211 can mean 2.11 or 2.1.1.
        readings = {int(rest), int(rest[:-1] or rest)} if word == "torch" and not dot else {int(rest)}
        yield "torch" + _one_of(sorted(minor for minor in readings if minor < 30) or [int(rest)], f"{first}.")


def _one_of(numbers: Sequence[int], prefix: str = "") -> str:
    gaps = (f",!={prefix}{number}.*" for number in range(numbers[0], numbers[-1]) if number not in numbers)
    return f">={prefix}{numbers[0]},<{prefix}{numbers[-1] + 1}{''.join(gaps)}"


def _by_its_requirements(metadata: CoreMetadata) -> Iterator[str]:
    """Yield a framework's CUDA requirements, inferred from the NVIDIA wheels that it needs, with their markers."""
    for line in metadata.requires:
        name, (requirement, semicolon, marker) = requirement_name(line), line.partition(";")
        runtime = runtime_wheel_cuda(name, requirement.partition("==")[2].strip(" )"))
        if number := major(runtime) if runtime else named_cuda_major(name):
            yield f"{CELL_CUDA}>={runtime or number},<{number + 1}{semicolon}{marker}"
