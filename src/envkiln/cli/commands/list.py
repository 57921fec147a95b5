import click

import envkiln
from envkiln.cli.common.options import with_cells
from envkiln.cli.common.output import print_json, print_table


@click.command("list")
@with_cells
@click.option(
    "--changed-since", metavar="RELEASE", help="List only the cells that changed since this release manifest."
)
def command(project: "envkiln.Project", cells: "list[envkiln.Cell]", as_json: bool, changed_since: str | None) -> None:
    """List the cells of the matrix.

    A cell is one combination of versions, and becomes one image.
    """
    if changed_since is not None:
        from envkiln.model.release import named_release

        hint = (
            "give a release manifest that `envkiln publish` wrote; "
            "for a git revision, use `envkiln diff` or `envkiln ci --changed-since`"
        )
        cells = project.images.changed_since(named_release(changed_since, hint), cells)
    if as_json:
        print_json([cell.as_json() for cell in cells])
        return
    remarks = ("" if cell.is_reproducible else " (not reproducible)" for cell in cells)
    print_table(
        (cell.name, cell.platform, ",".join(cell.composition.features) + remark)
        for cell, remark in zip(cells, remarks, strict=True)
    )
