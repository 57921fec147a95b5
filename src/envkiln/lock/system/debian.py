"""Pins Debian packages, and the upstream tarballs of Debian's sources."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from email.message import Message

from envkiln.base.errors import InputError, suggest
from envkiln.base.process import ProgramError
from envkiln.lock.staleness.request import Update
from envkiln.lock.system.apt import Apt
from envkiln.lock.system.base_image import BaseImage
from envkiln.lock.system.debian_apt import apt_for
from envkiln.lock.system.stand_ins import stand_ins_for, standing_in, stands_in
from envkiln.lock.system.ubuntu import ubuntu_archive
from envkiln.model.closure import base_names, debian_closure
from envkiln.model.lock import BASE_IMAGE, Archive, Deb, DebianFile
from envkiln.model.ubuntu import is_a_snap, is_ubuntu
from envkiln.spec.cell import Cell
from envkiln.spec.language.document import Text
from envkiln.store.cache import Cache


def solve_debian(
    cell: Cell,
    groups: Sequence[Sequence[str]],
    old: Sequence[Deb],
    update: Update,
    cache: Cache,
    base: BaseImage | None,
) -> tuple[Deb, ...]:
    """Return the pins of the base system and of each group of Debian packages, with their dependencies.

    apt is told that the old pins are installed, so it keeps them where it can.
    """
    os = BASE_IMAGE if cell.spec.base else cell.spec.os
    pins = {} if update.everything else {deb.name: deb for deb in old}
    lacking = [name for name in base_names(cell.rules, os, ()) if not (base and name in base.debs)]
    wanted = [name for group in (lacking, *groups) for name in group]
    for name in (name for name in wanted if is_a_snap(name, os)):
        hint = "remove it, or use `os: debian-12`, which has chromium, chromium-driver and firefox-esr"
        raise cell.error(
            f"asks for '{name}', which {os} has only as a snap, and snaps don't run in containers", hint=hint, at=name
        )
    changes = [name for name in wanted if not _is_pinned(name, pins)] + [name for name in pins if name in update]
    if changes:
        with system_apt(cell, base, cache) as apt:
            apt.set_installed("\n".join(map(_status, pins.values())))
            stand_ins = stand_ins_for(wanted, apt) if is_ubuntu(os) else {}
            changes = [stand_ins.get(name, name) for name in changes]
            steps = _simulate(apt, cell, changes if pins or base else ["?essential", *changes])
            for name in re.findall(r"^Remv ([^\s:]+)", steps, re.MULTILINE):
                pins.pop(name, None)
            apt.set_installed("")
            pins |= {one["Package"]: _deb_on(base, one) if base else _deb(one) for one in _chosen(steps, apt)}
            pins |= {new: standing_in(pins[new], old) for old, new in stand_ins.items() if new in pins}
    solved = sorted(pins.values(), key=lambda deb: deb.name)
    system = debian_closure(base_names(cell.rules, os, solved), solved)
    needed = {*system, *(deb for group in groups for deb in debian_closure(group, solved, system))}
    return tuple(deb for deb in solved if deb in needed)


def system_apt(cell: Cell, base: BaseImage | None, cache: Cache) -> AbstractContextManager[Apt]:
    return base.apt() if base else apt_for(cache, cell.rules.debian[cell.spec.os].suite, cell.platform.architecture)


def installed_by(steps: str, apt: Apt) -> list[Deb]:
    return [_deb(stanza) for stanza in _chosen(steps, apt)]


def _chosen(steps: str, apt: Apt) -> list[Message]:
    """Return the index entries of the packages that `apt-get --simulate` said it would install."""
    chosen = re.findall(r"^Inst ([^\s:]+)\S* (?:\[\S+\] )?\((\S+)", steps, re.MULTILINE)
    return apt.stanzas("show", [*map("=".join, chosen)])


def _deb_on(base: BaseImage, stanza: Message) -> Deb:
    own: dict[str, object] = {"in_the_base": stanza["Package"] in base.debs}
    if base.cell.spec.base:
        return _deb(stanza, "base").model_copy(update=own)
    own["source_version"] = stanza.get("Source", "").partition(" ")[2].strip("()")
    return _deb(stanza, ubuntu_archive(base.cell.platform)).model_copy(update=own)


def single_debs(cell: Cell, suite: str, names: Sequence[str], cache: Cache) -> tuple[Deb, ...]:
    """Return the newest version of each named Debian package, without its dependencies."""
    with apt_for(cache, suite, cell.platform.architecture) as apt:
        found = {stanza["Package"]: _deb(stanza) for stanza in reversed(apt.stanzas("show", names))}
    if missing := [name for name in names if name not in found]:
        raise cell.error(
            f"needs {missing[0]}, which {suite} lacks for {cell.platform}", hint="give it a `base` with nvcc"
        )
    return tuple(found[name].model_copy(update={"depends": "", "provides": ""}) for name in names)


def _is_pinned(request: str, pins: dict[str, Deb]) -> bool:
    name, _, version = request.partition("=")
    if name in pins:
        return version in ("", pins[name].version)
    return not version and any(deb.archive.startswith("ubuntu") and stands_in(deb, name) for deb in pins.values())


def _simulate(apt: Apt, cell: Cell, requests: Sequence[str]) -> str:
    try:
        return apt.run("apt-get", "--simulate", "--allow-downgrades", "install", "--", *requests)
    except ProgramError as error:
        raise _explained(error.output, apt, cell, requests) from None


def _explained(output: str, apt: Apt, cell: Cell, requests: Sequence[str]) -> InputError:
    typed = [request for request in requests if isinstance(request, Text)]
    known = apt.run("apt-cache", "pkgnames").split()
    for request in typed:
        name, _, version = request.partition("=")
        if name not in known:
            hint = suggest(name, [other for other in known if other[0] == name[0]], listing=False)
            system = "its base's apt" if cell.spec.base else cell.spec.os
            cause = f"asks for '{name}', which {system} does not have for {cell.platform}"
            return cell.error(cause, hint=hint, at=request)
        offered = [stanza["Version"] for stanza in apt.stanzas("show", [name])]
        if version and version not in offered:
            return cell.error(f"can't get {request}", hint=f"the mirror has {', '.join(offered)}", at=request)
    if phased := _phased_that_would_fit(apt, requests):
        hint = f"lock again in a few days, or install it now with `apt: [{', '.join(phased)}]`"
        return cell.error("needs an update that Ubuntu is still phasing in", hint=hint, at=next(iter(typed), None))
    reasons = "\n".join(line for line in output.splitlines() if line.startswith((" ", "E:")))
    culprit = next((request for request in typed if f" {request.partition('=')[0]} " in reasons), None)
    hint = "remove one of them, or update the old pins with `envkiln lock --update`"
    return cell.error(f"asks for Debian packages that don't fit together:\n{reasons}", hint=hint, at=culprit)


def _phased_that_would_fit(apt: Apt, requests: Sequence[str]) -> list[str]:
    if (preferences := apt.home / "preferences").exists():
        preferences.unlink()
        with suppress(ProgramError):
            steps = apt.run("apt-get", "--simulate", "--allow-downgrades", "install", "--", *requests)
            phased = (one for one in _chosen(steps, apt) if one["Phased-Update-Percentage"])
            return sorted(f"{one['Package']}={one['Version']}" for one in phased)
    return []


def _archive(path: str) -> Archive:
    return "debian-security" if path.startswith("pool/updates/") else "debian"


def _deb(stanza: Message, archive: Archive | None = None) -> Deb:
    return Deb(
        name=stanza["Package"],
        version=stanza["Version"],
        archive=archive or _archive(stanza["Filename"]),
        path=stanza["Filename"],
        sha256=stanza["SHA256"],
        size=int(stanza["Size"]),
        essential=stanza["Essential"] == "yes",
        multi_arch=stanza.get("Multi-Arch", ""),
        depends=", ".join(filter(None, (stanza["Pre-Depends"], stanza["Depends"]))),
        provides=stanza.get("Provides", ""),
    )


def _status(deb: Deb) -> str:
    fields = {
        "Package": deb.name,
        "Status": "install ok installed",
        "Version": deb.version,
        "Architecture": deb.architecture,
        "Multi-Arch": deb.multi_arch,
        "Depends": deb.depends,
        "Provides": deb.provides,
    }
    return "".join(f"{name}: {value}\n" for name, value in fields.items() if value)


def upstream_tarball(cell: Cell, request: Text, cache: Cache) -> DebianFile:
    """Return the pin of the `.orig` tarball of a Debian source given as SUITE/NAME, such as bookworm/hwloc."""
    suite, _, name = request.partition("/")
    suites = [release.suite for os, release in cell.rules.debian.items() if not is_ubuntu(os)]
    if suite not in suites or not name:
        hint = f"write SUITE/NAME, with one of {', '.join(suites)}"
        raise cell.error(f"has an invalid Debian source, '{request}'", hint=hint, at=request)
    with apt_for(cache, suite, cell.platform.architecture, kind="deb-src") as apt:
        stanzas = [stanza for stanza in apt.stanzas("showsrc", [name]) if stanza["Package"] == name]
    for stanza in stanzas:
        if found := re.search(r"(\S+) (\d+) (\S+\.orig\.tar\.\w+)$", stanza["Checksums-Sha256"], re.MULTILINE):
            path = f"{stanza['Directory']}/{found[3]}"
            return DebianFile(
                name=name,
                version=stanza["Version"],
                archive=_archive(path),
                path=path,
                sha256=found[1],
                size=int(found[2]),
            )
    hint = "`apt-cache showsrc PACKAGE` gives the name of a package's source"
    raise cell.error(f"needs the upstream tarball of {name}, which {suite} does not have", hint=hint, at=request)
