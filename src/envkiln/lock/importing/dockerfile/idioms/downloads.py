"""Converts wget and curl to locked downloads, and recognises checksum commands and well-known installer scripts."""

import posixpath
import re
from urllib.parse import unquote, urlsplit

from envkiln.lock.importing.dockerfile.drafting.lifting import (
    CommandOptions,
    Lifting,
    NotLiftable,
    read_options,
    require,
)
from envkiln.lock.importing.dockerfile.drafting.python_packages import add_prefix
from envkiln.lock.importing.dockerfile.drafting.variables import is_known, spelled, unknown_names

_WGET = (
    "quiet no-verbose output-document= directory-prefix= no-check-certificate continue progress= tries= timeout= "
    "show-progress no-hsts https-only"
)
_CURL = (
    "fail silent show-error location output= remote-name retry= retry-delay= proto= tlsv1.2 insecure progress-bar "
    "compressed create-dirs connect-timeout= max-time="
)
_CONDA = re.compile(r"(?i)(?P<kind>miniconda|miniforge|mambaforge|anaconda)3?-(py3(?P<minor>\d+)_)?.*\.sh")
_TOOLS = {
    r"astral\.sh/uv/((?P<version>[\d.]+)/)?install\.sh": "uv",
    r"install\.python-poetry\.org|(get|install)-poetry\.py": "poetry",
}


def address_and_output(at: Lifting) -> tuple[str, str]:
    """Return the URL of a wget or curl command and its output file, which is `-` for standard output."""
    command = at.command
    if command.program == "wget":
        options = read_options(["-q" if word == "-nv" else word for word in at.arguments], "qcO:P:t:T:", _WGET)
        output = options.last("-O --output-document")
    else:
        require(command.program == "curl")
        options = read_options(at.arguments, "fsSLOkv#o:", _CURL)
        output = options.last("-o --output") or ("" if "-O --remote-name" in options else "-")
    url = _only_address(at, options)
    if not output:
        name = unquote(posixpath.basename(urlsplit(url).path))
        # wget keeps a URL's query in the file name, and curl's versions differ, so such a name can't be predicted.
        require(name and "?" not in url)
        output = posixpath.join(options.last("-P --directory-prefix"), name)
    if command.written and not command.piped:
        require(output == "-" and len(command.written) == 1 and not command.appends)
        output = command.written[0]
    return url, output


def _only_address(at: Lifting, options: CommandOptions) -> str:
    require(len(options.operands) == 1 and re.match(r"https?://", url := options.operands[0]))
    require({*unknown_names(url)} <= at.reading.secrets.keys())
    return spelled(url)


def _download(at: Lifting) -> bool:
    url, output = address_and_output(at)
    if at.command.piped:
        require(output == "-" and len(at.command.piped) == 1 and not at.command.written)
        program, *arguments = at.command.piped[0]
        require(re.fullmatch(r"(\S*/)?((ba)?sh|python[\d.]*)", program))
        return _install(at, url, arguments)
    at.require_plain("fetch") if not at.command.written else require("fetch" not in at.draft.unliftable)
    require(output != "-")
    path = at.untouched(output)
    host = at.draft.host_path(path)
    require(not at.draft.at(path) and not (host and host.exists()))
    at.place(path, "download", url=url)
    at.draft.block_lifting(path, at.line)
    return True


def run_downloaded(at: Lifting, script: str, arguments: list[str]) -> bool:
    at.require_plain()
    entry = at.draft.at(at.path(script))
    if not (entry and entry.kind == "download" and _install(at, entry.keys["url"], arguments)):
        return False
    entry.is_consumed = True
    entry.made_by.add(at.command.key)
    return True


def _install(at: Lifting, url: str, arguments: list[str]) -> bool:
    draft, python = at.draft, at.draft.python
    if url.endswith("/get-pip.py"):
        return all(word.startswith("-") for word in arguments)
    require(not draft.uses_base_python and "python" not in draft.unliftable)
    for pattern, tool in _TOOLS.items():
        if found := re.search(pattern, url):
            named = read_options(arguments[arguments[:1] == ["-"] :], "ys", "yes version=").last("--version")
            version = named or found.groupdict().get("version") or at.variable(f"{tool.upper()}_VERSION")
            python.tools.append(at.traced(f"{tool}=={version}" if version and is_known(version) else tool))
            return True
    if not (found := _CONDA.fullmatch(posixpath.basename(url))):
        raise NotLiftable
    require(not (python.has_conda or python.own_prefix))
    options = read_options(arguments, "bufsp:")
    add_prefix(
        at, at.path(options.last("-p") or f"{at.variable('HOME') or draft.variables['HOME']}/{found['kind'].lower()}3")
    )
    python.has_conda, python.is_the_systems, draft.has_python = True, False, True
    python.version = at.traced(f"3.{found['minor']}") if found["minor"] else None
    draft.usual_python = ""
    at.note(f"the {found['kind']} installer is not run; locked packages from conda-forge replace it")
    return True


def _shell(at: Lifting) -> bool:
    require(at.arguments and not at.arguments[0].startswith("-"))
    return run_downloaded(at, at.arguments[0], at.arguments[1:])


def _checksum(at: Lifting) -> bool:
    command = at.command
    require(len(command.piped) == 1 and not command.written)
    program, *options = command.piped[0]
    require(re.fullmatch(r"(md5|sha\d+)sum", program) and {"-c", "--check"} & {*options})
    typed = " ".join(at.arguments).split()
    require(len(typed) == 2)
    entry = at.draft.at(at.path(typed[1].lstrip("*")))
    if not (entry and entry.kind == "download") or entry.is_read:
        raise NotLiftable
    if program == "sha256sum" and re.fullmatch(r"[0-9a-f]{64}", typed[0]):
        entry.keys["sha256"] = typed[0]
    else:
        # The lock can only check SHA-256. Another checksum may be dropped only for conda's installer, which is never
        # downloaded.
        require(_CONDA.fullmatch(posixpath.basename(entry.keys["url"])))
    entry.made_by.add(command.key)
    return True


def _downloaded_program(at: Lifting) -> bool:
    require("/" in at.command.words[0])
    return run_downloaded(at, at.command.words[0], at.arguments)


LIFTERS = {"wget|curl": _download, "bash|sh": _shell, "echo": _checksum, r".*\.sh": _downloaded_program}
