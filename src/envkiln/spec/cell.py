"""A cell: one combination of an environment's axis values, for one architecture."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from envkiln.base.errors import InputError, Origin, shown
from envkiln.base.platforms import Platform
from envkiln.base.versions import series
from envkiln.model.editions import Edition, editions
from envkiln.model.lock import Lock
from envkiln.model.paths import CONDA_PREFIX, SECOND_CONDA_PREFIX
from envkiln.spec.compose import Composition, compose
from envkiln.spec.imported.translation import Translation
from envkiln.spec.imported.user_files import contents_of
from envkiln.spec.inherited_settings import inherited_from, inherited_from_a_cell, with_own_versions, with_pip_options
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import ABSENT, FRAMEWORKS, Contents, Variant, awaited_paths
from envkiln.spec.language.requirements import read_requirements
from envkiln.spec.line_edits import LineEdit, with_edits
from envkiln.spec.matrix_folder import MatrixFolder
from envkiln.spec.merge import Spec, merge
from envkiln.spec.parent import ImagePin, Parent, SpecRecord
from envkiln.spec.record import recorded, recorded_settings

MAX_SOURCES = 200


@dataclass(frozen=True)
class Cell:
    """One image of a matrix.

    Two cells are equal if their environment and axes are, even if they were read separately.
    """

    environment: Text
    python: Text
    cuda: Text | None
    frameworks: Mapping[str, Text] = field(hash=False)
    platform: Platform
    parts: tuple[Variant, ...] = field(repr=False, compare=False)
    """The blocks of the matrix that define this cell: `defaults`, its environment and the matching `include` entries.
    """
    folder: MatrixFolder = field(repr=False, compare=False)
    edition: int = field(compare=False)
    """The edition of the cell's lock, or the newest edition if there is no lock."""
    moved_to_pypi: tuple[str, ...] = field(default=(), compare=False)
    """The frameworks that the lock took from PyPI, because packages compiled against them are available only there."""
    edits: tuple[LineEdit, ...] = field(default=(), repr=False, compare=False)
    extends: "ParentCell | Parent | None" = field(default=None, repr=False, compare=False)

    @property
    def rules(self) -> Edition:
        return editions()[self.edition]

    @cached_property
    def name(self) -> str:
        """Return the cell's name as REPOSITORY:TAG, such as `train:pytorch2.5-py3.12-cuda12.6`."""
        frameworks = "".join(f"{name}{version}-" for name, version in self.frameworks.items())
        return f"{self.environment}:{frameworks}py{self.python}-{f'cuda{self.cuda}' if self.cuda else 'cpu'}"

    @cached_property
    def translations(self) -> list[Translation]:
        """Return the files that `from` imports, such as requirements.txt, converted to this cell's package lines."""
        parts = () if awaited_paths(self.parts) else self.parts
        return [self.folder.user_files.translated(part.from_, self.axes, self.rules) for part in parts if part.from_]

    @cached_property
    def contents(self) -> tuple[Contents, ...]:
        """Return the blocks of matrix keys that make up this cell. A later block overrides an earlier one.

        The settings inherited from the parent come first, then those from imported files, then the matrix's own.
        """
        return (*filter(None, [self.inherited]), *map(contents_of, self.translations), *self.parts)

    @cached_property
    def inherited(self) -> Contents | None:
        if isinstance(self.extends, ParentCell):
            return inherited_from_a_cell(self.extends.record, self.extends.cell.spec, self.extends.named.origin)
        return inherited_from(self.extends) if self.extends else None

    @property
    def parent(self) -> Parent | None:
        """Return what this cell extends. Return None if it extends nothing, or a cell that has no lock yet."""
        return self.extends.as_parent() if isinstance(self.extends, ParentCell) else self.extends

    @property
    def parent_cell(self) -> "Cell | None":
        return self.extends.cell if isinstance(self.extends, ParentCell) else None

    @property
    def lineage(self) -> "list[Cell]":
        """Return this cell, followed by its parent cell, that cell's parent, and so on."""
        return [self, *(self.parent_cell.lineage if self.parent_cell else ())]

    @property
    def published_ancestor(self) -> tuple[Text, ImagePin] | None:
        """Return the reference and pin of the published image that this cell's lineage builds on, if there is one."""
        first = self.lineage[-1].parent
        return (first.named, first.image) if first and first.image else None

    def inherits(self, line: str) -> bool:
        return bool(self.extends and getattr(line, "origin", None) == self.extends.named.origin)

    @property
    def adds_packages(self) -> bool:
        """Return whether the cell requests any conda or pip package or setting that it does not inherit."""
        spec, inherited = self.spec, self.inherited
        lines = (*spec.conda, *spec.pip.wanted, *spec.pip.constraints, *spec.pip_overrides, *spec.pip_dependencies_of)
        return bool(
            not (self.extends and inherited and self.axes == self.extends.record.axes)
            or spec.pip.direct
            or spec.sources
            or not all(map(self.inherits, lines))
            or set(spec.pip_exclude) != set(inherited.pip_exclude)
            or spec.conda_cli != inherited.conda_cli
        )

    @property
    def inherits_layers(self) -> bool:
        return bool(self.extends and self.extends.has_layers)

    @property
    def has_certificates(self) -> bool:
        """Return whether the cell lists certificates, or builds on layers that contain some."""
        parents = self.extends.record.lineage if self.extends and self.inherits_layers else ()
        return bool(self.spec.certificates) or any(record.certificates for record in parents)

    @cached_property
    def composition(self) -> Composition:
        """Return the features that this cell uses, and all the blocks of matrix keys that apply to it, not yet merged.

        This is much cheaper than `spec`, and is enough to list thousands of cells.
        """
        moved = tuple(Text(name, self.environment.origin) for name in self.moved_to_pypi if name in self.frameworks)
        parts = (*self.contents, Contents.model_construct(from_pypi=moved)) if moved else self.contents
        built_in = (
            [Text(name, self.extends.named.origin) for name in self.extends.record.features] if self.extends else []
        )
        return compose(parts, self.axes, self.edition, self.folder.features[self.edition], inherited=built_in)

    @cached_property
    def spec(self) -> Spec:
        for path in awaited_paths(self.parts):
            hint = "create it, or remove it from `awaits` and from the keys that name it"
            raise self.error(f"needs {shown(path.as_path())}, which does not exist", hint=hint, at=path)
        spec = merge(self.composition, self.rules.imports, self.translations)
        if len(spec.sources) > MAX_SOURCES:
            raise self.error(
                f"has more than {MAX_SOURCES} sources",
                hint="combine some of them, because each source needs its own layer",
            )
        if self.extends and self.inherited:
            spec = with_own_versions(spec, self.inherited, origin := self.extends.named.origin)
            if self.rules.hands_down_requests:
                recorded_options = read_requirements(Text(line, origin) for line in self.extends.record.pip_options)
                options = self.parent_cell.spec.pip if self.parent_cell else recorded_options
                spec = with_pip_options(spec, self.inherited, options)
        if self.parent_cell and not spec.replacing_index:
            spec = replace(spec, replacing_index=self.parent_cell.spec.replacing_index)
        return with_edits(spec, self.edits) if self.edits else spec

    def record(self, *, with_settings: bool) -> dict[str, Any]:
        """Return the cell's name, axes and spec as the JSON data that is stored in its image.

        Packages, sources, files and steps are always listed. `with_settings` adds the other keys, such as `env`.
        """
        record = {"cell": self.name, **self.axes, **recorded(self.spec, self.rules)}
        record |= recorded_settings(self.spec, self.rules) if with_settings else {}
        if self.extends and self.inherits_layers:
            parent = self.parent_cell
            inherited = self.extends.record.model_dump(mode="json", exclude_unset=True)
            record["extends"] = parent.record(with_settings=with_settings) if parent else inherited
        return record

    def extending(self, parent: "ParentCell | Parent") -> Self:
        """Return a copy of this cell that extends `parent` and uses the parent's edition."""
        edition = parent.cell.edition if isinstance(parent, ParentCell) else parent.lock.edition
        return replace(self, extends=parent, edition=edition)

    def edited(self, *edits: LineEdit) -> Self:
        return replace(self, edits=(*self.edits, *edits)) if edits else self

    def in_edition(self, edition: int) -> Self:
        return self if edition == self.edition else replace(self, edition=edition)

    def taking_from_pypi(self, frameworks: tuple[str, ...]) -> Self:
        return self if frameworks == self.moved_to_pypi else replace(self, moved_to_pypi=frameworks)

    @property
    def conda_prefix(self) -> str:
        return SECOND_CONDA_PREFIX if self.spec.base_python else CONDA_PREFIX

    @property
    def is_reproducible(self) -> bool:
        parts = (part for cell in self.lineage for part in cell.composition.everything)
        return not any(step.network for part in parts for step in part.run)

    @property
    def axes(self) -> dict[str, str]:
        return {
            "python": self.python,
            "cuda": self.cuda or ABSENT,
            **{name: self.frameworks.get(name, ABSENT) for name in FRAMEWORKS},
            "platform": self.platform.name,
        }

    @property
    def python_series(self) -> str:
        return series(self.python)

    def as_json(self) -> dict[str, Any]:
        return {
            "cell": self.name,
            "platform": self.platform.name,
            "environment": self.environment,
            "python": self.python,
            "cuda": self.cuda,
            "frameworks": self.frameworks,
            "features": self.composition.features,
            "reproducible": self.is_reproducible,
        }

    def error(self, cause: str, *, hint: str, at: object = None) -> InputError:
        """Return an error that starts with the cell's name.

        It points to `at` if that has a position, and otherwise to the environment's name.
        """
        origin: Origin = getattr(at, "origin", self.environment.origin)
        return InputError(f"{self.name} {cause}", hint=hint, origin=origin)


@dataclass(frozen=True)
class ParentCell:
    """A cell of the same matrix that another extends."""

    named: Text
    cell: Cell
    lock: Lock | InputError | None
    """The parent's lock, or the error from reading it. The error is raised only when something needs the lock."""
    has_layers = True

    @cached_property
    def record(self) -> SpecRecord:
        return SpecRecord.model_validate(self.cell.record(with_settings=True))

    def as_parent(self) -> Parent | None:
        if isinstance(self.lock, InputError):
            raise self.lock
        return Parent(self.named, self.record, self.lock, has_layers=True) if self.lock else None
