"""Writes the package keys of an imported environment, and infers its axes from the packages and the base image."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from envkiln.base.errors import Origin
from envkiln.base.platforms import PLATFORMS
from envkiln.base.versions import series
from envkiln.lock.importing.axes import Guesses, first_axes
from envkiln.lock.importing.dockerfile.drafting.draft import Traced
from envkiln.lock.importing.dockerfile.drafting.python_packages import LocalLine, name_of
from envkiln.lock.importing.dockerfile.writing.environment import EnvironmentKeys
from envkiln.model.editions import editions, newest_edition
from envkiln.spec.fleet import Fleet
from envkiln.spec.imported.guess import Guess, Surroundings, guessed_axes
from envkiln.spec.imported.lines.declared import Declared
from envkiln.spec.imported.lines.pip_line import read_pip_line, with_included
from envkiln.spec.imported.parsed import ParsedFile, parse_file
from envkiln.spec.imported.translate_conda import CondaTranslator
from envkiln.spec.imported.translation import Translation
from envkiln.spec.language.document import Text
from envkiln.spec.language.model import ABSENT, FRAMEWORKS, From, Index
from envkiln.spec.language.requirement_files import Includes


@dataclass
class PackageKeys:
    environment: EnvironmentKeys

    def _text(self, traced: Traced) -> Text:
        return Text(traced.value, Origin(self.environment.reading.file, traced.line))

    def _is_there(self, line: str) -> bool:
        return not isinstance(line, LocalLine) or line.path.exists()

    @cached_property
    def _own_file(self) -> ParsedFile:
        """The packages that the Dockerfile installs directly, parsed as if they were listed in an environment.yml."""
        draft, rules = self.environment.draft, editions()[newest_edition()]
        python, path = draft.python, self.environment.reading.file
        indexes = [Index.model_construct(url=self._text(one), only=()) for one in python.indexes]
        declared = Declared(channels=[*map(self._text, python.channels)], indexes=indexes)
        lines = with_included((self._text(one) for one in python.pip if self._is_there(one.value)), Includes(True))
        asked = From(file=Text(path.name, Origin(path)))
        conda = [one.value for one in python.conda]
        return ParsedFile(asked, PLATFORMS[draft.platform], rules, declared, conda, [*map(read_pip_line, lines)])

    @cached_property
    def file(self) -> ParsedFile:
        """The Dockerfile's own packages together with those of the file under `from`."""
        own, traced = self._own_file, self.environment.draft.python.file
        if not (traced and traced.value["file"].exists()):
            return own
        lists = {
            key: tuple(self._text(Traced(one, traced.line)) for one in traced.value.get(key, ()))
            for key in ("extras", "groups")
        }
        other = parse_file(
            From(file=self._text(Traced(str(traced.value["file"]), traced.line)), **lists), own.platform, own.rules
        )
        other.declared.indexes += own.declared.indexes
        return ParsedFile(
            other.asked, own.platform, own.rules, other.declared, own.conda + other.conda, own.pip + other.pip
        )

    def first_axes(self, given: Mapping[str, Guess], fleet: Fleet | None) -> Guesses:
        draft, given = self.environment.draft, dict(given)
        guessed = first_axes(self.file, given, fleet, Surroundings([self.file.path.parent]))["python"]
        version = draft.python.version
        if draft.usual_python and not (version or (guessed.is_stated and not draft.uses_base_python)):
            version = Traced(draft.usual_python, draft.line)
        if not (version or guessed.is_stated) and (
            found := re.search(r"/lib/python(3\.\d+)", self.environment.what_runs)
        ):
            version = Traced(found[1], draft.line)
        if version:
            reason = (
                f"at its newest patch version rather than {version.value}"
                if version.value != series(version.value)
                else ""
            )
            given.setdefault("python", Guess(self._text(Traced(series(version.value), version.line)), reason, True))
        axes = first_axes(self.file, given, fleet, Surroundings([self.file.path.parent]))
        if "cuda" not in draft.keys and "cuda" not in given:
            # TensorFlow and JAX install no CUDA libraries without an extra, so this image only ever used the CPU.
            idle = [
                one
                for one in self.file.pip
                if one.name in ("tensorflow", "jax") and one.requirement and not one.requirement.extras
            ]
            others = replace(self.file, pip=[one for one in self.file.pip if one not in idle])
            axes = first_axes(others, {**given, "python": axes["python"]}, fleet, Surroundings([]))
        # Frameworks from PyPI bring their own CUDA libraries, so their CUDA version wins over the base image's.
        is_from_pypi = any(self.file.rules.framework_of(line.name) for line in self.file.pip)
        is_the_packages = axes["cuda"].is_stated or (is_from_pypi and axes["cuda"].reason.startswith("which PyPI's"))
        of_the_image = draft.keys.get("cuda", Traced(ABSENT, draft.line) if draft.uses_base_python else None)
        if of_the_image and "cuda" not in given and (draft.uses_base_python or not is_the_packages):
            axes["cuda"] = Guess(self._text(of_the_image), "", is_stated=True)
        if draft.uses_base_python and not version:
            axes["python"] = axes["python"]._replace(
                reason="a guess, since the base image's Python was not inspected; `envkiln lock` reports if it is wrong"
            )
        return axes

    def keys(self, axes: Guesses) -> dict[str, Any]:
        environment = self.environment
        draft, python = environment.draft, environment.draft.python
        keys: dict[str, Any] = {key: draft.keys[key] for key in ("os", "base", "base_python") if key in draft.keys}
        if python.file and (environment.has_missing_paths or python.file.value["file"].exists()):
            chosen = {key: value for key, value in python.file.value.items() if value}
            keys["from"] = Traced(chosen if len(chosen) > 1 else chosen["file"], python.file.line)
        guesses = {} if draft.uses_base_python else guessed_axes(self._own_file, axes["python"].value)
        axes = {**axes, **{name: guesses[name] for name in FRAMEWORKS if name in guesses and name not in axes}}
        is_own = {axis: guess.value.origin.file == environment.reading.file for axis, guess in axes.items()}
        keys |= {axis: Traced(str(guess.value), guess.value.origin.line * is_own[axis]) for axis, guess in axes.items()}
        keys |= {"platform": Traced(draft.platform, draft.line)} if "amd64" not in draft.platform else {}
        translation = Translation(
            self._own_file, dict.fromkeys(FRAMEWORKS, ABSENT) | {axis: one.value for axis, one in axes.items()}
        )
        CondaTranslator(translation).translate()
        for note in translation.own_notes:
            environment.reading.note(note.at.line, note.text)
        conda = [Traced(str(line.text), line.origin.line) for line in translation.conda]
        named = {line.name for line in self.file.pip}
        has_its_own = "torch" in named or any(
            "cudnn" in name for name in (*named, *(line.name for line in self.file.conda))
        )
        has_cuda = axes["cuda"].value != ABSENT
        conda += (
            [Traced(str(draft.cudnn.value.text), draft.line)] if draft.cudnn and has_cuda and not has_its_own else []
        )
        conda += (Traced(tool, 0) for tool in ("mamba", "micromamba") if python.has_conda and environment.runs(tool))
        keys |= {"features": draft.lists["features"] if has_cuda else [], "apt": draft.apt, "conda": conda}
        keys["channels"] = [Traced(str(one), one.origin.line) for one in translation.channels if one != "conda-forge"]
        if not (python.has_conda or draft.uses_base_python):
            keys["conda_cli"] = False
        keys["from_pypi"] = (
            ["pytorch"]
            if "pytorch" in axes and has_cuda and any(line.name == "torch" for line in self._own_file.pip)
            else []
        )
        return keys | self._pip_keys()

    def _pip_keys(self) -> dict[str, Any]:
        environment = self.environment
        python = environment.draft.python
        lines = [one for one in python.pip if environment.has_missing_paths or self._is_there(one.value)]
        for tool in python.tools:
            name = str(name_of(tool.value))
            if not (environment.runs(name) or environment.runs(f"{name}x")):
                environment.reading.note(
                    tool.line, f"{name} is left out, since it was only used to install packages that are now locked"
                )
            elif all(name_of(one.value) != name for one in lines):
                lines.append(tool)
        # An index replaces the default index only if every install command uses it as `--index-url`.
        only = [one for one in python.indexes if python.main_indexes == {one.value}]
        lines = [*(Traced(f"--index-url {one.value}", one.line) for one in only), *lines]
        keys = {
            "indexes": [one for one in python.indexes if one not in only],
            "pip": [*{one.value: one for one in lines}.values()],
        }
        return keys | {
            "pip_dependencies_of": python.dependencies_of,
            "pip_overrides": python.overrides,
            "pip_exclude": python.excluded,
        }
