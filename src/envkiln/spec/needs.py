"""Requirements that packages have but don't declare, from envkiln's own table and from needs.yaml beside the matrix."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Self

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pydantic import AfterValidator, Field, model_validator

from envkiln.base.errors import ErrorCollector, InputError
from envkiln.base.hashing import fingerprint
from envkiln.cuda.libraries import soname_of
from envkiln.model.facts import NEEDS
from envkiln.spec.language.document import Table, Text, read_document
from envkiln.spec.language.fields import (
    Line,
    OneOrMany,
    Section,
    Variable,
    Words,
    checked_with,
    invalid,
    matching,
    validated,
)
from envkiln.spec.language.hub_model import Repo
from envkiln.spec.language.model import Use
from envkiln.spec.language.requirements import named_requirement, version_or_none

FROM_CONDA = "conda::"
_DATA = "/opt/data"
_KINDS = ("limits", "links", "opens", "programs", "caches", "gpu_libraries", "variables", "files", "data")

RequirementLines = OneOrMany[Annotated[Line, checked_with(named_requirement)]]
Supplier = Annotated[
    Text, matching(r"(conda::)?[a-z0-9][\w.+-]*", "a package", "write a Debian package's name, or conda::NAME")
]


AbsolutePath = Annotated[Text, matching(r"(/\.*[\w+-][\w.+-]*)+", "a path in the image", "write it like /etc/app.conf")]
Place = Annotated[
    Text,
    matching(r"(\$\w+|~|\*)?/\S+", "a place for data", "start it with /, ~/, */ or $VARIABLE/, like /opt/data/*.bin"),
]


def _gpu_library(name: Text) -> Text:
    if not soname_of(name):
        hint = "write a soname such as libcublas.so.12; any other library goes under `opens`"
        raise invalid(f"'{name}' is not one of NVIDIA's libraries that envkiln knows", hint)
    return name


class Data(Section):
    """Data that a package downloads the first time it is used."""

    fetch: Line | None = None
    """A shell command that downloads the data."""
    model: Repo | None = None
    """A Hugging Face model that the package is often used with. It is the alternative to `fetch`."""
    variable: Variable | None = None
    """The environment variable that tells the package where its data folder is."""
    found_at: OneOrMany[Place]
    """Globs of paths. The data is present if any of them matches."""
    packages: OneOrMany[Line] = ()
    """Globs of the names of packages that contain the data."""

    @model_validator(mode="after")
    def _has_one_way(self) -> Self:
        if bool(self.fetch) == bool(self.model):
            raise invalid("`data` needs exactly one of `fetch` and `model`", "give it a command, or a model of the hub")
        return self

    def as_a_matrix_has_it(self, package: str) -> str:
        """Return the matrix keys that would put a package's first-use download into the image, as text for a hint."""
        if self.model:
            return f"the models that you use under `models`, as in `models: [{self.model}]`"
        step = f"`run: [{{network: true, script: {json.dumps(self._script(package))}}}]`"
        return f"`env: {{{self.variable}: {_DATA}/{package}}}` and {step}" if self.variable else step

    def as_a_dockerfile_has_it(self, package: str) -> str:
        if self.model:
            return f"set HF_HOME to {_DATA}/huggingface, and run `hf download {self.model}` or the like in the build"
        setting = f"set {self.variable} to {_DATA}/{package}, and " if self.variable else ""
        return f"{setting}run `{self._script(package)}` in the build"

    def _script(self, package: str) -> str:
        """Return the command that downloads the data.

        If the folder is known, the command also makes it readable by everyone, because some downloaders create files
        that only their owner can read.
        """
        folder = f"{_DATA}/{package}"
        return f"mkdir -p {folder} && {self.fetch} && chmod -R a+rX {folder}" if self.variable else str(self.fetch)


class Need(Section):
    when: RequirementLines
    why: Line
    limits: RequirementLines = ()
    links: dict[Line, Supplier] = Field({})
    opens: dict[Line, Supplier] = Field({})
    programs: dict[Line, Supplier] = Field({})
    caches: dict[Variable, Line] = Field({})
    gpu_libraries: OneOrMany[Annotated[Line, AfterValidator(_gpu_library)]] = ()
    variables: dict[Variable, Line] = Field({})
    files: dict[AbsolutePath, Words] = Field({})
    data: Data | None = None
    optional: bool = False
    use: Use | None = None
    only_for_gpus: bool = False

    @model_validator(mode="after")
    def _needs_something(self) -> Self:
        if not any(getattr(self, kind) for kind in _KINDS):
            raise invalid("the entry names nothing that is needed", f"give it one of {', '.join(_KINDS)}")
        return self


@dataclass(frozen=True)
class Needs:
    table: Mapping[str, Need]
    own_hash: str = ""
    """The hash of the user's needs.yaml, or an empty string if there is no such file."""

    def of(self, versions: Mapping[str, str]) -> Iterator[tuple[str, Need]]:
        """Yield (package name, need) for each needs.yaml entry that applies to a package in `versions`.

        A need is a requirement that the package has but doesn't declare, such as a system library.
        """
        names = {canonicalize_name(name): name for name in versions}
        for need in self.table.values():
            for trigger in map(_parsed, need.when):
                if (name := names.get(canonicalize_name(trigger.name))) and is_within(versions[name], trigger):
                    yield name, need


def is_within(version: str, requirement: Requirement) -> bool:
    """Return whether a version satisfies a requirement. An unparsable version satisfies only one without limits."""
    parsed, bounds = version_or_none(version), requirement.specifier
    return not bounds or (parsed is not None and bounds.contains(parsed, prereleases=True))


def needs_path(matrix: Path) -> Path:
    return matrix.with_name("needs.yaml")


@cache
def shipped_needs() -> Needs:
    return Needs({name: validated(Need, entry) for name, entry in read_document(NEEDS).items()})


def needs_beside(matrix: Path) -> Needs:
    """Return envkiln's built-in table of packages' undeclared needs, merged with the needs.yaml beside the matrix.

    A user's entry replaces the built-in entry with the same name, and an empty entry removes it.
    """
    if not (path := needs_path(matrix)).exists():
        return shipped_needs()
    errors, own = ErrorCollector(), {}
    for name, entry in read_document(path, errors).items():
        with errors.collect():
            own[str(name)] = _need(name, entry)
    errors.raise_if_any()
    table = {name: need for name, need in {**shipped_needs().table, **own}.items() if need}
    return Needs(table, fingerprint({name: need and _hashed(need) for name, need in own.items()}))


def _hashed(need: Need) -> dict[str, object]:
    """Return the fields of a needs.yaml entry to hash, so that editing the entry makes locks stale.

    Existing locks store that hash, so fields that envkiln added later count only if they are set.
    """
    first_fields = {"limits", "links", "opens", "programs", "caches", "optional", "use", "only_for_gpus"}
    return need.model_dump(mode="json", include=first_fields) | need.model_dump(mode="json", exclude_defaults=True)


def _need(name: Text, entry: object) -> Need | None:
    if entry is None or isinstance(entry, Table):
        return validated(Need, entry) if entry else None
    raise InputError(f"'{name}' takes a mapping", hint="give it `when`, `why`, and what is needed", origin=name.origin)


_parsed = cache(Requirement)
