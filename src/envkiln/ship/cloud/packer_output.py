"""Parses Packer's machine-readable output, and decides what to show, what to log and what to report on failure."""

import re
from collections import deque

from envkiln.base.progress import Reporter
from envkiln.base.secrets import redacted

_PREFIX = re.compile(r"^(==> |    )[\w-]+\.[\w-]+: ?", re.MULTILINE)
_REPEATED_ERROR = re.compile(r"^(Build '[^']*' errored after [^:]*|--> [\w-]+\.[\w-]+): ")
_WORTH_SHOWING = ("step: ", "not checked: ")
_WARNING = "envkiln warns: "
_NEW_STEP = "Provisioning with shell script"
_NOISE = (
    _NEW_STEP,
    "Warning: Bundled plugins used",
    "Provisioning step had errors",
    "==> Wait completed",
    "==> Some builds didn't complete",
    "==> Builds finished",
)
_TAIL_LINES = 25


def parse_event(line: str) -> list[str]:
    """Return the kind and fields of a line TIME,TARGET,KIND,FIELD…. Any other line is treated as an error message."""
    time, *parts = line.rstrip("\r\n").split(",")
    if not time.isdigit() or len(parts) < 2:
        return ["ui", "error", line.rstrip()]
    return [part.replace("%!(PACKER_COMMA)", ",").replace("\\n", "\n") for part in parts[1:]]


class PackerOutput:
    """A filter that shows the build's steps as they happen, and saves errors and script output for `failure`."""

    def __init__(self, label: str, reporter: Reporter) -> None:
        self._label = label
        self._reporter = reporter
        self._unshown: deque[str] = deque(maxlen=_TAIL_LINES)
        self.artifact = ""

    @property
    def failure(self) -> str:
        """Return the last lines of the last step without repeats, since Packer prints an error up to three times."""
        return "\n".join(dict.fromkeys(self._unshown))

    def take(self, event: list[str]) -> str:
        """Handle one event from Packer, and return the text to write to the log."""
        match event:
            case ["artifact", "0", "id", artifact]:
                self.artifact = artifact
            case ["ui", level, text]:
                lines = [line for line in redacted(_PREFIX.sub("", text)).splitlines() if line.strip()]
                # A step's own first line can't mark its start, since an error on the other stream may overtake it.
                if _NEW_STEP in text:
                    self._unshown.clear()
                if not any(noise in text for noise in _NOISE):
                    for line in lines:
                        self._sort(line, is_packers_step=level == "say")
                return "".join(f"{line}\n" for line in lines)
        return ""

    def _sort(self, line: str, *, is_packers_step: bool) -> None:
        if line.startswith(_WARNING):
            self._reporter.warn(f"{self._label}: {line.removeprefix(_WARNING)}")
        elif is_packers_step or line.startswith(_WORTH_SHOWING):
            self._reporter.note(f"{self._label}: {line}")
        else:
            self._unshown.append(_REPEATED_ERROR.sub("", line))
