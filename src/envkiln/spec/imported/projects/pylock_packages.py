"""Converts a package in pylock.toml to dependencies that only its locked files can satisfy."""

import re
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import unquote

from envkiln.base.platforms import Platform
from envkiln.spec.imported.lines.pinned_files import is_on_the_public_index
from envkiln.spec.imported.projects.dependency import Dependency, git_address, path_address, with_subdirectory
from envkiln.spec.imported.projects.lock_files import version_in
from envkiln.spec.imported.projects.pip_collector import checkable_hashes
from envkiln.spec.imported.projects.pythons import ANY_PYTHON, NO_PYTHON, PythonSet, pythons_of
from envkiln.spec.imported.projects.toml_values import TomlValue
from envkiln.spec.language.document import Text
from envkiln.spec.language.hashes import ALGORITHMS


def locked_dependencies(
    package: TomlValue, pythons: PythonSet, platform: Platform
) -> Iterator[tuple[Dependency, PythonSet]]:
    found = Dependency(package["name"].text(), package["name"].origin)
    files = [*package["wheels"].elements(), *package["sdist"].one_or_many()]
    if vcs := package["vcs"]:
        repository = vcs["url"].text() if vcs["url"] else vcs["path"].text().as_path().absolute().as_uri()
        address = git_address(repository, vcs["commit-id"].text(), vcs["subdirectory"].text(""))
        yield replace(found, address=address), pythons
    elif folder := package["directory"]:
        yield replace(found, address=_address(folder), is_editable=folder["editable"].flag()), pythons
    elif archive := package["archive"]:
        yield replace(found, address=_address(archive), hashes=_hashes([archive])), pythons
    elif package["version"] and _is_from_an_index(package, files):
        index = package["index"].text() if package["index"] else None
        yield (
            replace(found, versions=f"=={version_in(package['version'])}", index=index, hashes=_hashes(files)),
            pythons,
        )
    else:
        # The lock does not say which index lists these files, so pin each Python version to the URL of a file that it
        # can use.
        for file in sorted(files, key=_preference):
            if usable := pythons & _usable_by(file, platform):
                yield replace(found, address=_address(file), hashes=_hashes([file])), usable
                pythons -= usable
        if pythons and not any(_usable_by(file, platform) for file in files):
            hint = "make the lock again, for this platform"
            raise package.error(f"{found.name} has no file for {platform}", hint)


def _is_from_an_index(package: TomlValue, files: list[TomlValue]) -> bool:
    urls = [file["url"].text("") for file in files]
    if index := package["index"].text(""):
        # uv also writes a folder or a page of links here.
        is_their_folder = any(url.rpartition("/")[0] == index.rstrip("/") for url in urls)
        return index.startswith("http") and not (is_their_folder or re.search(r"\.html?$", index))
    return all(map(is_on_the_public_index, urls))


def _address(file: TomlValue) -> str:
    address = path_address(file["path"].text()) if file["path"] else file["url"].text()
    return with_subdirectory(address, file["subdirectory"].text(""))


def _hashes(files: list[TomlValue]) -> tuple[str, ...]:
    def best(hashes: TomlValue) -> str:
        return next((f"{name}:{hashes[name].text()}" for name in ALGORITHMS if hashes[name]), "")

    return checkable_hashes(best(file["hashes"]) for file in files)


def _tags(file: TomlValue) -> list[str]:
    """Return a wheel's Python, ABI and platform tags, or an empty list for an sdist."""
    name = file["name"].text("") or unquote(re.split("[?#]", _address(file))[0])
    return name.removesuffix(".whl").split("-")[-3:] if name.endswith(".whl") else []


def _preference(file: TomlValue) -> tuple[bool, ...]:
    tags = _tags(file)
    return (True,) if not tags else (False, tags[2] == "any", tags[1] == "none", tags[1] == "abi3")


def _usable_by(file: TomlValue, platform: Platform) -> PythonSet:
    if not (tags := _tags(file)):
        return ANY_PYTHON
    pythons, abi, systems = tags
    if not any(re.fullmatch(rf"any|(many)?linux\w*_{platform.machine}", system) for system in systems.split(".")):
        return NO_PYTHON
    usable = NO_PYTHON
    for found in filter(None, (re.fullmatch(r"(py|cp)3(\d*)", python) for python in pythons.split("."))):
        if abi in ("none", "abi3", found[0], f"{found[0]}m"):
            test = ">=" if found[1] == "py" or abi == "abi3" or not found[2] else "=="
            usable |= pythons_of(Text(f'python_version {test} "3.{found[2] or 0}"', file.origin), platform)
    return usable
