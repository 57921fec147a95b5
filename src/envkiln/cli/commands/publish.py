from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from envkiln.cli.options import layout_option, with_cells, with_remotes
from envkiln.cli.output import print_json, print_table, size_text

if TYPE_CHECKING:
    from envkiln.project import Project
    from envkiln.spec.cell import Cell


@click.command("publish")
@with_remotes
@with_cells
@layout_option
@click.option("--to", metavar="REGISTRY/PREFIX", multiple=True, required=True, help="Where to; may be repeated.")
@click.option("--version", help="Also set the tag CELL-VERSION, which never moves.")
@click.option("--force", is_flag=True, help="Move that tag even if it has other content.")
@click.option("--dry-run", is_flag=True, help="Show what would travel, and change nothing.")
@click.option("--sign", "key", metavar="KEY", help="Sign with cosign: a key file, env://VARIABLE or a KMS address.")
@click.option("--allow-audit-errors", is_flag=True, help="Publish even a cell in which `audit` finds errors.")
@click.option("--insecure", is_flag=True, help="Allow plain HTTP and unknown certificates.")
@click.option(
    "--release",
    type=click.Path(path_type=Path, dir_okay=False),
    default=Path("build/release.json"),
    show_default=True,
    help="The release manifest, to which the cells are added.",
)
def command(project: "Project", cells: "list[Cell]", as_json: bool, dry_run: bool, **options: Any) -> None:
    """Push built cells to registries, each with its SBOM and provenance."""
    from envkiln.publish.publisher import publish

    results = publish(project, cells, dry_run=dry_run, **options)
    if as_json:
        print_json([result.as_json() | {"dry_run": dry_run} for result in results])
        return
    print_table(
        (
            f"{each.delivery.repository}:{each.delivery.tags[0]}",
            each.delivery.shipment.digest,
            f"{'would send' if dry_run else 'sent'} {len(each.sent)} of {len(each.delivery.shipment.blob_sizes)} blobs",
            size_text(sum(each.sent.values())),
        )
        for each in results
    )
