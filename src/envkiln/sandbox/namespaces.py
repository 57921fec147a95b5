"""Explains why this host refuses user namespaces, and how to enable them."""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

_APPARMOR = "kernel.apparmor_restrict_unprivileged_userns"
_SYSCTL_FILE = "/etc/sysctl.d/99-userns.conf"
_PROFILE_FILE = "/etc/apparmor.d/envkiln"
# Unshare in two steps, because AppArmor allows the user namespace but then removes the capabilities that the other
# namespaces need.
_TRY = """
import ctypes, os, sys
unshare = ctypes.CDLL(None, use_errno=True).unshare
if unshare(0x10000000) or unshare(0x6C020000):
    sys.exit("unshare: " + os.strerror(ctypes.get_errno()))
"""


class _Switch(NamedTuple):
    sysctl: str
    forbidding: str
    allowing: str
    nixos_option: str | None = None

    @property
    def found(self) -> str:
        return f"{self.sysctl}={self.forbidding}"

    @property
    def wanted(self) -> str:
        return f"{self.sysctl}={self.allowing}"

    @property
    def for_nixos(self) -> str:
        if self.nixos_option:
            return f"{self.nixos_option} = true;"
        return f'boot.kernel.sysctl."{self.sysctl}" = {self.allowing};'


_SWITCHES = (
    _Switch("user.max_user_namespaces", "0", "15000", "security.allowUserNamespaces"),
    # Clusters often allow user namespaces but forbid one of these other kinds, which the sandbox also needs.
    *(_Switch(f"user.max_{kind}_namespaces", "0", "15000") for kind in ("net", "mnt", "pid", "ipc", "uts")),
    _Switch("kernel.unprivileged_userns_clone", "0", "1", "security.unprivilegedUsernsClone"),
    _Switch(_APPARMOR, "1", "0"),
)
_UNCONFINED = "--security-opt seccomp=unconfined --security-opt apparmor=unconfined"
# Container runtimes, keyed by a file that each one creates in its containers. Kubernetes comes first, because it runs
# on top of the others.
_CONTAINERS = {
    "var/run/secrets/kubernetes.io": ("Kubernetes", "`securityContext: {privileged: true}`"),
    "run/.containerenv": ("Podman", f"`{_UNCONFINED} --security-opt unmask=ALL --security-opt label=disable`"),
    ".dockerenv": ("Docker", f"`{_UNCONFINED} --security-opt systempaths=unconfined`"),
}


def namespace_failure() -> str | None:
    """Try to create bubblewrap's namespaces in a child process. Return the error text, or None if that works."""
    tried = subprocess.run([sys.executable, "-I", "-S", "-c", _TRY], capture_output=True, text=True, check=False)
    return tried.stderr.strip() if tried.returncode else None


def diagnosis(bwrap: Path, output: str, root: Path = Path("/")) -> tuple[str, str]:
    """Return a one-line cause and hint for the namespace error `output`. /proc and /etc are read under `root`."""
    # Report every blocking sysctl together, so that following the hint doesn't lead to a second refusal.
    switches = [switch for switch in _SWITCHES if _sysctl(switch.sysctl, root) == switch.forbidding]
    release = _os_release(root)
    system = release.get("PRETTY_NAME", "this host")
    for marker, (runtime, options) in _CONTAINERS.items():
        if (root / marker).exists():
            hint = f"start the container with {options}, and with ENVKILN_CACHE on a volume"
            if switches:
                hint += f"; on its host, {_set_sysctls(switches)}"
            return f"this {runtime} container forbids them ({output})", hint
    if switches:
        reason = f"{system} forbids them ({', '.join(switch.found for switch in switches)})"
        if release.get("ID") == "nixos":
            options = " ".join(switch.for_nixos for switch in switches)
            return reason, f"add `{options}` to configuration.nix, and run `nixos-rebuild switch`"
        if [switch.sysctl for switch in switches] == [_APPARMOR]:
            return reason, f"{_add_profile(bwrap)}; or for all programs, {_set_sysctls(switches)}"
        return reason, _set_sysctls(switches)
    if (root / "proc/self/ns").is_dir() and not (root / "proc/self/ns/user").is_symlink():
        return f"the kernel of {system} has none", "boot a kernel that was built with CONFIG_USER_NS"
    if "overlay" in output:
        hint = "use Linux 5.11 or later, and put ENVKILN_CACHE on a local disk that isn't an overlay"
        return f"the cache's file system can't be used for an overlay ({output})", hint
    hint = "no sysctl forbids them, so run envkiln outside the sandbox, chroot or restricted service that it is in"
    return f"{system} refuses them here ({output})", hint


def _set_sysctls(switches: list[_Switch]) -> str:
    lines = " ".join(switch.wanted for switch in switches)
    return f"run as root `printf '%s\\n' {lines} >>{_SYSCTL_FILE} && sysctl -p {_SYSCTL_FILE}`"


def _add_profile(bwrap: Path) -> str:
    # AppArmor matches the resolved path. The wildcard keeps the rule valid when envkiln pins another bubblewrap.
    pattern = re.sub(r"/bwrap-[0-9a-f]+/", "/bwrap-*/", str(bwrap.resolve()))
    profile = f'abi <abi/4.0>, profile envkiln "{pattern}" flags=(unconfined) {{ userns, }}'
    command = f"echo {shlex.quote(profile)} >{_PROFILE_FILE} && apparmor_parser -r {_PROFILE_FILE}"
    return f"to let AppArmor allow them for bwrap alone, run as root `{command}`"


def _sysctl(name: str, root: Path) -> str:
    return _text(root / "proc/sys" / name.replace(".", "/")).strip()


def _os_release(root: Path) -> dict[str, str]:
    text = _text(root / "etc/os-release") or _text(root / "usr/lib/os-release")
    return {name: value.strip("\"'") for name, value in re.findall(r"^(\w+)=(.+)", text, re.MULTILINE)}


def _text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
