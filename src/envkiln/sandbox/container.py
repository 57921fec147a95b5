"""Configures a sandbox for an image the way a container runtime would."""

import re
import signal
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from envkiln.base.errors import EnvkilnError, InputError, suggest
from envkiln.base.platforms import PLATFORMS
from envkiln.base.progress import Reporter
from envkiln.image.oci import Image
from envkiln.image.unpacked import Root, image_root
from envkiln.sandbox.choice import sandbox_kind
from envkiln.sandbox.gpu import gpu_mounts, with_gpus
from envkiln.sandbox.interface import Mount, Outcome, Sandbox
from envkiln.sandbox.live import WorkingTree
from envkiln.store.cache import Cache

_LARGEST_ID = 2**32 - 2


def container(
    image: Image, root: Root, cache: Cache, user: str | None = None, mounts: Sequence[Mount] = (), network: bool = False
) -> Sandbox:
    settings = image.settings
    uid, gid, groups, home = identity_of(root, user or settings.get("User") or "0")
    return Sandbox(
        kind=sandbox_kind(cache),
        root=root.path,
        env={"HOME": home} | image.env,
        mounts=mounts,
        workdir=settings.get("WorkingDir") or "/",
        uid=uid,
        gid=gid,
        network=network,
        shows_owners=True,
        groups=groups,
        platform=PLATFORMS[image.platform],
    )


def own_command(image: Image) -> list[str]:
    return [*(image.settings.get("Entrypoint") or ()), *(image.settings.get("Cmd") or ())]


def stop_signal(image: Image) -> int:
    """Return the number of the image's stop signal, which may be written as SIGINT, INT, 2 or SIGRTMIN+3."""
    name, _, offset = str(image.settings.get("StopSignal") or "").upper().removeprefix("SIG").partition("+")
    number = int(name) if name.isdecimal() else getattr(signal, f"SIG{name}", signal.SIGTERM)
    return number + int(offset) if offset.isdecimal() else number


def parse_mount(text: str) -> Mount:
    if not (parts := re.fullmatch(r"(.+):(/.*?)(?::(ro|rw))?", text, re.DOTALL)):
        raise InputError(f"'{text}' is not a valid mount", hint="write SRC:/DST, or SRC:/DST:ro")
    if not (source := Path(parts[1])).exists():
        raise InputError(f"{source} does not exist, and so can't be mounted", hint="create it first")
    return Mount(source, parts[2], "ro-bind" if parts[3] == "ro" else "bind")


def identity_of(root: Root, user: str) -> tuple[int, int, list[int], str]:
    """Return the uid, gid, supplementary groups and home folder for a `USER[:GROUP]` value.

    As in Docker, a uid that is not in /etc/passwd gets group 0 and the home folder /.
    """
    name, _, group = user.partition(":")
    accounts, groups = _database(root, "passwd"), _database(root, "group")
    uid = _number(name, accounts, "user")
    account = next((row for row in accounts if row[2] == str(uid) and len(row) > 5), None)
    gid = _number(group, groups, "group") if group else int(account[3]) if account else 0
    others = (row for row in groups if account and not group and account[0] in row[3].split(","))
    return uid, gid, [int(row[2]) for row in others if row[2].isdecimal()], account[5] if account else "/"


def _database(root: Root, name: str) -> list[list[str]]:
    path = root.path / "etc" / name
    lines = path.read_text(errors="replace").splitlines() if path.is_file() and not path.is_symlink() else []
    return [row for line in lines if len(row := line.split(":")) > 3]


def _number(name: str, rows: list[list[str]], kind: str) -> int:
    numbers = {row[0]: row[2] for row in reversed(rows)}
    if (number := numbers.get(name, name)).isdecimal() and int(number) <= _LARGEST_ID:
        return int(number)
    raise InputError(f"the image has no {kind} '{name}'", hint=f"{suggest(name, numbers)}; or give a numeric UID:GID")


def run_in_image(
    image: Image,
    command: Sequence[str],
    cache: Cache,
    reporter: Reporter,
    *,
    user: str | None,
    mounts: Sequence[str],
    network: bool,
    gpu: bool,
    env: Mapping[str, str],
    workdir: str | None,
    capture: bool,
    live: WorkingTree | None = None,
) -> Outcome:
    parsed = [parse_mount(mount) for mount in mounts]
    if workdir is not None and not workdir.startswith("/"):
        raise InputError(f"the working folder '{workdir}' is not absolute", hint="start it with /")
    if gpu and not gpu_mounts():
        raise EnvkilnError("this host or job has no NVIDIA GPU with a driver", hint="see what `nvidia-smi` says")
    # Run through `env`, so that a missing command exits with the same status as in a shell or in Docker.
    words = ["/usr/bin/env", "--", *(command or own_command(image))]
    with cache.in_use(), cache.scratch() as scratch:
        # If no sandbox works, fail before the image is downloaded and unpacked.
        sandbox_kind(cache)
        root = image_root(image, cache, reporter)
        parsed = [*(live.mounts(root, scratch, reporter) if live else ()), *parsed]
        sandbox = container(image, root, cache, user, parsed, network)
        sandbox = with_gpus(sandbox, cache) if gpu else sandbox
        variables, folder = {**sandbox.env, **env}, workdir or sandbox.workdir
        sandbox = replace(sandbox, env=variables, workdir=folder, stop_signal=stop_signal(image))
        return sandbox.capture(words) if capture else Outcome(sandbox.run(words))
