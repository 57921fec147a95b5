from pathlib import Path

import click

from envkiln.base.errors import InputError, shown
from envkiln.base.plugins import plugin_names
from envkiln.cli.common.options import file_option, json_option
from envkiln.cli.common.output import print_json

_STARTER = """\
# yaml-language-server: $schema=matrix.schema.json
#
# Each environment is a repository of images. A list of versions is an axis, and the cells are the
# product of the axes: `envkiln list` shows them, and `envkiln build` locks and builds them.
environments:
  starter:
    python: 3.12
    conda: [numpy]

  # train:
  #   python: 3.11
  #   cuda: [none, 12.4]
  #   pytorch: 2.5
  #   features: [determined]
  #   apt: [htop]
  #   pip: [transformers]
"""


@click.command("init")
@file_option
@json_option
@click.option(
    "--ci",
    "forge",
    type=click.Choice(plugin_names("envkiln.ship.ci.forges")),
    help="Also write workflows for this CI service. An existing matrix is kept.",
)
@click.option(
    "--to", metavar="REGISTRY/PREFIX", help="Where the workflows publish; by default, the CI service's own registry."
)
@click.option(
    "--runner",
    metavar="IMAGE",
    help="The image that the workflows run in; by default, the one that `ci runner-image` builds.",
)
def command(file: Path, as_json: bool, forge: str | None, to: str | None, runner: str | None) -> None:
    """Start a project, or add CI workflows to one.

    It writes a starter matrix and its schema for editors. With --ci it also writes the workflows that build, test and
    publish your images.
    """
    from envkiln.base.atomic import write_atomically
    from envkiln.lock.importing.ignoring import ignore_outputs
    from envkiln.spec.schema import schema_text

    if not forge and (to, runner) != (None, None):
        raise InputError("--to and --runner only apply to CI workflows", hint="add --ci, or remove these options")
    if file.exists() and not forge:
        raise InputError(f"{shown(file)} already exists", hint="edit that file, or choose another path with -f")
    texts = {} if file.exists() else {file: _STARTER, file.with_name("matrix.schema.json"): schema_text()}
    steps = ["envkiln build"]
    if forge:
        from envkiln.ship.ci.kit import planned_kit

        workflows, steps = planned_kit(forge, file, to, runner)
        texts |= workflows
        steps.append("run `envkiln lock`, and commit the locks with these files")
    written = [path for path in texts if not path.exists()]
    for path in written:
        write_atomically(path, texts[path].encode())
    written += filter(None, [ignore_outputs(Path())])
    if as_json:
        print_json({"written": [shown(path) for path in written], "next": steps})
    else:
        click.echo("\n".join([*(f"wrote {shown(path)}" for path in written), *(f"next: {step}" for step in steps)]))
