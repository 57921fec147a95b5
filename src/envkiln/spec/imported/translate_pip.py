"""Translates an imported file's pip lines and indexes for a cell."""

import re
from collections.abc import Sequence
from urllib.parse import unquote

from packaging.requirements import Requirement

from envkiln.base.globs import is_among
from envkiln.base.versions import major
from envkiln.cuda.packages import named_cuda_major
from envkiln.model.channels import DEFAULT_INDEX
from envkiln.spec.imported.lines.addresses import is_public_index
from envkiln.spec.imported.lines.pip_line import PipLine, as_extra_index, read_pip_line
from envkiln.spec.imported.translation import Translation
from envkiln.spec.language.document import Text
from envkiln.spec.language.hashes import as_options, hashes_in, without_hashes
from envkiln.spec.language.model import Index
from envkiln.spec.language.requirements import applies, named_requirement, read_requirements

_INDEX = re.compile(r"""(?:-i|--index-url|--extra-index-url)[=\s]*["']?([^"'\s]+)["']?""")
_LOCAL = re.compile(
    r"(?:(?:-e|--editable)[\s=]*)?(?:(?P<name>\w[\w.-]*(?:\[[^\]]*\])?)\s*@\s*)?"
    r"""["']?(?P<scheme>file:(?://)?)?(?P<path>[^-$\s"'](?:(?!://)[^#\[;"'])*?)["']?(?:[#\[].*|\s*;.*|\s+--.*)?"""
)
_BUILT_BY_CONDA = re.compile(r"_\d{13}(/|$)|/conda-bld/|/feedstock_root/|/croot/|/rattler-build_|/work/?$")
_NAMES_A_PATH = re.compile(r"--(editable|constraint)")
_PROJECT_FILES = ("pyproject.toml", "setup.py")


class PipTranslator:
    def __init__(self, into: Translation) -> None:
        self.into, self.file, self._rules = into, into.file, into.file.rules.imports
        self._has_a_framework = any(self.file.rules.framework_of(line.name) for line in self.file.pip)

    def translate(self) -> None:
        self.into.indexes += _with_the_default(self.file.declared.indexes)
        lines = self._without_the_public_index()
        self.into.constraints += self.file.declared.constraints if self._rules.applies_constraints else ()
        has_own_index = bool(self.into.indexes) or any(
            _INDEX.fullmatch(line.text) or re.match(r"-f|--find-links", line.text) for line in lines
        )
        for line in lines:
            if translated := self._named(line, has_own_index) if line.requirement else self._by_path(line):
                self.into.pip.append(self._without_cuda_extras(translated))
        options = (line.text for line in lines if line.text.startswith("--") and not _NAMES_A_PATH.match(line.text))
        for option, text in read_requirements(options).unused.items():
            self.into.note(option.origin, text)

    def _without_the_public_index(self) -> list[PipLine]:
        """Return the pip lines without options that name public PyPI, because this host's default index is used
        instead.

        If the file names PyPI at all, its other indexes are searched in addition to the default index and don't replace
        it.
        """
        declared = self.file.declared
        lines = [line for line in self.file.pip if not _names_the_public_index(line)]
        searched = [*filter(None, [declared.replacing_index]), *(one.url for one in declared.indexes if not one.only)]
        if len(lines) < len(self.file.pip) or any(map(is_public_index, searched)):
            return [line if line.requirement else line._replace(text=as_extra_index(line.text)) for line in lines]
        self.into.replacing_index = declared.replacing_index
        return lines

    def _without_cuda_extras(self, line: PipLine) -> PipLine:
        """Remove CUDA extras such as jax[cuda12] from a framework's line in a CPU cell.

        They only add NVIDIA's wheels.
        """
        is_for_the_cpu = self._rules.takes_cpu_builds and not self.into.cuda
        if not (is_for_the_cpu and line.requirement and self.file.rules.framework_of(line.name)):
            return line
        if not (dropped := {extra for extra in line.requirement.extras if "cuda" in extra.lower()}):
            return line
        self.into.note(
            line.text.origin, f"{line} is installed without [{','.join(sorted(dropped))}], as the cell has no CUDA"
        )
        requirement = Requirement(str(line.requirement))
        requirement.extras = requirement.extras - dropped
        return PipLine(Text(f"{requirement}{as_options(hashes_in(line.text))}", line.text.origin), requirement)

    def _named(self, line: PipLine, has_own_index: bool) -> PipLine | None:
        at, cuda, framework = line.text.origin, self.into.cuda, self.file.rules.framework_of(line.name)
        is_incidental = self.file.is_freeze and not self.file.declared.is_lock
        if is_incidental and is_among(line.name, self.file.rules.imports.base_projects):
            self.into.note(at, f"{line} is left out, since it is a system package of the machine that made the file")
            return None
        if not cuda and self.file.is_freeze and self._has_a_framework and is_among(line.name, self._rules.cuda_wheels):
            self.into.note(at, f"{line} is left out, since the cell has no CUDA")
            return None
        is_tied = is_among(line.name, self.file.rules.imports.tied_to_torch)
        number = is_tied and self.into.overruled.keys() & {"cuda", "pytorch"} and named_cuda_major(line.name)
        if number and (self.file.is_freeze or not cuda or major(cuda) != number):
            self.into.note(at, f"{line} is left out, since the framework brings the libraries for the cell's CUDA")
            return None
        if line.pinned and (axis := framework or ("pytorch" if is_tied else None)) in self.into.overruled:
            self.into.note(at, f"{line} is unpinned, since the cell has `{axis}: {self.into.axes[str(axis)]}`")
            return line.at("")
        if line.pinned and line.pinned.local and (why := self._why_any_build(line, has_own_index)):
            self.into.note(at, f"{line} is changed to {line.pinned.public}, in any compatible build, since {why}")
            return line.at(f"=={line.pinned.public}")
        return line

    def _why_any_build(self, line: PipLine, has_own_index: bool) -> str | None:
        if "cuda" in self.into.overruled:
            return f"the cell has `cuda: {self.into.axes['cuda']}`"
        is_exact = self.file.declared.is_lock or (self._rules.checks_every_hash and hashes_in(line.text))
        return None if has_own_index or is_exact else "the file names no index that has this build"

    def _by_path(self, line: PipLine) -> PipLine | None:
        if not (found := _LOCAL.fullmatch(line.text)):
            return line
        at, name = line.text.origin, found["name"]
        typed = Text(unquote(found["path"]) if found["scheme"] else found["path"], at)
        path = typed.as_path()
        if path.is_file() or "subdirectory=" in line.text or any((path / file).exists() for file in _PROJECT_FILES):
            return line
        wheel = re.fullmatch(r"[\w.]+-([^-+]+).*\.whl", path.name)
        if name and (wheel or _BUILT_BY_CONDA.search(typed)):
            # A wheel that conda built, or one with a local version, is not the file that an index has.
            is_same_file = self._rules.checks_every_hash and not ("+" in path.name or _BUILT_BY_CONDA.search(typed))
            digest = re.search(r"[#&]sha256=([0-9a-f]{64})", line.text) if is_same_file else None
            hashes = as_options([digest[1]] if digest else hashes_in(line.text) if is_same_file else ())
            named = read_pip_line(Text(f"{name}=={wheel[1]}{hashes}" if wheel else name, at))
            how = f"is changed to {named}" if wheel else "is unpinned"
            self.into.note(at, f"{named.name} {how}, since its path exists only on the machine that built it")
            return self._named(named, has_own_index=False)
        if self._applies(line):
            self.into.missing.append(typed)
        return None

    def _applies(self, line: PipLine) -> bool:
        """Return whether a pip line's environment marker is true for the cell's Python and architecture.

        Only the marker is parsed, so a line that is meant for another system may name a path that doesn't exist here.
        """
        marker = without_hashes(line.text).partition(";")[2].strip()
        requirement = Requirement(named_requirement(Text(f"any; {marker}" if marker else "any", line.text.origin)))
        return applies(requirement, self.into.axes["python"], self.file.platform)


def _with_the_default(indexes: Sequence[Index]) -> list[Index]:
    """Return an imported file's indexes with public PyPI replaced by this host's default index, such as a mirror.

    The default index is searched last anyway, so it stays in the list only if an index without `only` follows it.
    """
    own = [place for place, index in enumerate(indexes) if not (index.only or is_public_index(index.url))]
    public = [index for index in indexes[: max(own, default=0)] if is_public_index(index.url)]
    kept = next((index for index in public if not index.only), next(iter(public), None))
    return [
        index.model_copy(update={"url": Text(DEFAULT_INDEX, index.url.origin)}) if index is kept else index
        for index in indexes
        if index is kept or not is_public_index(index.url)
    ]


def _names_the_public_index(line: PipLine) -> bool:
    return bool((found := _INDEX.fullmatch(line.text)) and is_public_index(found[1]))
