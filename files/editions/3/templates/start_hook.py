"""Fits each Python process to the uid that it runs as. A .pth file imports it, in any Python from 3.6 on."""

import os
import site
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CACHES = {}  # type: dict[str, str]
"""Each variable, with the folder under the home that it stands in for."""
AFTER_IMPORT = "/usr/local/lib/envkiln/after-import"
"""If a feature puts MODULE.py here, its `adjust(module)` is called once that module has been imported."""


def _private_folder() -> str:
    """Its name is easy to guess, so one that another user has made is passed over.

    any-uid/nss_envkiln.c tries the same names in the same order, so that all programs agree.
    """
    for parent in filter(None, [os.environ.get("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"]):
        for number in range(100):
            path = os.path.join(parent, "envkiln-" + str(os.getuid()) + ("-" + str(number) if number else ""))
            try:
                os.makedirs(path, 0o700, exist_ok=True)
                status = os.lstat(path)
            except OSError:
                continue
            is_private = stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077
            if is_private and os.access(path, os.W_OK):
                return path
    return ""


def _give_caches() -> None:
    home = os.path.expanduser("~")
    folder = "" if os.access(home, os.W_OK) else _private_folder()
    if not folder:
        return
    if home == "/" or not os.access(home, os.X_OK):
        os.environ["HOME"] = folder
        return
    # A read-only home may hold credentials and models, which must stay in sight.
    for name, usual in CACHES.items():
        is_there = name != "XDG_CACHE_HOME" and os.path.exists(os.path.join(home, usual))
        os.environ.setdefault(name, os.path.join(home if is_there else folder, usual))


def _keep_the_hosts_packages_out() -> None:
    """Apptainer and enroot mount the user's home, whose ~/.local is for another Python."""
    if os.environ.get("PYTHONUSERBASE") or not site.ENABLE_USER_SITE:
        return
    base, theirs = site.getuserbase(), site.getusersitepackages()
    end = next((place for place, path in enumerate(sys.path) if path in site.getsitepackages()), len(sys.path))
    # Before the standard library it can only be by PYTHONPATH, which is the user's wish.
    is_added = theirs in sys.path[:end] and os.path.dirname(os.__file__) in sys.path[: sys.path.index(theirs)]
    later = sys.path[end:]
    del sys.path[sys.path.index(theirs) if is_added else end :]
    # Its .pth files have run already.
    for name, module in list(sys.modules.items()) if is_added else ():
        if str(getattr(module, "__file__", "")).startswith(theirs + os.sep):
            del sys.modules[name]
    site.USER_BASE = os.environ["PYTHONUSERBASE"] = os.path.join(base, "envkiln")
    site.USER_SITE = site.USER_BASE + theirs[len(base) :]
    if "sysconfig" in sys.modules:
        sys.modules["sysconfig"].get_config_vars()["userbase"] = site.USER_BASE
    if os.path.isdir(site.USER_SITE):
        site.addsitedir(site.USER_SITE)
    sys.path += later


def _take_condas_libstdcxx() -> None:
    """A process keeps the first copy. A wheel with a run path brings the system's, too old for conda's packages."""
    library = os.path.join(sys.prefix, "lib", "libstdc++.so.6")
    if os.path.exists(library):
        import _ctypes

        _ctypes.dlopen(library, os.RTLD_LAZY)


class _Adjuster:
    """A finder that leaves the finding to the others. It reads and imports nothing until a module is asked for."""

    def __init__(self, files: "list[str]") -> None:
        self._files = files

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name + ".py" not in self._files:
            return None
        others = [one for one in sys.meta_path if not isinstance(one, _Adjuster) and hasattr(one, "find_spec")]
        spec: Any = next(filter(None, (one.find_spec(name, path, target) for one in others)), None)
        if not (spec and spec.loader):
            return spec
        execute, script = spec.loader.exec_module, os.path.join(AFTER_IMPORT, name + ".py")

        def exec_module(module: "Any") -> None:
            execute(module)
            # The modules of a zip file share one loader.
            if module.__name__ == name:
                with open(script, "rb") as file:
                    names: Any = {"__name__": __name__}
                    exec(compile(file.read(), script, "exec"), names)
                names["adjust"](module)

        spec.loader.exec_module = exec_module
        return spec


def _adjust_modules() -> None:
    if os.access(AFTER_IMPORT, os.R_OK):
        sys.meta_path.insert(0, _Adjuster(os.listdir(AFTER_IMPORT)))


_adjust_modules()
_take_condas_libstdcxx()
_give_caches()
_keep_the_hosts_packages_out()
