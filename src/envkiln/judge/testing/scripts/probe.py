"""Tries a package's modules, libraries and programs under an image's Python (3.6 or later), printing JSON for each.

The package is imported once. The rest happens in forked processes, so that one crash or hang affects no other attempt.
"""

import ctypes
import importlib
import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from typing import List, Sequence

SECONDS = {"module": 60, "extension": 60, "library": 60, "command": 15}


def attempt(kind: str, name: str) -> None:
    if kind == "library":
        ctypes.CDLL(name)
    elif kind != "command":
        importlib.import_module(name)
    elif is_python_script(name):
        sys.argv = [name, "--help"]
        runpy.run_path(name, run_name="__main__")
    else:
        done = subprocess.run([name, "--help"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=10)
        if done.returncode < 0:
            raise OSError("crashed with signal " + str(-done.returncode))
        if done.returncode in (126, 127):
            raise OSError("it won't start: " + done.stdout.decode(errors="replace").strip()[-300:])


def is_python_script(path: str) -> bool:
    with open(path, "rb") as file:
        line = file.readline(256).decode(errors="replace")
    words = [word for word in line[2:].split() if not word.endswith("/env")] if line.startswith("#!") else []
    return bool(words) and "python" in words[0] and bool(shutil.which(words[0]))


def failure_of(kind: str, name: str) -> List[str]:
    """Import a module, load a library or run a program, and return the error in one line and its traceback.

    Both are empty on success.
    """
    signal.alarm(SECONDS[kind])
    try:
        attempt(kind, name)
    except (SystemExit, subprocess.TimeoutExpired):
        pass
    except BaseException as error:
        return [type(error).__name__ + ": " + " ".join(str(error).split())[:400], traceback.format_exc()[-20000:]]
    return ["", ""]


def in_a_fork(parts: Sequence[Sequence[str]]) -> List[List[str]]:
    """Try each (kind, name) of a module, library or program in one forked process, and return the results.

    If one of them ends that process, the results stop there. There is always at least one result.
    """
    with tempfile.TemporaryFile("w+") as results:
        child = os.fork()
        if not child:
            for kind, name in parts:
                print(json.dumps(failure_of(kind, name)), file=results, flush=True)
            os._exit(0)
        status = os.waitpid(child, 0)[1]
        results.seek(0)
        found = [json.loads(line) for line in results][: len(parts)]
    if len(found) < len(parts):
        number = os.WTERMSIG(status) if os.WIFSIGNALED(status) else 0
        found.append([{0: "", signal.SIGALRM: "no end"}.get(number, "crashed with signal " + str(number)), ""])
    return found


def main() -> None:
    tops, parts = json.loads(sys.argv[1])
    del sys.argv[1:]
    report = os.fdopen(os.dup(1), "w")
    quiet = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(quiet, stream)
    for top in tops:
        importlib.import_module(top)
    print("imported", file=report, flush=True)
    while parts:
        # Modules share imports, so they are quicker in one process. Two builds of one library would clash, so each
        # other part gets its own process.
        together = [part for part in parts if part[0] == "module"] if parts[0][0] == "module" else parts[:1]
        for failure in in_a_fork(together):
            print(json.dumps([*parts.pop(0), *failure]), file=report, flush=True)
    os._exit(0)


main()
