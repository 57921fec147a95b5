"""Chooses a kind of sandbox that works on this host, by running a test program in each candidate."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from envkiln.base.errors import EnvkilnError, InputError
from envkiln.base.log import log
from envkiln.base.once import Once, once_per_call
from envkiln.base.owner_marks import mark_owner
from envkiln.base.platforms import host_platform
from envkiln.sandbox.bubblewrap import Bubblewrap
from envkiln.sandbox.emulation import smallest_program
from envkiln.sandbox.interface import Sandbox, SandboxKind
from envkiln.sandbox.kernel.landlock import OLDEST_VERSION, landlock_version
from envkiln.sandbox.namespaces import diagnosis, namespace_failure
from envkiln.sandbox.translating import Translating
from envkiln.store.cache import Cache
from envkiln.tools import can_be_fetched, is_at_hand, tool

VARIABLE = "ENVKILN_SANDBOX"
_ANY = "auto"


class _Unusable(Exception):
    """The error raised when a kind of sandbox doesn't work on this host. Its message says why."""


def sandbox_kind(cache: Cache) -> SandboxKind:
    if sys.platform != "linux":
        hint = "build on a Linux machine or in a Linux virtual machine"
        raise EnvkilnError("building and running images needs Linux", hint=hint)
    if (wanted := os.environ.get(VARIABLE, "").strip().lower() or _ANY) not in (_ANY, *_KINDS):
        raise InputError(
            f"{VARIABLE} is '{os.environ[VARIABLE]}', which is not a kind of sandbox",
            hint=f"set it to {', '.join(_KINDS)} or {_ANY}",
        )
    return _choices().get((cache.path, wanted), lambda: _chosen(cache, wanted))


def require_a_sandbox(cache: Cache) -> None:
    """Raise an error if no sandbox works on this host, without downloading bubblewrap to find out."""
    if sys.platform != "linux" or is_at_hand("bwrap", cache) or namespace_failure():
        sandbox_kind(cache)


@once_per_call
def _choices() -> Once:
    return Once()


def _chosen(cache: Cache, wanted: str) -> SandboxKind:
    failures: dict[str, str] = {}
    # `pod` permits running without Landlock, but the stronger kinds are still tried first.
    for name in {_ANY: ["namespaces", "landlock"], "pod": list(_KINDS)}.get(wanted, [wanted]):
        try:
            return _KINDS[name](cache)
        except _Unusable as error:
            log.debug("the sandbox '%s' doesn't work here: %s", name, failures.setdefault(name, str(error)))
    raise _no_sandbox_error(cache, wanted, failures)


def _with_namespaces(cache: Cache) -> SandboxKind:
    # AppArmor may allow namespaces for bubblewrap only, so always try a bubblewrap that is already here. Before
    # downloading one, check that this host can create namespaces.
    if not is_at_hand("bwrap", cache):
        if os.environ.get(VARIABLE) != "namespaces" and (cause := namespace_failure()):
            raise _Unusable(cause)
        if not can_be_fetched("bwrap"):
            raise _Unusable("envkiln has no bubblewrap for this host")
    return _tested(Bubblewrap(tool("bwrap", cache)), cache)


def _with_landlock(cache: Cache) -> SandboxKind:
    if (version := landlock_version()) < OLDEST_VERSION:
        raise _Unusable("Landlock is too old (Linux 5.19 is needed)" if version else "Landlock is not available")
    return _tested(Translating(cache, is_confined=True), cache)


def _within_the_pod(cache: Cache) -> SandboxKind:
    return _tested(Translating(cache, is_confined=False), cache)


_KINDS: dict[str, Callable[[Cache], SandboxKind]] = {
    "namespaces": _with_namespaces,
    "landlock": _with_landlock,
    "pod": _within_the_pod,
}


def _tested(kind: SandboxKind, cache: Cache) -> SandboxKind:
    """Return `kind` if a test program runs in a tiny root and leaves that root unchanged.

    Otherwise raise `_Unusable`.
    """
    with cache.in_use(), cache.scratch() as scratch:
        # The kernel's overlay refuses a file system without extended attributes. Our own overlay would silently lose
        # file owners there, so check for them.
        if not (kind.has_namespaces or mark_owner(scratch, (0, 0))):
            raise _Unusable("the cache's file system doesn't support extended attributes")
        root, changes = scratch / "root", scratch / "changes"
        root.mkdir()
        changes.mkdir()
        (program := root / scratch.name).write_bytes(smallest_program(host_platform()))
        program.chmod(0o755)
        outcome = Sandbox(kind, root, changes=changes, building=True).capture([f"/{program.name}"])
        if outcome.status or os.listdir(root) != [program.name] or not (changes / "proc").is_dir():
            raise _Unusable(
                " ".join(outcome.stderr.split()) or "the test command was not isolated in its own root file system"
            )
    return kind


def _no_sandbox_error(cache: Cache, wanted: str, failures: dict[str, str]) -> EnvkilnError:
    causes, hints = [], []
    if "namespaces" in failures:
        bwrap = (
            tool("bwrap", cache) if is_at_hand("bwrap", cache) else Path(cache.entry("tools", "bwrap-0"), "bin/bwrap")
        )
        cause, hint = diagnosis(bwrap, failures.pop("namespaces"))
        causes, hints = [f"user namespaces are unusable because {cause}"], [hint]
    causes += (f"without namespaces, {cause}" for cause in list(failures.values())[-1:])
    if wanted == "namespaces" and _works(_with_landlock, cache):
        hints.insert(0, f"unset {VARIABLE}")
    elif wanted != "pod" and _works(_within_the_pod, cache):
        hints.insert(0, f"if this pod or machine has no secrets to hide from packages' code, set {VARIABLE}=pod")
    elif wanted != "namespaces":
        hints.append("use Linux 5.19 or later, allow ptrace, and put ENVKILN_CACHE on a local disk without noexec")
    hint = "; or ".join(hints)
    return EnvkilnError(f"no sandbox works here: {'; '.join(causes)}", hint=hint)


def _works(kind: Callable[[Cache], SandboxKind], cache: Cache) -> bool:
    try:
        return bool(kind(cache))
    except _Unusable:
        return False
