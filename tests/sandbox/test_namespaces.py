"""A host that allows no user namespaces is told, in one line, what allows them."""

import shlex
import subprocess
from pathlib import Path

import pytest

from envkiln.base.errors import EnvkilnError
from envkiln.sandbox.namespaces import diagnosis

BWRAP = Path("/cache of mine/tools/bwrap-0123abcd/bin/bwrap")
APPARMOR, CLONE = "kernel.apparmor_restrict_unprivileged_userns", "kernel.unprivileged_userns_clone"
MAX_USER, MAX_NET = "user.max_user_namespaces", "user.max_net_namespaces"


def refused(root, system, sysctls=None, files=()):
    texts = {"etc/os-release": f'PRETTY_NAME="{system}"\nID={system.split()[0].lower()}\n', **dict.fromkeys(files, "")}
    texts |= {f"proc/sys/{name.replace('.', '/')}": f"{value}\n" for name, value in (sysctls or {}).items()}
    for name, text in texts.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    cause, hint = diagnosis(BWRAP, "bwrap: No permissions to create a namespace", root)
    return EnvkilnError(cause, hint=hint)


@pytest.mark.parametrize(
    ("system", "sysctls", "cause", "hint"),
    [
        ("Ubuntu 24.04.1 LTS", {APPARMOR: 1, CLONE: 1, MAX_USER: 9}, f"({APPARMOR}=1)", f"{APPARMOR}=0"),
        ("Debian GNU/Linux 12", {CLONE: 0, MAX_USER: 9}, f"({CLONE}=0)", f"{CLONE}=1"),
        ("Rocky Linux 9.4", {MAX_USER: 0}, f"({MAX_USER}=0)", f"{MAX_USER}=15000"),
        ("Rocky Linux 9.4", {MAX_USER: 9, MAX_NET: 0}, f"({MAX_NET}=0)", f"{MAX_NET}=15000"),
        ("Ubuntu 24.04", {APPARMOR: 1, CLONE: 0}, f"{CLONE}=0, {APPARMOR}=1", f"{CLONE}=1 {APPARMOR}=0"),
        ("NixOS 25.05", {MAX_USER: 0}, f"({MAX_USER}=0)", "security.allowUserNamespaces = true;"),
        ("Ubuntu 24.04", {APPARMOR: 0, MAX_USER: 9}, "No permissions to create", "no sysctl forbids them"),
    ],
)
def test_the_hint_fits_the_distribution_and_its_sysctls(tmp_path, system, sysctls, cause, hint):
    error = refused(tmp_path, system, sysctls)
    assert system in error.cause and cause in error.cause
    assert hint in error.hint


def test_ubuntus_commands_write_a_profile_and_a_setting(tmp_path):
    commands = refused(tmp_path, "Ubuntu 24.04", {APPARMOR: 1}).hint.split("`")[1::2]
    for command in commands:
        writing = command.partition(" && ")[0].rpartition(">")[0].rstrip(">")
        subprocess.run(["sh", "-ec", f"{writing} >>{shlex.quote(str(tmp_path / 'written'))}"], check=True)
    assert (tmp_path / "written").read_text().splitlines() == [
        'abi <abi/4.0>, profile envkiln "/cache of mine/tools/bwrap-*/bin/bwrap" flags=(unconfined) { userns, }',
        f"{APPARMOR}=0",
    ]


@pytest.mark.parametrize(
    ("files", "runtime", "option"),
    [
        ([".dockerenv"], "Docker", "systempaths=unconfined"),
        (["run/.containerenv"], "Podman", "unmask=ALL"),
        ([".dockerenv", "var/run/secrets/kubernetes.io/token"], "Kubernetes", "privileged: true"),
    ],
)
def test_a_container_is_told_its_options_and_its_hosts_sysctls(tmp_path, files, runtime, option):
    error = refused(tmp_path, "Debian GNU/Linux 12", files=files)
    assert runtime in error.cause and option in error.hint and "sysctl" not in error.hint
    assert f"on its host, run as root `printf '%s\\n' {APPARMOR}=0" in refused(tmp_path, "Debian", {APPARMOR: 1}).hint


def test_a_kernel_without_them_is_named(tmp_path):
    assert "CONFIG_USER_NS" in refused(tmp_path, "Gentoo Linux", files=["proc/self/ns/mnt"]).hint
