"""The language of `healthcheck`."""

from pydantic import Field

from envkiln.spec.language.fields import Line, Section, Words


class Healthcheck(Section):
    """As a Dockerfile's HEALTHCHECK."""

    command: tuple[Words, ...] = Field(description="The program and its arguments; [] turns off the base's check")
    interval: Line | None = Field(None, description="The time between checks, such as 30s")
    timeout: Line | None = Field(None, description="How long one may take")
    start_period: Line | None = Field(None, description="How long failures don't count after the start")
    start_interval: Line | None = Field(None, description="The time between checks during that period")
    retries: int | None = Field(None, ge=1, description="How many must fail in a row")
