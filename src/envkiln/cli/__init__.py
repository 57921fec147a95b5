"""The command line. Each file in commands/ is one command, found by its name."""

import errno
import os
import pkgutil
import sys
from importlib import import_module
from typing import Any

import click

from envkiln.cli import commands
from envkiln.errors import EnvkilnError

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        is_known = cmd_name in self.list_commands(ctx)
        return import_module(f"{commands.__name__}.{cmd_name}").command if is_known else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EnvkilnError as error:
            failure = error
        except BrokenPipeError:
            raise
        except OSError as error:
            failure = _explained(error)
        except KeyboardInterrupt:
            click.echo("interrupted; what was finished is kept", err=True)
            sys.exit(130)
        click.echo(str(failure), err=True)
        sys.exit(failure.exit_status)


def _explained(error: OSError) -> EnvkilnError:
    cause = (
        f"{os.fsdecode(error.filename)}: {error.strerror}" if isinstance(error.filename, str | bytes) else str(error)
    )
    if error.errno in _DISK_FULL:
        return EnvkilnError(cause, hint="make room (`envkiln cache gc`) or set ENVKILN_CACHE; the next build resumes")
    return EnvkilnError(cause, hint="check the path and who may write there; `envkiln doctor` checks this host")


@click.group(
    "envkiln", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="envkiln")
def main() -> None:
    """Compile reproducible ML environment images from a lock, with no daemon and no root."""
