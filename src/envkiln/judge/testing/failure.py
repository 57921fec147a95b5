"""Interprets the output of a program that failed."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from envkiln.sandbox.interface import Outcome

NEEDS_A_NETWORK = "it needs a private network, which a sandbox without namespaces can't provide; its last output was:"
_LINES_KEPT = 12
_LINES_READ = 600
_LONGEST_LINE = 1000
_NO_DRIVER = re.compile(
    r"lib(cuda|nvidia-\w+|nvcuvid)\.so|Found no NVIDIA driver|CUDA driver version is insufficient"
    r"|cudaError(InsufficientDriver|NoDevice)|CUDA_ERROR_NO_DEVICE|no CUDA-capable device|No CUDA GPUs are available"
    r"|NVMLError_LibraryNotFound|CUDA driver library cannot be found|\b0 active drivers"
)
_TRACEBACK = re.compile(r"Traceback \(most recent call last\):\n((?:(?: .*)?\n)*)")
_FRAME = re.compile(r'^  File "(.+)", line \d+', re.MULTILINE)
_CHAINED = re.compile(r"\n(The above exception was the direct cause|During handling of the above exception).*\s*\Z")


class CheckVerdict(NamedTuple):
    has_passed: bool | None
    """True if the check passed, False if it failed, and None if it could not be run."""
    message: str = ""


class Raised(NamedTuple):
    error: str
    """The exception's type and its message."""
    files: Sequence[str] = ()
    """The traceback's files, from the outermost call inwards."""


def verdict_by_status(outcome: Outcome) -> CheckVerdict:
    if not outcome.status:
        return CheckVerdict(True)
    output = shortened(outcome.stdout + outcome.stderr).strip()
    last_lines = "\n".join(output.splitlines()[-_LINES_KEPT:])
    return CheckVerdict(False, last_lines or f"it ended with status {outcome.status}")


def shortened(output: str) -> str:
    """Return the last lines of the output, each cut to a limit.

    A program may print megabytes, and regular expressions would take minutes on those.
    """
    return "".join(f"{line[:_LONGEST_LINE]}\n" for line in output.splitlines()[-_LINES_READ:])


def exceptions_in(output: str) -> list[Raised]:
    """Return the last exception in the output, followed by the exceptions that caused it.

    If there is no traceback, the last line counts as the error.
    """
    before, *parts = _TRACEBACK.split(shortened(output))
    chain: list[Raised] = []
    for frames, error in reversed(list(zip(parts[::2], parts[1::2], strict=True))):
        if chain and not _CHAINED.search(error):
            break
        # An earlier exception's traceback starts where it was caught, so take its outer frames from the later
        # exception.
        files = _FRAME.findall(frames)
        callers = chain[-1].files[:-1] if chain else ()
        chain.append(Raised(_CHAINED.sub("", error).strip(), [*callers, *files]))
    return chain or [Raised(before.strip().rpartition("\n")[2])]


def lacks_the_driver(output: str) -> bool:
    """Return whether the output shows a failure for lack of NVIDIA's driver.

    Only exceptions count, because frameworks also warn about a missing driver and carry on.
    """
    return any(_NO_DRIVER.search(raised.error) for raised in exceptions_in(output))


def lacks_ipv6(output: str) -> bool:
    """Return whether the output shows that IPv6 was unavailable (EAFNOSUPPORT), as it is in a sandbox without
    namespaces.
    """
    return "address family not supported" in output.lower()
