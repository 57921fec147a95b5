"""An imported file with its conda and pip lines parsed."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from envkiln.base.errors import ErrorCollector, InputError, suggest
from envkiln.base.globs import is_among
from envkiln.base.platforms import Platform
from envkiln.model.editions import Edition
from envkiln.spec.imported.lines.conda_line import CondaLine, read_conda_line
from envkiln.spec.imported.lines.declared import Declared, Note
from envkiln.spec.imported.lines.pip_line import PipLine, read_pip_line, with_included
from envkiln.spec.imported.reading import read_declared
from envkiln.spec.language.document import Text, read_text
from envkiln.spec.language.hashes import without_hashes
from envkiln.spec.language.model import From
from envkiln.spec.language.requirement_files import LARGEST_MB, Includes
from envkiln.spec.language.requirements import applies, read_requirements


@dataclass(eq=False)
class ParsedFile:
    asked: From
    platform: Platform
    rules: Edition
    declared: Declared
    conda: list[CondaLine]
    pip: list[PipLine]

    @property
    def path(self) -> Path:
        return self.asked.file.as_path()

    @property
    def paths(self) -> list[Path]:
        return [self.path, *self.declared.files, *(source.path for source in self.declared.made_from)]

    @cached_property
    def is_export(self) -> bool:
        """Return whether the conda lines look like `conda env export` output, which lists a whole environment, rather
        than a list that someone wrote.
        """
        return (
            sum(bool(line.pinned) and is_among(line.name, self.rules.imports.base_packages) for line in self.conda) >= 3
        )

    @cached_property
    def is_freeze(self) -> bool:
        """Return whether the file lists a whole environment, as `pip freeze` output, a conda export or a lock does."""
        signs = sum(bool(line.pinned) and line.name in self.rules.imports.signs_of_a_freeze for line in self.pip)
        return self.is_export or self.declared.is_lock or signs >= 3

    def pip_for(self, python: str) -> list[PipLine]:
        """Return the named pip requirements whose markers are true for this Python version."""
        return [line for line in self.pip if line.requirement and applies(line.requirement, python, self.platform)]

    def project_of(self, line: CondaLine) -> str:
        """Return PyPI's name for a conda package."""
        is_renamed = self.declared.is_conda_binding and self.rules.imports.keeps_conda_ranges
        name = self.rules.imports.conda_names.get(line.name, line.name) if is_renamed else line.name
        return self.rules.imports.pypi_names.get(name) or canonicalize_name(name)

    def conda_line(self, name: str) -> CondaLine | None:
        return next(
            (line for line in self.conda if self.rules.imports.conda_names.get(line.name, line.name) == name), None
        )


def parse_file(asked: From, platform: Platform, rules: Edition) -> ParsedFile:
    declared = read_declared(asked, platform, rules.imports)
    errors, conda, pip = ErrorCollector(), [], []
    for line in declared.conda:
        with errors.collect():
            conda.append(read_conda_line(line, keeps_hash=rules.imports.checks_every_hash))
    lines, includes = list[Text](), Includes(rules.imports.includes_once)
    with errors.collect():
        lines += with_included(declared.pip, includes)
    declared.files += includes.paths
    if declared.is_lock and not rules.imports.checks_every_hash:
        lines = [without_hashes(line) if re.search(r"--hash=(?!sha256:)", line) else line for line in lines]
    for line in lines:
        with errors.collect():
            pip.append(read_pip_line(line))
    if errors:
        # Options and hashes are normally checked later, for a cell. Check them now, to report all mistakes together.
        with errors.collect():
            read_requirements(line.text for line in pip if line.requirement or re.match(r"-(?!e|-editable)", line.text))
        errors.raise_if_any()
    file = ParsedFile(asked, platform, rules, declared, conda, pip)
    _leave_out(file)
    _refuse_windows(file)
    return file


def _leave_out(file: ParsedFile) -> None:
    def name_of(line: CondaLine | PipLine) -> str:
        """Return a line's project name.

        For a URL or path, take it from `#egg=`, from before the `@`, or from the end.
        """
        if isinstance(line, CondaLine) or line.requirement:
            return canonicalize_name(line.name)
        text = re.sub(r"^(-e|--editable)[\s=]*", "", line.text)
        found = re.search(r"#egg=([\w.-]+)", text) or re.match(r"([\w.-]+)(?:\[.*\])?\s*@", text)
        return canonicalize_name(found[1] if found else re.split(r"\.git\b|[@#\[]", text.rpartition("/")[2])[0] or text)

    for name in file.asked.without:
        lines: list[CondaLine | PipLine] = [*file.conda, *file.pip]
        named = [line for line in lines if name_of(line) == canonicalize_name(name)]
        # Also accept a name that only the project file has. That lets a user import an outdated lock as it is.
        sources = (read_text(source.path, largest_mb=LARGEST_MB) for source in file.declared.made_from)
        words = (canonicalize_name(word) for text in sources for word in re.findall(r"[\w.-]+", text))
        if not (named or canonicalize_name(name) in words):
            hint = suggest(name, map(name_of, lines), listing=False)
            raise InputError(f"{file.path.name} has no line for '{name}'", hint=hint, origin=name.origin)
        file.declared.notes += (Note(line.text.origin, f"{name} is left out, as `without` says") for line in named)
        file.conda = [line for line in file.conda if line not in named]
        file.pip = [line for line in file.pip if line not in named]


def _refuse_windows(file: ParsedFile) -> None:
    for line in file.conda:
        if line.pinned and is_among(line.name, file.rules.imports.windows_packages):
            cause = f"the file is an export from Windows: {line.name} and its other builds don't exist for Linux"
            hint = "on Windows, run `conda env export --from-history`, and copy the `pip:` section into its output"
            raise InputError(cause, hint=hint, origin=line.origin)
