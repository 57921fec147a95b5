import click

import envkiln
from envkiln.cli.common.options import complete_cell, layout_option, platform_option, with_project
from envkiln.cli.common.output import print_json


@click.command("sbom")
@with_project
@click.argument("name", metavar="CELL", shell_complete=complete_cell)
@layout_option
@platform_option
@click.option("--provenance", is_flag=True, help="Print its SLSA provenance instead.")
def command(project: "envkiln.Project", as_json: bool, name: str, platform: str | None, provenance: bool) -> None:
    """Print a built cell's software bill of materials.

    This is the CycloneDX document that `publish` attaches to the image.
    """
    found = project.documented(project.cell(name, platform))
    print_json(found.provenance if provenance else found.sbom)
