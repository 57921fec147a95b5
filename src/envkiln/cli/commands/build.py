import functools
import signal
import sys
from typing import TYPE_CHECKING, Any

import click

from envkiln.base.errors import InputError
from envkiln.base.formatting import size_text
from envkiln.cli.common.options import Command, cache_from_option, layout_option, with_cells, with_remotes
from envkiln.cli.common.output import print_json, print_table
from envkiln.cli.common.tuning import tune_for_packing
from envkiln.cli.common.verbose import is_verbose
from envkiln.store.remotes import Remotes

if TYPE_CHECKING:
    from envkiln.build.receipt import Receipt
    from envkiln.project import Executor, Project
    from envkiln.spec.cell import Cell

_DECIDING = ("file", "layout", "names", "cuda", "cpu", "framework", "platform", "remotes", "labels")


def _unless_up_to_date(build: Command) -> Command:
    """Print the last build's result, without reading the matrix, if no input has changed. Otherwise call `build`."""

    @functools.wraps(build)
    def wrapper(**options: Any) -> None:
        from envkiln.base.beside import require_readable_names
        from envkiln.build.receipt import Receipt
        from envkiln.store.cache import Cache

        require_readable_names(options["file"])
        receipt = Receipt(Cache(), [options[name] for name in _DECIDING])
        if _only_builds(**options) and (result := receipt.result()):
            if is_verbose():
                click.echo("debug: no file has changed since the last such build, so its result stands", err=True)
            _print(result, options["as_json"])
        else:
            build(receipt=receipt, **options)

    return wrapper


def _parse_labels(_context: click.Context, _option: click.Parameter, typed: tuple[str, ...]) -> dict[str, str]:
    """Parse NAME=VALUE pairs. The error doesn't quote a bad pair, which may be part of a secret."""
    if not all("=" in label for label in typed):
        raise InputError("a --label has no value", hint="write NAME=VALUE, in quotes if it holds a space")
    return {name: value for name, _, value in (label.partition("=") for label in typed)}


def _only_builds(
    verify: str | None, push: str | None, frozen: bool, relock_missing: bool, remotes: Remotes, **_: Any
) -> bool:
    """Return whether the options ask for nothing but a local build, so that the last result can be reused."""
    # A shared cache may have lost layers, which this build would put back.
    fills_a_cache = remotes.shared_cache and not remotes.shared_cache_read_only
    return verify is None and push is None and not fills_a_cache and not (frozen and relock_missing)


@click.command("build")
@with_remotes
@_unless_up_to_date
@with_cells
@layout_option
@click.option("--frozen", is_flag=True, help="Never write a lock; fail if one is missing or stale.")
@click.option(
    "--relock-missing",
    is_flag=True,
    help="Relock files that the mirrors have dropped. Only Debian's packages may change version.",
)
@click.option("-j", "--jobs", type=click.IntRange(min=1), envvar="ENVKILN_JOBS", help="Cores to use; all by default.")
@click.option(
    "--verify", metavar="DIGEST|RELEASE", help="Rebuild without cached layers, and compare with this digest or release."
)
@click.option(
    "--executor", type=click.Choice(["local", "slurm"]), default="local", help="Make the layers here, or as Slurm jobs."
)
@click.option(
    "--push",
    metavar="REGISTRY/PREFIX",
    help="Also push the images, without the audit, SBOM and provenance of `publish`.",
)
@cache_from_option
@click.option(
    "--label",
    "labels",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_parse_labels,
    help="Add a label from outside the matrix, such as a commit. No layer changes.",
)
def command(
    project: "Project",
    cells: "list[Cell]",
    receipt: "Receipt",
    as_json: bool,
    frozen: bool,
    relock_missing: bool,
    jobs: int | None,
    verify: str | None,
    executor: "Executor",
    push: str | None,
    cache_from: tuple[str, ...],
    labels: dict[str, str],
) -> None:
    """Build the cells' images, without a daemon or root.

    It first locks any cell whose lock is missing or stale. The images go into an OCI layout, which is a folder that the
    other commands read.
    """
    if verify is not None:
        if relock_missing or push is not None or cache_from or executor != "local":
            hint = "leave out --relock-missing, --push, --cache-from and --executor"
            raise InputError("--verify builds here, from the lock as it is, and writes nothing", hint=hint)
        _verify(project, cells, verify, jobs, labels, as_json)
        return
    tune_for_packing()
    if executor == "slurm":
        # Treat SIGTERM like Ctrl-C, so that the Slurm jobs are cancelled when CI stops this process.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    images = project.build(
        cells,
        frozen=frozen,
        relock_missing=relock_missing,
        jobs=jobs,
        executor=executor,
        push=push,
        labels=labels,
        cache_from=cache_from,
    )
    project.builder.leave_receipt(receipt, project.path, images)
    for notice in project.leftovers().notices():
        project.reporter.warn(notice)
    _print([built.as_json() for built in images], as_json)


def _print(images: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        print_json(images)
        return
    print_table(
        (
            *(built[key] for key in ("cell", "platform", "digest")),
            size_text(built["size"]),
            f"{sum(layer['reused'] for layer in built['layers'])} of {len(built['layers'])} layers reused",
            "" if built["reproducible"] else "not reproducible",
        )
        for built in images
    )


def _verify(
    project: "Project", cells: "list[Cell]", against: str, jobs: int | None, labels: dict[str, str], as_json: bool
) -> None:
    results = project.verify(cells, against, jobs, labels)
    if as_json:
        print_json([result.as_json() for result in results])
    else:
        print_table(
            (result.cell.name, result.cell.platform, result.digest, result.difference or "same") for result in results
        )
    sys.exit(any(result.difference for result in results))
