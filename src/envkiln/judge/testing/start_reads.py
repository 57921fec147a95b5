"""Finds which bytes of an image's files a job reads at start-up, so that a SOCI index can make those quick to fetch.

The imports and computations run a second time for this, with scripts/trace_reads.py recording the reads, so that the
checks themselves run unmodified.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from envkiln.base.archives.trees import resolved
from envkiln.image.unpacked import Root
from envkiln.judge.testing.suite import Case

Reads = Mapping[str, Sequence[tuple[int, int]]]
"""The (start, end) byte ranges that were read from each file, in order, by absolute path."""

_TRACER = Path(__file__).parent / "scripts" / "trace_reads.py"
_SECONDS_ALLOWED = 300
_READ_BEFORE_PYTHON = (
    *("/usr/bin/tini", "/usr/bin/env", "/bin/sh", "/bin/bash"),
    *("/etc/passwd", "/etc/group", "/etc/nsswitch.conf", "/etc/ld.so.cache"),
)
_DRIVER = """\
import json, os, subprocess, sys, tempfile
tracer, modules, commands = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
folder = tempfile.mkdtemp()
with open(folder + "/sitecustomize.py", "w") as file:
    file.write(tracer)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
imports = "import sys\\nfor name in sys.argv[1:]:\\n try: __import__(name)\\n except BaseException: pass"
for command, env in commands or [([sys.executable, "-c", imports] + modules.split(), {})]:
    subprocess.call(command, env=dict(os.environ, **env), stdout=sys.stderr)
with open(folder + "/reads") as reads:
    sys.stdout.write(reads.read())
"""


def tracing_case(cases: Sequence[Case], modules: Sequence[str], *, has_a_gpu: bool) -> Case | None:
    """Return a command, as a test case, that runs a typical start-up and prints which bytes of which files it read.

    It runs the framework's computation, or imports `modules` if there is no framework. Return None if `cases` has no
    compute checks.
    """
    if not (computing := [case for case in cases if case.group == "compute"]):
        return None
    # The checks that train a model are the ones that set a variable, to name their device.
    training = [case for case in computing if case.env and (has_a_gpu or not case.needs_a_gpu)]
    commands = [(case.command, case.env) for case in training]
    command = ["python3", "-c", _DRIVER, _TRACER.read_text(), " ".join(modules), json.dumps(commands)]
    needs_a_gpu = any(case.needs_a_gpu for case in training)
    setting = computing[0].setting
    return Case("start", "what it reads", command, setting, needs_a_gpu=needs_a_gpu, seconds_allowed=_SECONDS_ALLOWED)


def reads_in(output: str, root: Root) -> Reads | None:
    """Parse the output of scripts/trace_reads.py into the byte ranges that a start-up read from each file.

    Return None if the output is empty. List a hard-linked file under all its paths, since a layer stores its bytes
    under only one of them.
    """
    if not output.strip():
        return None
    by_content = defaultdict(list)
    for line in [*output.splitlines(), json.dumps([(path, 0, sys.maxsize) for path in _READ_BEFORE_PYTHON])]:
        with suppress(ValueError, TypeError, AttributeError):
            for path, start, end in json.loads(line):
                # Without namespaces, the kernel reports a mapped file by its path on the host.
                entry = root.tree.get(resolved(path.removeprefix(str(root.path)), root.tree))
                if entry and entry.size and int(start) < entry.size:
                    by_content[entry.data].append((int(start), min(int(end), entry.size)))
    named = ((path, by_content.get(entry.data)) for path, entry in root.tree.items())
    return {f"/{path}": _joined(stretches) for path, stretches in named if stretches}


def _joined(stretches: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(stretches):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return joined
