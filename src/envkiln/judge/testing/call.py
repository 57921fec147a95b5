"""Makes one real call in an image, and reads what came of it."""

from pathlib import Path

from envkiln.judge.testing.call_table import Call
from envkiln.sandbox.bubblewrap import Outcome

SECONDS_FOR_A_CALL = 300
NOT_CHECKED = 77
"""The exit status by which a script says that it can't be run here, as in Automake's tests."""
_LAUNCHER = Path(__file__).parent / "scripts" / "call.py"
_LINES_KEPT = 12


def call_command(call: Call, python: str = "python3") -> list[str]:
    return [python, "-c", _LAUNCHER.read_text(), call.script]


def call_verdict(outcome: Outcome) -> tuple[bool | None, str]:
    """Return whether the call passed, or None if it was not checked, and what there is to say."""
    lines = (outcome.stdout + outcome.stderr).strip().splitlines()
    if outcome.status == NOT_CHECKED:
        return None, lines[-1] if lines else "the script gave no reason"
    if outcome.status:
        return False, "\n".join(lines[-_LINES_KEPT:]) or f"it ended with status {outcome.status}"
    return True, ""
