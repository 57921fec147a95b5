from typing import Any

import click

from envkiln.cli.common.options import file_option, json_option


@click.command("schema")
@file_option
@json_option
@click.option("--feature", is_flag=True, help="Print the schema of feature files instead.")
def command(feature: bool, **_: Any) -> None:
    """Print the JSON Schema of the matrix, for editors."""
    from envkiln.spec.schema import schema_text

    click.echo(schema_text(of_features=feature), nl=False)
