"""Creates the initial draft of a Dockerfile stage from the image in its FROM line."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from envkiln.base.errors import Origin
from envkiln.base.versions import major, numbers, series
from envkiln.cuda.packages import pypi_cuda
from envkiln.lock.importing.dockerfile.drafting.draft import Draft, Reading, Traced
from envkiln.lock.importing.dockerfile.drafting.tables import KnownImage, SystemRelease, image_table
from envkiln.lock.importing.dockerfile.drafting.variables import unknown
from envkiln.spec.imported.lines.conda_line import CondaLine

Inspector = Callable[[str, str, int], Mapping[str, Any] | None]
"""A function that returns an image's configuration, given its name, platform and FROM line, or None if offline."""
_PUBLIC_COPIES = re.compile(r"^((index\.)?docker\.io/|mirror\.gcr\.io/|public\.ecr\.aws/docker/)?(library/)?")


def name_and_tag(reference: str) -> tuple[str, str]:
    name = _PUBLIC_COPIES.sub("", reference.partition("@")[0])
    return (
        (name, "latest") if ":" not in name.rpartition("/")[2] else (name.rpartition(":")[0], name.rpartition(":")[2])
    )


def start_from(reference: str, platform: str, line: int, reading: Reading, inspect: Inspector) -> Draft:
    name, tag = name_and_tag(reference)
    fitting = ((one, re.fullmatch(one.tag, tag)) for one in image_table().images if re.fullmatch(one.name, name))
    image, found = next(((one, found) for one, found in fitting if found), (KnownImage(name), None))
    parts = {key: value for key, value in (found.groupdict() if found else {}).items() if value}
    draft = Draft(line, reference, platform, folder=image.workdir or "/", has_nvcc="devel" in parts)
    python = parts.get("python") or _at_release(image.pythons, tag) or image.python
    named = re.search(r"py(?:thon)?[-:]?(3)\.?(\d\d?)\b", f"{name}:{tag}")
    system = _system(name, tag, image.system)
    draft.has_python = bool(image.keeps_python or python or image.has_conda)
    draft.usual_python = python or (
        ".".join(named.groups()) if named else system.python if system and not draft.has_python else ""
    )
    draft.python.version = Traced(python, line) if "python" in parts else None
    draft.variables.of_the_base = {"PATH": unknown("PATH"), "HOME": "/root", **image.env}
    in_the_name = re.search(r"cu(?:da[-:]?)?(1\d)\.?(\d)", f"{name}:{tag}")
    cuda = parts.get("cuda") or _at_release(image.cudas, tag) or (".".join(in_the_name.groups()) if in_the_name else "")
    draft.keys |= {"cuda": Traced(cuda, line)} if cuda else {}
    if "nvidia/cuda" in name and cuda:
        draft.variables.of_the_base["CUDA_VERSION"] = tag.partition("-")[0]
    if image.user:
        uid = int(image.env.get("MAMBA_USER_ID") or image.env["NB_UID"])
        user = image.env.get("MAMBA_USER") or image.env["NB_USER"]
        draft.users[user] = (uid, int(image.env.get("NB_GID", uid)), f"/home/{user}")
        draft.groups[user], draft.user = uid, image.user
    if image.system and system and (line,) not in reading.kept:
        _replace_by_axes(draft, image, system, parts, reading)
    else:
        _keep_as_base(draft, image, reading, inspect)
    return draft


def _at_release(table: Mapping[str, str], tag: str) -> str:
    release = tuple(map(int, re.findall(r"\d+", tag)[:2] or [99]))
    return next((table[since] for since in reversed([*table]) if numbers(since) <= release), "")


def _system(name: str, tag: str, usual: str) -> SystemRelease | None:
    systems = image_table().systems
    typed = tag if name in ("ubuntu", "debian") else f"-{tag}"
    return next((one for text in (typed, usual) for words, one in systems.items() if re.search(words, text)), None)


def _replace_by_axes(
    draft: Draft, image: KnownImage, system: SystemRelease, parts: dict[str, str], reading: Reading
) -> None:
    line, python = draft.line, draft.python

    def traced(*values: Any) -> list[Traced]:
        return [Traced(value, line) for value in values]

    is_an_old_tag = "python" in parts and (numbers(parts["python"])[1] < 9 or parts["python"].count(".") > 1)
    is_named = any(re.search(words, f"-{name_and_tag(draft.image)[1]}") for words in image_table().systems)
    if is_an_old_tag and not is_named:
        system = _system("", "", "bookworm") or system
    draft.keys["os"] = Traced(system.os, line)
    if not system.is_exact:
        reading.note(
            line, f"`os: {system.os}` replaces this image's older system, so some apt packages may have different names"
        )
    if system.os == "ubuntu-24.04":
        draft.users["ubuntu"], draft.groups["ubuntu"] = (1000, 1000, "/home/ubuntu"), 1000
    if image.note:
        reading.note(line, f"{draft.image} {image.note}")
    draft.apt += traced(*image.apt, *(["build-essential"] if draft.has_nvcc else []))
    python.pip += traced(*image.pip)
    python.tools += traced(*image.tools)
    python.conda += traced(*(CondaLine(name, Origin(reading.file, line)) for name in image.conda))
    python.has_conda = image.has_conda
    python.prefixes |= dict.fromkeys(image.prefixes, line)
    draft.keys |= {"command": Traced([*image.command], line)} if image.command else {}
    if image.user:
        draft.accounts[image.user] = Traced({"uid": draft.users[image.user][0], "home": f"/home/{image.user}"}, line)
        draft.keys["user"] = Traced(image.user, line)
    draft.keys |= {"workdir": Traced(image.workdir, line)} if image.workdir else {}
    if version := parts.get("pytorch"):
        if pypi_cuda("torch", version) == parts["cuda"]:
            python.pip += traced(f"torch=={version}{'.*' * (version.count('.') < 2)}")
        else:
            python.conda += traced(CondaLine("pytorch", Origin(reading.file, line), f"={series(version)}"))
    if "cudnn" in parts:
        release = parts["cudnn"].strip("cudn-")
        draft.cudnn = Traced(CondaLine("cudnn", Origin(reading.file, line), f"={release}" if release else ""), line)
    if draft.has_nvcc and major(parts["cuda"]) >= 12:
        draft.lists["features"] += traced("jit")
    elif draft.has_nvcc:
        reading.note(
            line,
            "nvcc is available to compile packages, but is not in the final image; if you need it there, "
            f"set `base: {draft.image}`",
        )


def _keep_as_base(draft: Draft, image: KnownImage, reading: Reading, inspect: Inspector) -> None:
    line, variables = draft.line, draft.variables
    draft.keys["base"] = Traced(draft.image, line)
    if draft.has_python:
        draft.keys["base_python"] = Traced(True, line)
    if image.system:
        reading.note(
            line,
            f"{draft.image} is kept as the base image, since later lines need its CUDA toolkit or its apt repository",
        )
    is_plain = image.system or name_and_tag(draft.image)[0] in ("ubuntu", "debian", "nvidia/cuda")
    draft.may_have_python = not (is_plain or draft.has_python)
    is_unusable = re.fullmatch(image_table().without_equivalent, ":".join(name_and_tag(draft.image)))
    if is_unusable or (config := inspect(draft.image, draft.platform, line)) is None:
        variables.is_base_known = bool(is_plain and "cuda" not in draft.image)
        if not (is_plain or image.workdir):
            reading.note(
                line, "the base image was not inspected, so its user is assumed to be root and its working directory /"
            )
        return
    if config.get("OnBuild"):
        hint = "copy those instructions into your Dockerfile, and start from an image that has no ONBUILD"
        raise reading.error(line, f"{draft.image} has ONBUILD instructions, which have no equivalent in envkiln", hint)
    found = dict(entry.partition("=")[::2] for entry in config.get("Env") or ())
    variables.of_the_base |= found | {"PATH": unknown("PATH")}
    draft.folder, draft.user = config.get("WorkingDir") or "/", config.get("User") or ""
    draft.shell = tuple(config.get("Shell") or draft.shell)
    if draft.user not in ("", "0", "root") and "HOME" not in found:
        variables.of_the_base["HOME"] = unknown("HOME")
