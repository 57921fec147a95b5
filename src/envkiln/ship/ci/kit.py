"""Writes the workflows of `init --ci`."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jinja2

from envkiln.base.errors import EnvkilnError, InputError, shown
from envkiln.base.platforms import AMD64
from envkiln.base.plugins import plugin
from envkiln.lock.locks import open_matrix
from envkiln.ship.ci.repository import UserRepository
from envkiln.ship.publish.names import parse_registry_prefix

TEMPLATES = Path(__file__).with_name("templates")
RUNNER_IMAGE = "envkiln-runner:py3.12-cpu"
"""The name of the image in which CI jobs run envkiln. templates/runner.yaml defines its cell."""
_IMAGE_NAME = re.compile(r"[\w.-]+(:\d+)?(/[a-z0-9._-]+)*(:[\w.-]+)?(@sha256:[0-9a-f]{64})?", re.ASCII)


class Workflows(NamedTuple):
    files: Mapping[str, str]
    """The text of each workflow file, by its path from the repository's root."""
    runner_prefix: str
    """The registry prefix from which the workflows pull the runner's image, unless the user named an image."""
    steps: Sequence[str]
    """The setup steps that the user still has to do on GitHub or GitLab."""


@dataclass(frozen=True)
class Kit:
    repository: UserRepository
    registry: str | None
    """The registry prefix to publish to, or None for the forge's own registry."""
    runner: str | None

    @property
    def name(self) -> str:
        return self.repository.kit_name

    def render(self, template: str, **settings: object) -> str:
        # GitHub's expressions use Jinja's default braces, so the templates use square brackets.
        templates = jinja2.Environment(
            "[%",
            "%]",
            "[[",
            "]]",
            "[#",
            "#]",
            loader=jinja2.FileSystemLoader(TEMPLATES),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        templates.filters["quoted"] = lambda text: json.dumps(str(text), ensure_ascii=False)
        return templates.get_template(f"{template}.jinja").render(kit=self, **settings)


def planned_kit(forge: str, matrix: Path, to: str | None, runner: str | None) -> tuple[dict[Path, str], list[str]]:
    """Return the workflow files to write and the user's next steps. Raise if a different file already exists."""
    repository = UserRepository.holding(matrix)
    for text in (str(repository.matrix), repository.main_branch):
        if "$" in text or not text.isprintable():
            raise InputError(
                f"the name {text!r} can't be used in a workflow", hint="rename it, without $ or control characters"
            )
    if runner is not None and not _IMAGE_NAME.fullmatch(runner):
        raise InputError("--runner is not the name of an image", hint="write REGISTRY/NAME:TAG, with no credentials")
    kit = Kit(repository, None if to is None else str(parse_registry_prefix(to)), runner)
    workflows: Workflows = plugin(f"{__package__}.forges", forge).workflows(kit)
    files = {repository.root / name: text for name, text in workflows.files.items()}
    if causes := [
        f"{shown(path)} already exists, and differs from what would be written"
        for path in filter(os.path.lexists, files)
        if not path.is_file() or path.read_bytes().replace(b"\r\n", b"\n") != files[path].encode()
    ]:
        hint = "nothing was written; move each such file away, run this again, and copy any edits into the new files"
        raise InputError("\n  ".join(causes), hint=hint)
    image = [
        f"log in to the registry: envkiln ci login {workflows.runner_prefix.partition('/')[0]} --username YOU",
        f"publish the runner's image: envkiln ci runner-image --to {workflows.runner_prefix}",
    ]
    steps = [*([] if runner else image), *_emulation_steps(matrix, runner), *workflows.steps]
    return {path: text for path, text in files.items() if not path.exists()}, steps


def _emulation_steps(matrix: Path, runner: str | None) -> list[str]:
    """Return the step that lets the jobs, which run on amd64, build the matrix's arm64 cells, if it has any."""
    try:
        cells = open_matrix(matrix)[0].cells
    except EnvkilnError:
        return []  # The matrix doesn't exist yet, or has a mistake that the next command will report.
    if all(cell.platform == AMD64 for cell in cells):
        return []
    how = "to `apt` in build/runner/matrix.yaml, and publish the runner's image again"
    why = "the jobs run on amd64, and without that emulator your arm64 cells fail and nothing is published"
    return [f"add qemu-user-static {'to your runner image' if runner else how}; {why}"]
