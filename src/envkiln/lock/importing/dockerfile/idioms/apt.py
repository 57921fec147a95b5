"""apt's installations."""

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
        require(not draft.is_on_a_base and "apt" not in draft.prepared and at.command.key not in at.reading.kept)
        at.note("no upgrade is needed: the lock starts from the newest system, and `envkiln lock --update` moves it")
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
                draft.python.version = at.said(found["python"])
    if (
        "cuda" in draft.keys
        and not draft.is_on_a_base
        and any(re.fullmatch(table.from_nvidia, one) for one in packages)
    ):
        at.reading.regrets.add((draft.line,))
    is_replaced = draft.python.is_the_systems and not draft.uses_base_python
    others = [one for one in packages if not (is_replaced and re.fullmatch(table.python_packages, one))]
    require(at.command.key not in at.reading.kept)
    require(all(map(_PACKAGE.fullmatch, others)) and not (others and "apt" in draft.prepared))
    settings = " ".join(options.all("-o --option"))
    require(_HARMLESS_SETTINGS.fullmatch(settings))
    if others != packages:
        at.note("the cell's Python, which is conda-forge's, takes the place of the system's")
    if "--no-install-recommends" not in options and "recommends" not in settings.lower() and others:
        others += (one for package in packages for one in table.recommends.get(package, ()))
        at.note("of the packages that apt only recommends, just those that programs are known to need are taken")
    for package in others:
        name = package.partition("=")[0]
        earlier = [one for one in draft.apt if one.value.partition("=")[0] == name]
        if "=" in package or not earlier:
            draft.apt = [*(one for one in draft.apt if one not in earlier), at.said(package)]
        if name.startswith("python3-") and (is_replaced or not (draft.has_python or draft.python.has_conda)):
            if project := table.python_modules.get(name.removeprefix("python3-")):
                draft.python.pip.append(at.said(project))
            else:
                at.note(f"the cell's Python doesn't see Debian's {name}; add its project under `pip` if you import it")
    return True


def _remove(at: Lifting, packages: list[str], *, takes_dependencies: bool) -> bool:
    """What only helped to install the rest is not needed at all, since builds bring their own tools."""
    draft = at.draft
    own = [one for one in draft.apt if one.value in packages and one.line != draft.line]
    require(takes_dependencies and len(own) == len(packages) and at.command.key not in at.reading.kept)
    require(not draft.steps and not any(name.startswith("lib") for name in packages))
    draft.apt = [one for one in draft.apt if one not in own]
    return True


READS_STEPS = True
LIFTERS = {r"apt|apt-get|aptitude": _apt}
