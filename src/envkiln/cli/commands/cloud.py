import functools
import signal
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from envkiln.base.errors import EnvkilnError, InputError, shown
from envkiln.base.formatting import counted, listed
from envkiln.base.installing import install_hint
from envkiln.cli.common.history import retirement_summary
from envkiln.cli.common.options import (
    Command,
    file_option,
    gate_options,
    json_option,
    layout_option,
    release_option,
    with_project,
)
from envkiln.cli.common.output import print_json, print_table
from envkiln.cli.common.progress import terminal_reporter

if TYPE_CHECKING:
    from envkiln.project import Project
    from envkiln.ship.cloud.machine.target import ListedImage, Target
    from envkiln.ship.cloud.machine_images import MachineImages

Row = dict[str, Any]

_LIBRARIES = {"boto3": "boto3", "botocore": "boto3", "google": "google-cloud-storage"}
"""The package to install for each module that a cloud needs."""

_release_option = release_option("The release manifest. Templates, logs and disks go into cloud/ beside it.")


def with_targets(command: Command) -> Command:
    """Add the options that select machines and clouds, and pass `machines`, `targets` and `as_json` to the command."""

    @click.argument("names", nargs=-1, metavar="[MACHINE]...")
    @click.option(
        "--cloud",
        "clouds",
        multiple=True,
        type=click.Choice(["aws", "govcloud", "google", "qemu"]),
        help="Use only this cloud.",
    )
    @click.option(
        "--config",
        type=click.Path(path_type=Path),
        help="The machines' file; by default, cloud.yaml beside the matrix.",
    )
    @_release_option
    @layout_option
    @functools.wraps(command)
    def wrapper(
        project: "Project", names: list[str], clouds: list[str], config: Path | None, release: Path, **others: Any
    ) -> None:
        if project.path.name == "cloud.yaml":
            raise InputError("-f takes the matrix, not cloud.yaml", hint="give cloud.yaml with --config instead")
        # A cancelled CI job, or a closed terminal, should clean up as Ctrl-C does.
        for ending in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(ending) == signal.SIG_DFL:
                signal.signal(ending, signal.default_int_handler)
        gate = {name: others.pop(name) for name in ("advisories", "allow_audit_errors") if name in others}
        try:
            machines = project.machine_images(config, release, **gate)
            command(machines=machines, targets=machines.targets(names, clouds), **others)
        except ImportError as error:
            if not (library := _LIBRARIES.get(str(error.name).partition(".")[0])):
                raise
            cause = f"this cloud needs a library that is not installed ({error})"
            raise EnvkilnError(cause, hint=install_hint(library)) from None

    return with_project(wrapper)


def _print(rows: Iterable[Row], as_json: bool, summary: Callable[[list[Row]], str]) -> int:
    """Print a summary and the rows, and return their count. If a row fails, the rows before it are still printed."""
    done: list[Row] = []
    try:
        done.extend(rows)
    finally:
        if as_json and done:
            print_json(done)
        elif done:
            click.echo(summary(done))
            print_table([value or "-" for value in row.values()] for row in done)
    if as_json and not done:
        print_json([])
    return len(done)


def _images(rows: list[Row]) -> str:
    return counted(len(rows), "machine image")


def _by_state(rows: list[Row]) -> str:
    states = Counter(row["state"] for row in rows)
    return ", ".join(f"{state} {counted(count, 'machine image')}" for state, count in states.items())


def _none_made(targets: "list[Target]") -> str:
    return f"there are no images of {listed(list(map(str, targets)))}; `envkiln cloud build` makes them"


def _row(target: "Target", **values: object) -> Row:
    return {"machine": target.machine.name, "cloud": target.cloud, **values}


def _listed(target: "Target", image: "ListedImage", **values: object) -> Row:
    return _row(target, place=image.place, id=image.id, created=f"{image.created:%Y-%m-%dT%H:%M:%SZ}", **values)


@click.group("cloud")
def command() -> None:
    """Make machine images with cells preloaded: AMIs, GCE images and qcow2 disks."""


@command.command()
@with_targets
@click.option("--update", is_flag=True, help="Replace existing pins with the newest source images.")
def lock(machines: "MachineImages", targets: "list[Target]", as_json: bool, update: bool) -> None:
    """Pin the source image that each machine starts from."""
    _print(
        (_row(target, id=pin.id, name=pin.name) for target, pin in machines.lock(targets, update=update).items()),
        as_json,
        lambda done: f"the lock pins {counted(len(done), 'source image')}",
    )


@command.command()
@with_targets
@gate_options
def render(machines: "MachineImages", targets: "list[Target]", as_json: bool) -> None:
    """Write each machine's Packer template, with the files that it uploads."""
    rows = (_row(target, folder=shown(folder)) for target, folder in machines.render(targets).items())
    _print(rows, as_json, lambda done: f"wrote {counted(len(done), 'Packer template')}")


@command.command()
@with_targets
def validate(machines: "MachineImages", targets: "list[Target]", as_json: bool) -> None:
    """Check cloud.yaml, the drivers and the templates, without a cloud account."""
    machines.validate(targets)
    rows = (_row(target, state="valid") for target in targets)
    _print(rows, as_json, lambda done: f"validated {counted(len(done), 'Packer template')}")


@command.command()
@with_targets
@gate_options
@click.option("--frozen", is_flag=True, help="Never write the lock; fail if a source image is not pinned.")
@click.option("--dry-run", is_flag=True, help="Run the checks and say what would be built, but start and pin nothing.")
def build(machines: "MachineImages", targets: "list[Target]", as_json: bool, frozen: bool, dry_run: bool) -> None:
    """Build the missing machine images with Packer.

    A new image stays private until you run `envkiln cloud publish`.
    """
    if dry_run:
        planned = (
            _row(
                build.target,
                name=build.name,
                source=build.source.name,
                id=id,
                state="would reuse" if id else "would build",
            )
            for build, id in machines.dry_run(targets, frozen=frozen)
        )
        _print(planned, as_json, _by_state)
        return
    rows = (
        _row(target, place=image.region, id=image.id, state="reused" if reused else "built")
        for target, (image, reused) in zip(targets, machines.build(targets, frozen=frozen), strict=True)
    )
    _print(rows, as_json, _by_state)
    if not as_json and any(target.cloud != "qemu" for target in targets):
        machines.reporter.note("new images stay private until you run `envkiln cloud publish`")


@command.command()
@with_targets
@gate_options
def publish(machines: "MachineImages", targets: "list[Target]", as_json: bool) -> None:
    """Copy built images to their regions, share them, and mark them as the newest."""
    images = machines.publish(targets)
    _print(
        ({"machine": image.name, "cloud": image.cloud, "place": image.region, "id": image.id} for image in images),
        as_json,
        lambda done: f"published {_images(done)}",
    )


@command.command("list")
@with_targets
def list_(machines: "MachineImages", targets: "list[Target]", as_json: bool) -> None:
    """List the machine images that envkiln has made in each cloud."""
    rows = (
        _listed(target, image, name=image.name, state=image.state)
        for target in targets
        for image in sorted(target.existing(), key=lambda image: (image.place, -image.created.timestamp()))
    )
    if not _print(rows, as_json, _images):
        machines.reporter.note(_none_made(targets))


@command.command()
@with_targets
@click.option(
    "--keep", type=click.IntRange(min=1), default=3, show_default=True, help="How many images to keep in each region."
)
@click.option("--yes", is_flag=True, help="Really delete. Without this, it only lists what it would delete.")
@click.option(
    "--allow-shared", is_flag=True, help="Also delete shared images, although other accounts may still use them."
)
def retire(
    machines: "MachineImages", targets: "list[Target]", as_json: bool, keep: int, yes: bool, allow_shared: bool
) -> None:
    """Delete old machine images and their snapshots, unless they are in use."""
    plan = machines.retirement(targets, keep, allow_shared=allow_shared)

    def carry_out() -> Iterable[Row]:
        for target, (image, kept_because) in plan:
            if yes and not kept_because:
                target.remove(image)
            action = "kept" if kept_because else "retired" if yes else "would retire"
            yield _listed(target, image, action=action, reason=kept_because)

    def summary(done: list[Row]) -> str:
        if len(done) < len(plan):
            return f"stopped after {len(done)} of {len(plan)} machine images"
        return retirement_summary([row["action"] for row in done], "machine image")

    if not _print(carry_out(), as_json, summary):
        machines.reporter.note(_none_made(targets))
    if not yes and not all(retention.kept_because for _, retention in plan):
        machines.reporter.note("nothing was deleted; add --yes to delete them")


@command.command()
@file_option
@json_option
@_release_option
@click.option("--tags", is_flag=True, help="Name images by tag alone, for nodes that can't reach the registry.")
def determined(release: Path, as_json: bool, tags: bool, **_: Any) -> None:
    """Print the release manifest's machine images as Determined's resource pools."""
    import yaml

    from envkiln.ship.cloud.determined import resource_pools

    pools = resource_pools(release, terminal_reporter(), by_tag=tags)
    if as_json:
        print_json({"resource_pools": pools})
    else:
        click.echo(yaml.safe_dump({"resource_pools": pools}, sort_keys=False), nl=False)
