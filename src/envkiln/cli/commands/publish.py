from typing import Any

import click

import envkiln
from envkiln.cli.common.options import (
    cache_from_option,
    gate_options,
    insecure_option,
    layout_option,
    lazy_option,
    release_option,
    with_cells,
    with_remotes,
)
from envkiln.cli.common.output import print_json
from envkiln.cli.common.pipeline import print_published
from envkiln.cli.common.tuning import tune_for_packing


@click.command("publish")
@with_remotes
@with_cells
@layout_option
@click.option(
    "--to", metavar="REGISTRY/PREFIX", multiple=True, required=True, help="Where to push the images; may be repeated."
)
@click.option("--version", help="Also set the tag CELL-VERSION, which never moves.")
@click.option("--force", is_flag=True, help="Overwrite the version's tag, even if it names another image.")
@click.option("--no-moving-tag", is_flag=True, help="Set only the version's tag, for registries with immutable tags.")
@click.option("--dry-run", is_flag=True, help="Show what would be uploaded, and change nothing.")
@click.option("--sign", "key", metavar="KEY", help="Sign with cosign: a key file, env://VARIABLE or a KMS address.")
@lazy_option
@cache_from_option
@gate_options
@insecure_option
@release_option("The release manifest in which to record the images.")
def command(
    project: "envkiln.Project", cells: "list[envkiln.Cell]", as_json: bool, dry_run: bool, **options: Any
) -> None:
    """Push images to a registry, with an SBOM and provenance.

    It first builds what is missing. It refuses an image that holds a secret, has failed a test, has an audit error or
    violates your scan policy.
    """
    tune_for_packing()
    results = project.publish(cells, dry_run=dry_run, **options)
    if as_json:
        print_json([result.as_json() | {"dry_run": dry_run} for result in results])
        return
    print_published(results, dry_run=dry_run, is_signed=bool(options["key"]), release=options["release"])
