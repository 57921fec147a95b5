"""Runs envkiln as if days had passed, as far as a period in `exclude_newer` can tell."""

from datetime import timedelta

from envkiln.spec import merge
from envkiln.spec.language.period import start_of_period


def _shift_the_clock():
    merge.start_of_period = lambda text, now: start_of_period(text, now + timedelta(10))


def ten_days_later(workspace, *words):
    process = workspace.fork(*words, first=_shift_the_clock)
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stdout + stderr
