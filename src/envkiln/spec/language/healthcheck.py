"""The values that the `healthcheck` key accepts. Durations and commands are parsed as Docker parses them."""

import re
from fractions import Fraction
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from envkiln.spec.language.document import Text
from envkiln.spec.language.fields import Section, Words, invalid, matching

_NANOSECONDS = {"ns": 1, "us": 10**3, "µs": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9}
_NANOSECONDS |= {"m": 60 * 10**9, "h": 3600 * 10**9}
_PART = rf"(\d{{1,19}}(?:\.\d{{0,19}})?|\.\d{{1,19}})({'|'.join(_NANOSECONDS)})"
_OFF, _PROGRAM, _SHELL = "NONE", "CMD", "CMD-SHELL"
_DURATIONS = {
    "interval": "Interval",
    "timeout": "Timeout",
    "start_period": "StartPeriod",
    "start_interval": "StartInterval",
}


def _nanoseconds(duration: str) -> int:
    return int(sum(Fraction(number) * _NANOSECONDS[unit] for number, unit in re.findall(_PART, duration)))


def _within_dockers_range(duration: Text) -> Text:
    if (found := _nanoseconds(duration)) and not _NANOSECONDS["ms"] <= found < 2**63:
        raise invalid(
            f"the duration {duration} is outside the range that Docker accepts",
            "give at least 1ms, and under 292 years",
            at=duration,
        )
    return duration


def _in_dockers_form(command: object) -> object:
    """Convert a health check command to Docker's list form, which starts with CMD or CMD-SHELL. A list copied from a
    Compose file has that form already. `none` becomes an empty list.
    """
    if isinstance(command, Text):
        kinds = [_OFF] if command.upper() == _OFF else [_SHELL, command]
        command = [Text(word, command.origin) for word in kinds]
    if not isinstance(command, list) or not command or not isinstance(first := command[0], Text):
        return command
    if first.upper() == _OFF and len(command) == 1:
        return []
    kind, *words = command if first in (_PROGRAM, _SHELL) else [Text(_PROGRAM, first.origin), *command]
    if not words or not str(words[0]).strip() or (kind == _SHELL and len(words) > 1):
        hint = "write one shell command, or a list of a program and its arguments; `none` turns the check off"
        raise invalid("the health check has no valid command", hint, at=first)
    return [kind, *words]


Duration = Annotated[
    Text,
    matching(rf"\+?(0|({_PART}){{1,7}})", "a duration", "give each number a unit, like 30s, 500ms or 1m30s"),
    AfterValidator(_within_dockers_range),
]


class Healthcheck(Section):
    """A container health check, with the same options as a Dockerfile's HEALTHCHECK."""

    command: Annotated[tuple[Words, ...], BeforeValidator(_in_dockers_form, list[Words] | str)] = Field(
        description="A shell command, or a list of a program and its arguments. none or [] turns off the base's check"
    )
    interval: Duration | None = Field(None, description="The time between checks, such as 30s")
    timeout: Duration | None = Field(None, description="How long one check may take before it counts as failed")
    start_period: Duration | None = Field(None, description="The time after start-up in which failures are ignored")
    start_interval: Duration | None = Field(None, description="The time between checks during `start_period`")
    retries: int | None = Field(
        None, ge=0, lt=2**31, description="How many checks must fail in a row to mark it unhealthy"
    )

    @model_validator(mode="after")
    def _nothing_beside_none(self) -> Self:
        if not self.command and (others := sorted(self.model_fields_set - {"command"})):
            raise invalid(f"a health check that is turned off can't have `{others[0]}`", "keep only `command`")
        return self

    @property
    def as_setting(self) -> dict[str, Any]:
        """Return the `Healthcheck` entry for an image's configuration.

        Zero values mean Docker's default and are left out.
        """
        numbers = {name: _nanoseconds(getattr(self, key) or "0") for key, name in _DURATIONS.items()}
        given = {name: number for name, number in (numbers | {"Retries": self.retries}).items() if number}
        return {"Test": list(map(str, self.command)) or [_OFF], **given}

    @property
    def flags(self) -> list[str]:
        """Return the flags for a Dockerfile's HEALTHCHECK instruction, such as `--interval=30s`."""
        values = ((key, getattr(self, key)) for key in (*_DURATIONS, "retries"))
        return [f"--{key.replace('_', '-')}={value}" for key, value in values if value]


def _with_only_a_command(value: object) -> object:
    if isinstance(value, Text) and value.lower() in ("true", "false"):
        # `true` and `false` are also programs, which would make the container always or never healthy.
        raise invalid(
            f"`healthcheck: {value}` does not turn the check on or off",
            "give it a command, or turn it off with `none`",
            at=value,
        )
    return {"command": value} if isinstance(value, Text | list) else value


HealthcheckOrCommand = Annotated[Healthcheck, BeforeValidator(_with_only_a_command, Healthcheck | list[Words] | str)]
