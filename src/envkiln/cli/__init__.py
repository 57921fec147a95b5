"""The command line. Each file in commands/ is one command, found by its name."""

import atexit
import gc
import os
import sys
from pathlib import Path
from typing import Any

import click

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.plugins import plugin, plugin_names
from envkiln.base.secrets import redacted
from envkiln.cli.common.help import HelpContext, help_catalog, with_help
from envkiln.cli.common.verbose import verbose_option

_COMMANDS = f"{__name__}.commands"


class _Commands(click.Group):
    context_class = HelpContext

    def list_commands(self, ctx: click.Context) -> list[str]:
        return plugin_names(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        is_known = cmd_name in self.list_commands(ctx)
        return with_help(plugin(_COMMANDS, cmd_name).command) if is_known else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        typed, names = args[0], self.list_commands(ctx)
        if typed not in names and not ctx.resilient_parsing:
            parents = (name for name in names if typed in getattr(self.get_command(ctx, name), "commands", ()))
            if meant := " or ".join(f"`envkiln {name} {typed}`" for name in parents):
                raise InputError(f"there is no command '{typed}'", hint=f"did you mean {meant}?")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for title, names in help_catalog()["groups"].items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(title):
                formatter.write_dl([(str(one.name).ljust(width), one.get_short_help_str()) for one in commands])

    def main(self, *args: Any, **options: Any) -> Any:
        # Imports and file trees create many objects and no cycles. Collecting them would take a tenth of a short run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        return super().main(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        sys.excepthook = _print_without_secrets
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
            # Clean-up has finished. We exit at once, since rattler's threads panic during a normal shutdown.
            sys.stdout.flush()
            os._exit(130)
        click.echo(str(failure), err=True)
        sys.exit(failure.exit_status)


def _print_without_secrets(_kind: object, error: BaseException, _traceback: object) -> None:
    import traceback

    click.echo(redacted("".join(traceback.format_exception(error))), err=True, nl=False)


def _explained(error: OSError) -> EnvkilnError:
    from envkiln.base.atomic import DISK_FULL
    from envkiln.store.cache import Cache

    cause = (
        f"{os.fsdecode(error.filename)}: {error.strerror}" if isinstance(error.filename, str | bytes) else str(error)
    )
    if error.errno in DISK_FULL:
        is_elsewhere = error.filename and not Path(os.fsdecode(error.filename)).absolute().is_relative_to(Cache().path)
        room = "there, or write elsewhere" if is_elsewhere else "(`envkiln cache gc`) or set ENVKILN_CACHE"
        return EnvkilnError(cause, hint=f"make room {room}; what was finished is kept")
    return EnvkilnError(cause, hint="check the path and who may write there; `envkiln doctor` checks this host")


def _print_version(context: click.Context, _: click.Parameter, is_given: bool) -> None:
    if is_given and not context.resilient_parsing:
        from importlib.metadata import version

        from envkiln.model.editions import newest_edition

        click.echo(f"envkiln, version {version('envkiln')} (edition {newest_edition()})")
        context.exit()


@click.group(
    "envkiln", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_print_version,
    help="Show the version and exit.",
)
@verbose_option(expose_value=False)
def main() -> None:
    """Build reproducible container images for ML from a lock, with no daemon and no root.

    You list environments in environments/matrix.yaml. Each combination of versions there is a cell, and becomes one
    image. Most commands take cells by name or glob, and work on all of them if you name none.
    """
