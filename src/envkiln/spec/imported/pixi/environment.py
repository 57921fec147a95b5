"""Finds the features of one pixi environment, and their tables for one architecture."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from packaging.utils import canonicalize_name

from envkiln.base.errors import InputError, Origin, suggest
from envkiln.base.platforms import Platform
from envkiln.spec.imported.lines.choices import known_names
from envkiln.spec.imported.projects.toml_values import TomlValue
from envkiln.spec.language.document import Text

_OF_THE_DEFAULT_FEATURE = re.compile(r".*dependencies|constraints|activation|target|system-requirements|pypi-options")


@dataclass
class ManifestEnvironment:
    manifest: TomlValue
    """The contents of pixi.toml, or the `tool.pixi` table of a pyproject.toml."""
    platform: Platform
    name: str = "default"

    @classmethod
    def chosen(cls, manifest: TomlValue, platform: Platform, typed: Sequence[Text]) -> "ManifestEnvironment":
        known = {"default", *environments_of(manifest)}
        names = known_names(typed, known, "environment", manifest.file.name)
        if len(names) > 1:
            hint = "choose one, or add an environment that has the features of both"
            raise InputError("an image can contain only one pixi environment", hint=hint, origin=typed[-1].origin)
        return cls(manifest, platform, *names)

    @property
    def workspace(self) -> TomlValue:
        return self.manifest["workspace"] or self.manifest["project"]

    @property
    def feature_names(self) -> list[Text]:
        return (self._table["features"] if self._table.is_table else self._table).texts()

    @property
    def has_default_feature(self) -> bool:
        return not (self._table.is_table and self._table["no-default-feature"].flag())

    @property
    def features(self) -> list[TomlValue]:
        """Return the tables of the environment's features, highest priority first.

        The environment's own table counts as one.
        """
        own = [self._table] if self._table.is_table else []
        named = [self.manifest["feature"][name] for name in self.feature_names]
        return [*own, *named, *([self.manifest] if self.has_default_feature else [])]

    def check(self, other_features: Collection[str] = ()) -> None:
        """Raise InputError if the environment names an unknown feature or does not support the architecture.

        `other_features` are a pyproject.toml's extras and groups, which pixi also treats as features.
        """
        known = [*(name for name, _ in self.manifest["feature"].entries()), *other_features]
        for name in self.feature_names:
            if name not in known and canonicalize_name(name) not in known:
                raise InputError(f"there is no feature '{name}'", hint=suggest(name, known), origin=name.origin)
        for feature in self.features:
            if (listed := feature["platforms"]).elements() and not set(listed.texts()) & set(self._selectors):
                cause = f"the environment '{self.name}' is not for {self.platform.conda_subdir}"
                raise listed.error(cause, f"choose another environment, or add {self.platform.conda_subdir} here")

    @property
    def platform_entry(self) -> TomlValue | None:
        """Return the entry of the pixi workspace's `platforms` list, such as linux-64, for the cell's architecture.

        If several fit, prefer one that a pixi feature of this environment names. Return None if none fits.
        """
        fitting = [entry for entry in self.workspace["platforms"].elements() if self._fits(entry)]
        named = {name for feature in self.features for name in feature["platforms"].texts()}
        return next(iter([entry for entry in fitting if _name(entry) in named] or fitting), None)

    def targets(self, feature: TomlValue) -> list[TomlValue]:
        """Return a feature's table, followed by its `target` tables for this architecture.

        Later tables take priority.
        """
        fitting = [
            table
            for selector, table in feature["target"].entries()
            if any(fnmatchcase(name, selector) for name in self._selectors)
        ]
        return [feature, *fitting]

    def pass_over_the_rest(self) -> None:
        """Mark the tables of pixi's other environments, features and platforms as used.

        This keeps them from being reported to the user as ignored keys. pixi would not use them here either.
        """
        features = self.features
        taken = {self._table.path, *(table.path for feature in features for table in self.targets(feature))}
        holders = (self.manifest["environments"], self.manifest["feature"], *(one["target"] for one in features))
        for table in (table for holder in holders for _, table in holder.entries() if table.path not in taken):
            table.handled()
        if not self.has_default_feature:
            for _, table in (pair for pair in self.manifest.entries() if _OF_THE_DEFAULT_FEATURE.fullmatch(pair[0])):
                table.handled()
        self.workspace["platforms"].handled()
        self.workspace["dependencies"].handled()
        if all(feature["channels"] for feature in features):
            self.workspace["channels"].handled()

    @property
    def _table(self) -> TomlValue:
        found = (
            table for name, table in self.manifest["environments"].entries() if canonicalize_name(name) == self.name
        )
        return next(found, self.manifest["environments"][self.name])

    @property
    def _selectors(self) -> list[str]:
        entry = self.platform_entry
        return ["unix", "linux", self.platform.conda_subdir, *([_name(entry)] if entry else [])]

    def _fits(self, entry: TomlValue) -> bool:
        subdir = (entry["subdir"] or entry["platform"] or entry["name"]) if entry.is_table else entry
        return subdir.text() == self.platform.conda_subdir


def environments_of(manifest: TomlValue) -> dict[str, Origin]:
    return {canonicalize_name(name): name.origin for name, _ in manifest["environments"].entries()}


def _name(platform: TomlValue) -> str:
    return platform["name"].text("") if platform.is_table else platform.text()
