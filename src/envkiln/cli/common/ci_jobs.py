"""The subcommands of `ci`, which the workflows from `init --ci` run."""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import click

import envkiln
from envkiln.cli.common.options import json_option, with_project
from envkiln.cli.common.output import print_json
from envkiln.cli.common.pipeline import publishing_options, run_pipeline
from envkiln.cli.common.progress import terminal_reporter

_COMMENTS = {
    "created": "commented on the pull request",
    "updated": "updated the comment on the pull request",
    "current": "the comment on the pull request is up to date",
    "no image changes": "no image changes, so no comment was posted",
    "from a fork": "no comment was posted, because the pull request is from a fork",
    "no token": "no comment was posted: ENVKILN_FORGE_TOKEN is empty; the workflow file says which token to set",
}
_PROPOSALS = {
    "opened": "opened {address}",
    "updated": "updated {address}",
    "no changes": "the locks give the same images, so there is nothing to propose",
    "left alone": "did not update {address}, because someone else has committed to {branch}; merge or close it",
}


@click.command("comment")
@click.argument("base")
@with_project
def comment_on_request(project: "envkiln.Project", as_json: bool, base: str) -> None:
    """Comment on the pull request with how its images change.

    The comment is the `diff` since the git revision BASE. A later run updates the same comment.
    """
    from envkiln.ship.ci.comment import comment

    commented = comment(project.path, partial(project.diff, base))
    if as_json:
        print_json(commented._asdict())
    else:
        click.echo(commented.text)
        click.echo(_COMMENTS[commented.action], err=True)


@click.command("propose")
@click.argument("task", type=click.Choice(["fix", "update"]))
@with_project
@click.option(
    "--report",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="What `lock --fix --json` printed, to name the advisories that it cleared.",
)
@click.option("--failed", is_flag=True, help="Say that the tests failed with these locks.")
def propose_locks(project: "envkiln.Project", as_json: bool, task: str, report: Path | None, failed: bool) -> None:
    """Open a pull request with the locks that have changed, or update the one that is open."""
    from envkiln.ship.ci.proposal import propose

    proposed = propose(task, project.path, project.cache, partial(project.diff, "HEAD"), report, failed)
    if as_json:
        print_json(proposed._asdict())
    else:
        click.echo(_PROPOSALS[proposed.action].format(**proposed._asdict()))


@click.command("login")
@click.argument("registry")
@with_project
@click.option("--username", required=True, help="The account.")
def log_in_to_registry(project: "envkiln.Project", as_json: bool, registry: str, username: str) -> None:
    """Store a registry's login where `docker login` would.

    It reads the password from stdin.
    """
    from envkiln.ship.ci.login import log_in

    password = click.prompt("password", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.read()
    host = log_in(registry, username, password, project.cache)
    if as_json:
        print_json({"registry": host})
    else:
        click.echo(f"stored the login for {host}", err=True)


@click.command("runner-image")
@click.option(
    "-f",
    "--file",
    type=click.Path(dir_okay=False, path_type=Path),
    default="build/runner/matrix.yaml",
    show_default=True,
    help="The runner's own matrix. It is written if it is missing.",
)
@json_option
@click.option("--update", is_flag=True, help="Update the runner's lock to the newest packages.")
@publishing_options
def build_runner_image(file: Path, as_json: bool, update: bool, **options: Any) -> None:
    """Build and test the image that the CI workflows run in.

    The image contains this version of envkiln. With --to, it is also published.
    """
    from envkiln.project import Project
    from envkiln.ship.ci.runner_image import prepare_runner
    from envkiln.ship.publish.names import parse_registry_prefix

    for prefix in options["to"]:
        parse_registry_prefix(prefix)
    # Use a separate layout and release manifest, so that the runner's image doesn't appear among the user's cells.
    outputs = Path("build", "runner")
    project = Project(file, layout=outputs / "oci", reporter=terminal_reporter())
    prepare_runner(project.path, project.cache, project.reporter)
    project.lock(cells := project.cells(), update=update)
    run_pipeline(project, cells, as_json, release=outputs / "release.json", **options)


SUBCOMMANDS = {
    str(command.name): command
    for command in (comment_on_request, propose_locks, log_in_to_registry, build_runner_image)
}
