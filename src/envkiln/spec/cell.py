"""A cell: one point of the matrix on one platform."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from envkiln.base.errors import InputError, Origin
from envkiln.base.platforms import Platform
from envkiln.model.paths import CONDA_PREFIX, SECOND_CONDA_PREFIX
from envkiln.spec.compose import Composition, compose
from envkiln.spec.features import Features
from envkiln.spec.fleet import Fleet
from envkiln.spec.imported.translation import Translation
from envkiln.spec.imported.user_files import UserFiles, contents_of
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import ABSENT, FRAMEWORKS, Contents, Variant
from envkiln.spec.merge import Spec, merge


@dataclass(frozen=True, eq=False)
class Cell:
    environment: Text
    python: Text
    cuda: Text | None
    frameworks: Mapping[str, Text]
    platform: Platform
    parts: tuple[Variant, ...] = field(repr=False)
    """The defaults, the environment and the `include` entries that the cell is made of."""
    features: Features = field(repr=False)
    user_files: UserFiles = field(repr=False)
    fleet: Callable[[], Fleet | None] = field(repr=False)
    """Read on first use, since few cells need it."""
    edition: int
    """Its lock's, or else the newest."""
    moved_to_pypi: tuple[str, ...] = ()
    """The frameworks that its lock took from PyPI, since what is compiled against them is only there."""
    edit: Callable[[Spec], Spec] | None = field(default=None, repr=False)
    """A change to its spec, for trying a hint before it is given, and for loosening a file's lines."""

    @cached_property
    def name(self) -> str:
        """The cell's repository and tag."""
        frameworks = "".join(f"{name}{version}-" for name, version in self.frameworks.items())
        return f"{self.environment}:{frameworks}py{self.python}-{f'cuda{self.cuda}' if self.cuda else 'cpu'}"

    @cached_property
    def translations(self) -> list[Translation]:
        """Of the files that `from` names."""
        return [self.user_files.translated(part.from_, self.axes) for part in self.parts if part.from_]

    @cached_property
    def contents(self) -> tuple[Contents, ...]:
        """Its parts, after what their files add. So the matrix has the last word."""
        return (*map(contents_of, self.translations), *self.parts)

    @cached_property
    def composition(self) -> Composition:
        """Far cheaper than the spec, and enough to list thousands of cells."""
        moved = tuple(Text(name, self.environment.origin) for name in self.moved_to_pypi if name in self.frameworks)
        parts = (*self.contents, Contents.model_construct(from_pypi=moved)) if moved else self.contents
        return compose(parts, self.axes, self.edition, self.features)

    @cached_property
    def spec(self) -> Spec:
        spec = merge(self.composition, (path for one in self.translations for path in one.file.paths))
        return self.edit(spec) if self.edit else spec

    def in_edition(self, edition: int) -> Self:
        return self if edition == self.edition else replace(self, edition=edition)

    def taking_from_pypi(self, frameworks: tuple[str, ...]) -> Self:
        return self if frameworks == self.moved_to_pypi else replace(self, moved_to_pypi=frameworks)

    @property
    def conda_prefix(self) -> str:
        return SECOND_CONDA_PREFIX if self.spec.base_python else CONDA_PREFIX

    @property
    def is_reproducible(self) -> bool:
        return not any(step.network for part in self.composition.everything for step in part.run)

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
        """Such as 3.12."""
        return ".".join(self.python.split(".")[:2])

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
        """An error about this cell, at the value `at` if that was typed somewhere."""
        origin: Origin = getattr(at, "origin", self.environment.origin)
        return InputError(f"{self.name} {cause}", hint=hint, origin=origin)
