"""Lends this host's shell, tools and Python to the made-up images, without letting any of their bytes into a layer.

They are copied into a folder that a hook in envkiln's Python lays beneath every root. The made-up packages hold
only links and one-line scripts that lead to /host, so the packages are the same on every host.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

COREUTILS = ("cat", "chgrp", "chmod", "cp", "env", "install", "ln", "mkdir", "mv", "rm", "rmdir", "touch")
TOOLS = (*COREUTILS, "bash", "chown", "find", "make", "patch", "sed")
_PROGRAMS = Path(__file__).with_name("programs")
_STANDARD_LIBRARY = Path(os.__file__).parent
_INSIDE = f"host/{sys.platlibdir}/{_STANDARD_LIBRARY.name}"

# The kernel passes the rest of a `#!` line as one argument, and then the path by which the program was called.
_STAND_IN = """\
#!/host/bin/python3 -ISB
import sys
sys.path.insert(0, "/host/programs")
name, *settings = sys.argv[1].split()
__import__(name).main(*settings, *sys.argv[2:])
"""
_LIST_EXTENSIONS = """\
import os, sys
sys.path.insert(0, sys.argv[1])
for name in os.listdir(sys.argv[1]):
    name.endswith(".py") and __import__(name[:-3])
files = (getattr(module, "__file__", None) or "" for module in list(sys.modules.values()))
print(*(file for file in files if file.endswith(".so")), sep="\\n")
"""
_HOOK = """\
import subprocess, tempfile
from dataclasses import replace
from pathlib import Path
from envkiln.base.once import Once
from envkiln.sandbox.interface import Mount, Sandbox

def with_the_layer(root):
    lent = Path(tempfile.mkdtemp(dir={roots!r}))
    subprocess.run(["cp", "-alf", {layer!r} + "/.", f"{{root}}/.", lent], check=True)
    return lent

def started(sandbox, command, roots=Once(), original=Sandbox.started, **streams):
    root = roots.get(sandbox.root, lambda: with_the_layer(sandbox.root))
    mounts = [*sandbox.mounts, Mount(Path({library!r}), "/{inside}", "ro-bind")]
    return original(replace(sandbox, root=root, mounts=mounts), command, **streams)

Sandbox.started = started
"""


def lending_hook(folder):
    """Fill a new folder, and return the one to name in PYTHONPATH."""
    missing = [name for name in (*TOOLS, "ldd") if not shutil.which(name)]
    assert not missing, f"the golden images need this host's {', '.join(missing)}"
    layer = folder / "layer"
    programs = {name: shutil.which(name) for name in TOOLS} | {"python3": os.path.realpath(sys.executable)}
    for name, path in programs.items():
        _copy(path, layer / "host/bin" / name)
    _copy_libraries([*programs.values(), *_python_extensions()], layer)
    for path in _PROGRAMS.glob("*.py"):
        _copy(path, layer / "host/programs" / path.name)
    (layer / "host/bin/stand-in").write_text(_STAND_IN)
    (layer / _INSIDE).mkdir(parents=True)
    for name in ("hook", "roots"):
        (folder / name).mkdir()
    paths = {"layer": str(layer), "roots": str(folder / "roots"), "library": str(_STANDARD_LIBRARY)}
    (folder / "hook/sitecustomize.py").write_text(_HOOK.format(inside=_INSIDE, **paths))
    # A folder that only this layer has would take this host's umask into an image, once a script writes to it.
    for path in (path for path in (layer, *layer.rglob("*")) if not path.is_symlink()):
        path.chmod(0o755)
    return folder / "hook"


def _python_extensions():
    """Return the compiled modules of the standard library that the stand-ins import."""
    command = [sys.executable, "-ISB", "-c", _LIST_EXTENSIONS, _PROGRAMS]
    return subprocess.check_output(command, text=True).splitlines()


def _copy_libraries(binaries, layer):
    """Link every library into libc's folder, which the loader of any distribution searches without being told."""
    listing = subprocess.run(["ldd", *filter(None, binaries)], capture_output=True, text=True).stdout
    found = re.findall(r"^\t(?:(\S+) => )?(/.*) \(0x", listing, re.MULTILINE)
    libraries = {name: Path(path) for name, path in found if name and "/" not in name}
    searched = next(path.parent for name, path in libraries.items() if name.startswith("libc."))
    for name, path in libraries.items():
        _copy(path, layer / "host/lib" / name)
        (link := _in_the_layer(searched / name, layer)).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(f"/host/lib/{name}")
    for loader in {Path(name or path) for name, path in found if name not in libraries}:
        if not (to := _in_the_layer(loader, layer)).is_symlink():
            _copy(loader, to)


def _in_the_layer(path, layer):
    """The images' /lib and /lib64 are links into /usr, and would hide folders of those names."""
    return layer / re.sub(r"^(lib(64)?/)", r"usr/\1", str(path.relative_to("/")))


def _copy(source, to):
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, to)
