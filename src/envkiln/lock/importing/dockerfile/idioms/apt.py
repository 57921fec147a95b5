"""Converts `apt-get install` and related commands to the `apt` key."""

import re

from envkiln.lock.importing.dockerfile.drafting.lifting import Lifting, read_options, require
from envkiln.lock.importing.dockerfile.drafting.tables import command_table
from envkiln.lock.importing.dockerfile.drafting.variables import is_known

_PACKAGE = re.compile(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+](=[\w.+:~-]+)?")
_LONG = (
    "yes assume-yes force-yes quiet no-install-recommends no-install-suggests fix-missing fix-broken "
    "allow-unauthenticated allow-downgrades allow-change-held-packages allow-remove-essential no-upgrade "
    "option= auto-remove autoremove purge reinstall"
)
_HARMLESS_SETTINGS = re.compile(
    r"(?i)( ?(acquire::\S+|dpkg::(options::=--force-\w+|use-pty=\w+)|apt::install-(recommends|suggests)=(0|false|no)))*"
)


def _apt(at: Lifting) -> bool:
    draft, table = at.draft, command_table()
    at.require_plain()
    options = read_options([re.sub(r"^(-q|--quiet)=\d$", "-q", word) for word in at.arguments], "yqfmVo:", _LONG)
    require(options.operands and is_known(*options.operands))
    action, *packages = options.operands
    if action in ("upgrade", "dist-upgrade", "full-upgrade") and not packages:
        require(not draft.is_on_a_base and "apt" not in draft.unliftable and at.command.key not in at.reading.kept)
        at.note(
            "the apt upgrade is not needed, since a new lock has the newest packages; "
            "`envkiln lock --update` refreshes them"
        )
        return True
    if action in ("purge", "remove", "autoremove"):
        return _remove(
            at, packages, takes_dependencies=action == "autoremove" or "--auto-remove --autoremove" in options
        )
    require(action == "install")
    for package in packages:
        if (found := re.fullmatch(table.python_packages, package)) and not draft.has_python:
            draft.python.is_the_systems = True
            if found["python"]:
                draft.python.version = at.traced(found["python"])
    if (
        "cuda" in draft.keys
        and not draft.is_on_a_base
        and any(re.fullmatch(table.from_nvidia, one) for one in packages)
    ):
        at.reading.must_be_steps.add((draft.line,))
    is_replaced = draft.python.is_the_systems and not draft.uses_base_python
    others = [one for one in packages if not (is_replaced and re.fullmatch(table.python_packages, one))]
    require(at.command.key not in at.reading.kept)
    require(all(map(_PACKAGE.fullmatch, others)) and not (others and "apt" in draft.unliftable))
    settings = " ".join(options.all("-o --option"))
    require(_HARMLESS_SETTINGS.fullmatch(settings))
    if others != packages:
        at.note("conda-forge's Python is installed instead of apt's")
    if "--no-install-recommends" not in options and "recommends" not in settings.lower() and others:
        others += (one for package in packages for one in table.recommends.get(package, ()))
        at.note(
            "apt's recommended packages are left out, except a few that programs are known to need; "
            "add any others under `apt`"
        )
    for package in others:
        name = package.partition("=")[0]
        earlier = [one for one in draft.apt if one.value.partition("=")[0] == name]
        if "=" in package or not earlier:
            draft.apt = [*(one for one in draft.apt if one not in earlier), at.traced(package)]
        if name.startswith("python3-") and (is_replaced or not (draft.has_python or draft.python.has_conda)):
            if project := table.python_modules.get(name.removeprefix("python3-")):
                draft.python.pip.append(at.traced(project))
            else:
                at.note(
                    f"the image's Python can't import the apt package {name}; if you use it, "
                    "add its PyPI project under `pip`"
                )
    return True


def _remove(at: Lifting, packages: list[str], *, takes_dependencies: bool) -> bool:
    """Drop packages from `apt` that the Dockerfile installed and later purged with their dependencies.

    Such packages only served to build others, and envkiln's builds bring their own tools.
    """
    draft = at.draft
    own = [one for one in draft.apt if one.value in packages and one.line != draft.line]
    require(takes_dependencies and len(own) == len(packages) and at.command.key not in at.reading.kept)
    require(not draft.steps and not any(name.startswith("lib") for name in packages))
    draft.apt = [one for one in draft.apt if one not in own]
    return True


READS_STEPS = True
LIFTERS = {r"apt|apt-get|aptitude": _apt}
