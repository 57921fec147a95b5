"""Adds an environment that does what a Dockerfile did. The matrix doesn't refer to the Dockerfile afterwards."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import starmap
from pathlib import Path
from typing import Any

from envkiln.base.errors import EnvkilnError, InputError, Origin, shown, suggest
from envkiln.base.secrets import without_credentials
from envkiln.image.pull import remote_image
from envkiln.lock.importing.axes import Guesses, fleet_problems
from envkiln.lock.importing.dockerfile.bases import name_and_tag
from envkiln.lock.importing.dockerfile.context import BuildContext, likeliest_context
from envkiln.lock.importing.dockerfile.drafting.draft import Draft, Reading, Traced
from envkiln.lock.importing.dockerfile.drafting.python_packages import local_projects
from envkiln.lock.importing.dockerfile.drafting.tables import image_table
from envkiln.lock.importing.dockerfile.stages import StageReader
from envkiln.lock.importing.dockerfile.syntax import read_dockerfile
from envkiln.lock.importing.dockerfile.writing.environment import EnvironmentKeys, find_wrongly_lifted_commands
from envkiln.lock.importing.dockerfile.writing.package_keys import PackageKeys
from envkiln.lock.importing.dockerfile.writing.yaml_text import EnvironmentText
from envkiln.lock.importing.importer import (
    Imported,
    ImportRequest,
    MatrixImporter,
    RunLines,
    as_a_name,
    missing_paths,
    needs_of,
)
from envkiln.lock.importing.matrix_text import matrix_text, with_environment
from envkiln.lock.locker import Locker, LockResult
from envkiln.spec.cell import Cell
from envkiln.spec.imported.guess import Guess
from envkiln.spec.imported.lines.declared import Note
from envkiln.spec.language.document import Text
from envkiln.spec.matrix import Matrix
from envkiln.tools import registry_client

SecretFinder = Callable[[str, str], object]
"""A function that returns a true value if a variable with the given name and value contains a credential."""
_VALUE = r"""(?P<value>[^\s'"$`\\;&|<>()-][^\s'"$`\\;&|<>()]*)"""
_NAMED_VALUE = re.compile(rf"""(?<![^\s'";(])(?:--)?(?P<name>[A-Z]\w*|(?<=--)[\w-]+)=['"]?{_VALUE}""")
_PASSWORDS = [
    re.compile(pattern)
    for pattern in (
        rf"""--password ['"]?{_VALUE}""",
        rf"""poetry config (?:http-basic\.\S+ \S+|pypi-token\.\S+) ['"]?{_VALUE}""",
        rf"""\b(\w+):(?!\1['" ]){_VALUE}['"]? *\| *(?:sudo )?chpasswd""",
        rf"""(?i)authorization: *(?:bearer|basic|token) {_VALUE}""",
    )
]


class DockerfileImporter(MatrixImporter):
    def __init__(self, matrix: Path, request: ImportRequest, locker: Locker, find_secret: SecretFinder) -> None:
        super().__init__(matrix, request, locker)
        self._path, self._origin, self._find_secret = request.path, Origin(request.path), find_secret
        if request.extras or request.groups or request.without or request.keep_channels:
            hint = "remove the option, and edit the environment in the matrix after the import"
            raise InputError("--extra, --group, --without and --keep-channels don't apply to a Dockerfile", hint=hint)
        self._dockerfile = read_dockerfile(request.path)
        copies = (one for stage in self._dockerfile.stages for one in stage.instructions if one.name in ("COPY", "ADD"))
        sources = [
            source
            for one in copies
            if not any(flag.startswith("--from") for flag in one.flags)
            for source in one.args[:-1]
        ]
        if request.context and not Path(request.context).is_dir():
            raise InputError(
                f"{shown(Path(request.context))} is not a folder",
                hint="pass --context the folder that you pass to `docker build`",
            )
        folder = Path(os.path.abspath(request.context or likeliest_context(request.path, sources)))
        self._context = BuildContext(folder, request.path, Path(os.path.abspath(matrix)))
        variant = re.sub(r"(?i)(docker|container)file", "", request.path.name)
        self._name = request.name or as_a_name(f"{folder.name} {variant} {request.target or ''}")
        self._writer = EnvironmentText(self._context.matrix.parent, "".join(filter(str.isprintable, request.path.name)))
        self._inspect = cache(self._configuration_of)
        self._last_text = ""

    def run(self) -> Imported:
        self._check_options()
        self._reading, self._draft = self._read()
        self._packages = PackageKeys(EnvironmentKeys(self._draft, self._reading))
        self._file = self._packages.file
        axes, locks = self._packages.first_axes(self._given, self._fleet), list[LockResult]()
        self._require_no_secret(self._keys(axes, self._packages))
        try:
            cells = self._cells(axes)
            self._require_the_same_cells(axes)
        except InputError as error:
            raise self._as_import_error(error) from None
        if not self._request.offline:
            with self._locker.cache.in_use():
                axes, locks = self._locked_on_its_base(axes)
            cells = [result.cell for result in locks]
        self._save(axes, locks)
        notes, missing = self._notes(axes, locks), [*missing_paths(cells[0]), *map(shown, self._reading.missing)]
        return Imported(self._name, cells, notes, self._needs(cells[0]), missing, locks, self._run_lines())

    def _read(self) -> tuple[Reading, Draft]:
        """Convert the Dockerfile to a draft of the environment, with its RUN commands as locked inputs where possible.

        A later line can show that an earlier command must run as a step after all, so the Dockerfile is read again
        until no pass finds another such command.
        """
        given = dict(_build_argument(typed) for typed in self._request.build_args)
        reading = Reading(self._path, self._request.offline, frozenset())
        while True:
            stages = StageReader(self._dockerfile, reading, self._context, given, self._inspect, self._is_secret)
            draft = stages.read(self._request.target)
            find_wrongly_lifted_commands(draft, reading)
            for other in filter(None, stages.drafts.values()):
                reading.must_be_steps.update(*(one.commands for one in other.started_builds if not one.is_installed))
            if reading.must_be_steps <= reading.kept:
                break
            reading = Reading(self._path, reading.offline, reading.kept | reading.must_be_steps)
        if draft.is_on_a_base and re.fullmatch(image_table().without_equivalent, ":".join(name_and_tag(draft.image))):
            hint = "start from a Debian or Ubuntu image; to keep the image small, set `slim: true`"
            raise reading.error(
                draft.line,
                f"{draft.image} has no equivalent in envkiln, whose images need glibc, bash and Python 3",
                hint,
            )
        declared = {
            word.partition("=")[0]
            for one in (
                *self._dockerfile.arguments,
                *(one for stage in self._dockerfile.stages for one in stage.instructions),
            )
            if one.name == "ARG"
            for word in one.args
        }
        for name in sorted(given.keys() - declared):
            reading.note(
                1,
                f"--build-arg {name} is not used, since no ARG has that name; {suggest(name, declared, listing=False)}",
            )
        for stage in (one for one in self._dockerfile.stages if one.start.start_line not in stages.drafts):
            reading.note(
                stage.start.start_line,
                f"the stage {stage.name} is skipped, since the image doesn't use it; import it with --target",
            )
        for line in sorted(reading.run_lines.keys() - draft.run_lines):
            reading.note(line, "this line is skipped, since nothing that it makes is copied into the image")
        return reading, draft

    def _is_secret(self, name: str, value: str) -> bool:
        return bool(self._find_secret(name, value))

    def _configuration_of(self, image: str, platform: str, line: int) -> Mapping[str, Any] | None:
        if self._request.offline:
            return None
        with self._locker.cache.in_use():
            remote = remote_image(Text(image, Origin(self._path, line)), registry_client(self._locker.cache))
            try:
                config: Mapping[str, Any] = remote.outline(remote.resolve(platform)).config.get("config") or {}
            except EnvkilnError as error:
                error.origin, error.hint = (
                    Origin(self._path, line),
                    f"{error.hint}; or use --offline to import without reading the base image",
                )
                raise
        return config

    def _keys(self, axes: Guesses, packages: PackageKeys) -> dict[str, Any]:
        keys = packages.keys(axes)
        missing = self._reading.missing.items() if packages.environment.has_missing_paths else ()
        keys = {"awaits": [Traced(path, line) for path, line in missing if not re.search(r"[*?\[]", str(path))]} | keys
        keys["apt"] = [*keys["apt"], *(Traced(name, 0) for name in self._added.apt)]
        # `docker build` installs the newest dependencies even next to an old pin, so `as_of` defaults to none.
        keys |= {"as_of": self._request.as_of or "none"} | packages.environment.keys()
        return {key: value for key, value in keys.items() if value or value is False}

    def _text(self, axes: Mapping[str, Guess], packages: PackageKeys | None = None) -> str:
        keys = self._keys(dict(axes), packages or self._packages)
        lines = [f"# Imported from {self._writer.dockerfile}, which is not read again.", *self._writer.lines(keys)]
        meaning = {key: self._writer.meaning(value) for key, value in keys.items()}
        self._last_text = with_environment(self._matrix, matrix_text(self._matrix), self._name, meaning, lines)
        return self._last_text

    def _cells(self, axes: Guesses) -> list[Cell]:
        """Return the new environment's cells. Paths that don't exist yet are omitted, so that the rest is validated."""
        packages = (
            PackageKeys(replace(self._packages.environment, has_missing_paths=False)) if self._reading.missing else None
        )
        return Matrix(self._matrix, self._locker.locks, text=self._text(axes, packages)).cells_of(self._name)

    def _locked_on_its_base(self, axes: Guesses) -> tuple[Guesses, list[LockResult]]:
        """Lock the environment, and retry with the base image's Python if locking finds one there.

        Only the base's files show whether it has a Python and which version, and they are first read when locking.
        """
        try:
            return self._locked(axes)
        except InputError as error:
            if found := re.match(r"write `python: (3\.\d+)", error.hint):
                python = Guess(Text(found[1], Origin(self._path, self._draft.line)), "which the base image has", True)
                return self._locked_on_its_base(axes | {"python": python})
            if error.hint.startswith("use that Python"):
                self._draft.keys["base_python"] = Traced(True, self._draft.line)
                return self._locked_on_its_base(axes)
            error.hint += " (--offline writes the environment without a lock, for you to edit)"
            raise

    def _require_no_secret(self, value: Any, name: str = "", line: int = 1) -> None:
        if isinstance(value, Traced):
            self._require_no_secret(value.value, name, value.line or line)
        elif isinstance(value, dict | list):
            for key, one in value.items() if isinstance(value, dict) else (("", one) for one in value):
                self._require_no_secret(one, key if name in ("env", "labels") or key in ("env", "labels") else "", line)
            self._require_no_secret(
                " ".join(one for one in value if isinstance(one, str) and isinstance(value, list)), "", line
            )
        elif isinstance(value, str) and any(starmap(self._is_secret, [(name or "text", value), *_named_in(value)])):
            hint = "replace it with an ARG that has a name such as API_TOKEN, or set it at run time"
            raise self._reading.error(
                line, "this line contains a credential, which must not be copied into the matrix", hint
            )

    def _as_import_error(self, error: InputError) -> InputError:
        """Return `error` pointing at the Dockerfile's lines, since the matrix lines that it cites were never saved."""

        def place(line: int) -> Origin:
            comments = re.findall(
                rf"(?m)  # {re.escape(self._writer.dockerfile)}:(\d+)\r?$",
                "\n".join(self._last_text.split("\n")[:line]),
            )
            return Origin(self._path, int(comments[-1]) if comments else self._draft.line)

        is_ours = not error.origin or (
            error.origin.file == self._matrix and self._last_text and error.origin.line >= self._first_line()
        )
        origin = place(error.origin.line if error.origin else 0) if is_ours else error.origin
        cause = re.sub(
            rf"{re.escape(shown(self._matrix))}:(\d+):\d+", lambda found: str(place(int(found[1]))), error.cause
        )
        return InputError(cause, hint=error.hint, origin=origin)

    def _first_line(self) -> int:
        return self._last_text.count("\n", 0, max(self._last_text.rfind("# Imported from"), 0))

    def _run_lines(self) -> RunLines:
        lines = sorted(self._draft.run_lines)
        steps = [line for line in lines if not self._reading.run_lines[line]]
        return RunLines(len(lines), steps, sorted({step.line for step in self._draft.steps if step.network}))

    def _notes(self, axes: Guesses, locks: list[LockResult]) -> list[str]:
        notes = [*self._reading.notes, *self._added.notes]
        notes += (
            Note(guess.value.origin, f"chose `{axis}: {guess.value}`, {guess.reason}")
            for axis, guess in axes.items()
            if guess.reason
        )
        for kind, what in (("apt", "apt"), ("python", "Python")):
            if kind in self._draft.unliftable and any(
                step.line > self._draft.unliftable[kind] for step in self._draft.steps
            ):
                text = (
                    f"this line may change how {what} packages are installed, "
                    f"so later {what} installs run as steps and are not locked"
                )
                notes.append(Note(Origin(self._path, self._draft.unliftable[kind]), text))
        if self._reading.missing:
            text = (
                "the missing paths may change the result; once they exist, "
                "remove the environment from the matrix and import again"
            )
            notes.append(Note(Origin(self._path, min(self._reading.missing.values())), text))
        is_apart = self._context.folder != Path(os.path.abspath(self._path)).parent and not self._request.context
        first = (
            [f"used {shown(self._context.folder)} as the build context; choose another folder with --context"]
            if is_apart
            else []
        )
        # The reader of a uv or Poetry lock notes that the project's own package is not installed. Drop that note if
        # `pip` installs the project.
        untrue = [f"own package, {name}," for name, _ in local_projects(self._draft, self._origin)]
        of_the_lock = (note for note in (locks[0].notes if locks else ()) if not any(one in note for one in untrue))
        return [*first, *map(str, sorted(notes)), *fleet_problems(axes["cuda"].value, self._fleet), *of_the_lock]

    def _needs(self, cell: Cell) -> list[str]:
        spec = cell.spec
        addresses = [*(one.url for one in spec.downloads.values()), *(one.git for one in spec.sources.values())]
        places = [*filter(None, [spec.base]), *needs_of(cell), *(without_credentials(one) for one in addresses if one)]
        return [*dict.fromkeys([*map(str, places), *map(shown, self._reading.missing)])]


def _named_in(script: str) -> Iterator[tuple[str, str]]:
    """Yield (name, value) for each assignment, `--option=value` and password in a shell script.

    A short secret can only be recognised by its name.
    """
    for found in _NAMED_VALUE.finditer(script):
        yield found["name"].upper().replace("-", "_"), found["value"]
    for pattern in _PASSWORDS:
        yield from (("PASSWORD", found["value"]) for found in pattern.finditer(script))


def _build_argument(typed: str) -> tuple[str, str]:
    """Split a `--build-arg` into name and value. As in Docker, a bare name takes its value from the environment."""
    name, has_value, value = typed.partition("=")
    if not (has_value or name in os.environ):
        raise InputError(f"--build-arg {name} has no value", hint=f"write it as {name}=VALUE")
    return name, value if has_value else os.environ[name]
