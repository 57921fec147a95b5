from pathlib import Path

import click

from envkiln.base.errors import InputError, shown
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
def command(file: Path, as_json: bool) -> None:
    """Write a starter matrix, and its schema for editors."""
    from envkiln.base.atomic import write_atomically
    from envkiln.lock.importing.ignoring import ignore_outputs
    from envkiln.spec.schema import schema_text

    if file.exists():
        raise InputError(f"{shown(file)} already exists", hint="edit it, or name a new one with -f")
    texts = {file: _STARTER, file.with_name("matrix.schema.json"): schema_text()}
    written = [path for path in texts if not path.exists()]
    for path in written:
        write_atomically(path, texts[path].encode())
    written += filter(None, [ignore_outputs(Path())])
    if as_json:
        print_json({"written": [shown(path) for path in written]})
    else:
        click.echo("".join(f"wrote {shown(path)}\n" for path in written) + "next: envkiln build")
