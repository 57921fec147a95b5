"""Builds the command that runs a package's smoke-test script (a "call") in an image, and interprets its outcome."""

from pathlib import Path

from envkiln.judge.testing.call_table import RealCall
from envkiln.judge.testing.failure import CheckVerdict, verdict_by_status
from envkiln.sandbox.interface import Outcome

SECONDS_FOR_A_CALL = 300
NOT_CHECKED = 77
"""The exit status with which a script reports that it can't run here, as in Automake's tests."""
_LAUNCHER = Path(__file__).parent / "scripts" / "call.py"


def call_command(call: RealCall, python: str = "python3") -> list[str]:
    return [python, "-c", _LAUNCHER.read_text(), call.script]


def call_verdict(outcome: Outcome) -> CheckVerdict:
    if outcome.status == NOT_CHECKED:
        return CheckVerdict(None, outcome.stdout.strip().rpartition("\n")[2] or "the script gave no reason")
    return verdict_by_status(outcome)
