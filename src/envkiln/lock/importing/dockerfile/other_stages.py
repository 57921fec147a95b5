"""Converts `COPY --from` by adopting the other stage's locked inputs at that path, or the steps that made it."""

import copy
import posixpath
import re
import shlex
from dataclasses import dataclass, replace
from functools import cached_property
from glob import glob
from pathlib import Path

from envkiln.base.errors import shown
from envkiln.lock.importing.dockerfile.bases import name_and_tag
from envkiln.lock.importing.dockerfile.copying import Copier
from envkiln.lock.importing.dockerfile.drafting.draft import (
    Draft,
    DraftStep,
    InlinedStage,
    Placed,
    Traced,
    is_within,
    overlap,
)
from envkiln.lock.importing.dockerfile.drafting.tables import command_table, image_table
from envkiln.model.paths import CONDA_PREFIX

_PYTHONS_OWN = re.compile(
    r".*/(site|dist)-packages|.*/lib/python3[\d.*]*|/usr/local(/bin|/lib)?|.*/\.local(/bin|/lib)?"
)
_THE_SYSTEMS = re.compile(r"/|/(usr(?!/src|/local/)|etc|var(?!/www)|lib(64)?|s?bin)(/.*)?")


def copy_from_image(copier: Copier, image: str, source: str) -> None:
    name, tag = name_and_tag(image)
    for tool in (tool for pattern, tool in image_table().tools.items() if re.fullmatch(pattern, name)):
        version = re.match(r"\d+\.\d+(\.\d+)?", tag)
        line = f"{tool}=={version[0]}{'' if version[1] else '.*'}" if version else tool
        copier.draft.python.tools.append(Traced(line, copier.line))
        copier.draft.python.tool_paths[copier.path_for(posixpath.basename(source))] = posixpath.basename(source)
        return
    _prebuilt(copier, name, source, image)


def _prebuilt(copier: Copier, name: str, source: str, image: str) -> None:
    """Copy `source` from the context's prebuilt/ folder, and tell the user how to extract it there from `image`.

    This is the fallback for files of another image that neither a locked input nor a step can reproduce.
    """
    top = f"prebuilt/{re.sub(r'[^A-Za-z0-9.]+', '-', name)}"
    whole = posixpath.normpath("/" + re.sub(r"(^|/)[^/]*[*?\[].*", "", source).lstrip("/"))
    host = copier.context.path(top + whole)
    how = f"mkdir -p {shown(host.parent)} && docker cp $(docker create {image} none):{whole} {shown(host)}"
    hint = f"envkiln can't reproduce {whole} from {name}, so extract it into the build context: `{how}`"
    copier.reading.note(copier.line, hint)
    if host.exists():
        copier.from_context(f"{top}/{source}")
    else:
        copier.from_host(host, hint=hint)


def copy_from_stage(copier: Copier, stage: Draft, name: str, typed: str) -> None:
    draft, reading = copier.draft, copier.reading
    if stage.is_on_a_base and not (stage.run_lines or stage.placed):
        copy_from_image(copier, stage.image, typed)
        return
    taken = _TakenPath(stage, posixpath.normpath(f"/{typed.lstrip('/')}"), draft)
    source, needs_steps = taken.source, taken.needs_steps
    for entry in (one for one in [*taken.inside, *filter(None, [taken.holder])] if one.is_consumed):
        if needs_steps or entry.kind != "wheels":
            reading.must_be_steps |= entry.consumed_by
    if taken.is_built and copier.destination not in (source, posixpath.dirname(source)):
        reading.must_be_steps.update(*(one.commands for one in stage.started_builds))
    if needs_steps and stage.is_on_a_base and "cuda" in stage.keys and "cuda" in draft.keys:
        if draft.is_on_a_base:
            draft.keys["base"] = stage.keys["base"]
        else:
            reading.must_be_steps.add((draft.line,))
    is_foreign = stage.is_on_a_base and stage.keys["base"].value != draft.keys.get("base", Traced("", 0)).value
    if is_foreign and (needs_steps or (taken.has_python and stage.uses_base_python != draft.uses_base_python)):
        reading.run_lines |= dict.fromkeys(stage.run_lines, False)
        draft.run_lines |= stage.run_lines
        options = f"-f {shown(reading.file)} --target {name} {shown(copier.context.folder)}"
        _prebuilt(copier, name, source, f"$(docker build -q {options})")
        return
    if taken.has_models or needs_steps:
        draft.models |= stage.models
        draft.models_by |= stage.models_by
    draft.run_lines |= {line for line in stage.run_lines if needs_steps or reading.run_lines[line]}
    runs_python = needs_steps and any(step.is_opaque for step in stage.steps) and stage.python.pip
    if taken.has_python or runs_python or source == "/usr":
        _take_python(draft, stage)
        moved = (
            copier.destination + prefix.removeprefix(taken.folder) if is_within(prefix, taken.folder) else prefix
            for prefix in taken.prefixes
        )
        new = [one for one in moved if one not in command_table().system_folders]
        draft.python.prefixes |= dict.fromkeys([*new, *(stage.python.prefixes if needs_steps else ())], copier.line)
    if taken.is_built or needs_steps:
        draft.builds |= stage.builds
    if needs_steps:
        _take_by_steps(copier, taken, name)
    else:
        _take_entries(copier, taken)


@dataclass
class _TakenPath:
    """A path that `COPY --from` takes from another stage, and what that stage has put there."""

    stage: Draft
    source: str
    taker: Draft

    @cached_property
    def folder(self) -> str:
        """The path that `COPY --from` reads, or the folder above its first wildcard if it is a glob."""
        return re.sub(r"/[^/]*[*?\[].*", "", self.source) or "/"

    @cached_property
    def prefixes(self) -> list[str]:
        known = (CONDA_PREFIX, *self.stage.python.prefixes)
        return [one for one in known if one != "/usr/local" and overlap(self.source, one)]

    @property
    def has_python(self) -> bool:
        is_a_script = _PYTHONS_OWN.fullmatch(posixpath.dirname(self.source)) and "/bin/" in self.source
        is_pips = is_a_script and not (self.inside or self.holder or self.stage.builds or self.stage.steps)
        return bool(self.prefixes or _PYTHONS_OWN.fullmatch(self.source) or is_pips)

    @property
    def has_models(self) -> bool:
        return bool(self.stage.models and re.search(r"/\.cache(/huggingface|$)|^/(root|home/\w+)$", self.source))

    @cached_property
    def holder(self) -> Placed | None:
        """The folder, such as a COPY or a checkout, inside which `COPY --from` reads its path in the other stage.

        It is None if there is no such folder, or if that whole folder is copied.
        """
        latest = next(iter(self.stage.containing(self.folder)), None)
        return latest if latest and latest.path != self.source else None

    @cached_property
    def inside(self) -> list[Placed]:
        return self.stage.matching(self.source)

    @cached_property
    def hosts(self) -> list[Path]:
        """The host paths behind what `COPY --from` reads, if the other stage copied them from the build context."""
        if not (self.holder and self.holder.host):
            return []
        inner = posixpath.relpath(self.source, self.holder.path)
        if not self.holder.host.exists():
            return [self.holder.host / inner] if self.source == self.folder else []
        return sorted(self.holder.host / one for one in glob(inner, root_dir=self.holder.host, include_hidden=True))

    @cached_property
    def is_built(self) -> bool:
        builds = self.stage.builds.values()
        is_named = overlap(self.source, "/usr/local") or any(self.folder in one.value["script"] for one in builds)
        return bool(builds) and is_named and not (self.holder or self.prefixes)

    @cached_property
    def needs_steps(self) -> bool:
        stage, kind = self.stage, self.holder.kind if self.holder else ""
        is_one_file = any(one.path == self.source and not one.is_folder for one in self.inside)
        is_only_files = is_one_file or (self.source == self.folder and any(map(Path.is_file, self.hosts)))
        # An unknown program may write to any folder, even one that its arguments don't mention.
        shared = () if stage.own_line in self.taker.inlined else [step.line for step in self.taker.steps]
        may_be_filled = any(step.is_opaque and step.line not in shared for step in stage.steps)
        if stage.may_be_changed(self.source) or (may_be_filled and not (is_only_files or kind == "wheels")):
            return True
        # apt and useradd also write to system folders, so the known entries are not all that is there.
        if _THE_SYSTEMS.fullmatch(self.source) and not (is_one_file or _PYTHONS_OWN.fullmatch(self.source)):
            return not self.is_built
        is_listed = self.hosts or (self.inside and kind in ("", "copy")) or kind == "wheels"
        return not (is_listed or self.has_python or self.has_models or self.is_built)


def _take_by_steps(copier: Copier, taken: _TakenPath, name: str) -> None:
    draft, destination = copier.draft, copier.destination
    inlined = draft.inlined.get(taken.stage.own_line) or _inline(copier, taken.stage, name)
    is_the_cells = any(is_within(taken.folder, one) for one in (*taken.prefixes, "/usr"))
    # pip in a step installs where `--user` or `--prefix` says, whereas locked packages always go into the cell's
    # Python.
    words = "".join(step.words for step in taken.stage.steps)
    is_a_steps = "python" in taken.stage.unliftable or re.search(r"--(user|prefix|target)\b", words)
    if taken.has_python and (is_the_cells or not (taken.prefixes or is_a_steps)):
        return
    is_a_prefix = re.search(rf"--prefix[= ]{re.escape(taken.source)}\b", words)
    is_for_python = (is_a_prefix and destination == "/usr/local") or destination.startswith("/usr/local/lib/python3")
    if is_for_python and "/usr/local" in draft.python.prefixes:
        destination = CONDA_PREFIX + destination.removeprefix("/usr/local")
    inlined.copies.append((taken.source, destination, copier.into_a_folder or draft.is_a_folder(destination)))
    inlined.closing.touches.append(destination)
    inlined.closing.script = _closing_script(inlined)
    for program in (one for one in ("chown", "chmod") if copier.flags.get(one)):
        copier.step(shlex.join([program, "-R", copier.flags[program], destination]), [destination], [])


def _take_entries(copier: Copier, taken: _TakenPath) -> None:
    def put(entry: Placed, path: str) -> None:
        copier.put(replace(entry, path=path or "/", line=copier.line, keys=copy.deepcopy(entry.keys), is_read=False))

    source, holder = taken.source, taken.holder
    if any(one and one.kind == "wheels" for one in (holder, *taken.inside)):
        _take_pips_settings(copier.draft, taken.stage)
    if holder and holder.kind == "wheels":
        path = copier.path_for(posixpath.basename(source))
        if not copier.draft.is_a_folder(folder := posixpath.dirname(path)):
            copier.draft.place(Placed(folder, "folder", copier.line, is_folder=True))
        put(replace(holder, is_folder=False), path)
        return
    for host in taken.hosts if holder else ():
        assert holder and holder.host
        # Files that the stage removed from the folder stay excluded, and the others keep their owner.
        inner = host.relative_to(holder.host).as_posix()
        patterns = (one for one in holder.keys.get("exclude", ()) if overlap(one, f"/{inner}"))
        excluded = ["/".join(one.strip("/").split("/")[inner.count("/") + 1 :]) for one in patterns]
        if all(excluded) and not (copier.context.is_ignored(host) and source != taken.folder):
            flags = {"chown": holder.keys.get("owner", "")} | copier.flags
            into = copier.into_a_folder or len(taken.hosts) > 1
            replace(copier, flags=flags, excluded=[*copier.excluded, *excluded], into_a_folder=into).from_host(host)
    for entry in taken.inside:
        top = "/".join(entry.path.split("/")[: source.count("/") + 1])
        is_one_file = entry.path == top and not entry.is_folder
        inner = entry.path.removeprefix(top)
        put(entry, copier.path_for(posixpath.basename(top)) if is_one_file else copier.destination.rstrip("/") + inner)
    # Files that the stage put into its venv are in the cell's Python prefix, so copy them from there.
    for entry in taken.stage.below(CONDA_PREFIX) if taken.has_python else ():
        if not copier.draft.at(entry.path) and entry not in taken.inside:
            put(entry, entry.path)


def _take_python(draft: Draft, stage: Draft) -> None:
    ours, theirs = draft.python, stage.python
    for name in ("pip", "conda", "channels", "overrides", "excluded", "dependencies_of", "tools"):
        known = [one.value for one in getattr(ours, name)]
        getattr(ours, name).extend(one for one in getattr(theirs, name) if one.value not in known)
    ours.editable |= theirs.editable
    ours.editable_parts |= theirs.editable_parts
    ours.projects_by |= theirs.projects_by
    ours.file, ours.version = ours.file or theirs.file, theirs.version or ours.version
    ours.own_prefix = ours.own_prefix or theirs.own_prefix
    ours.has_conda |= theirs.has_conda
    draft.usual_python = stage.usual_python if stage.has_python else draft.usual_python
    draft.may_have_python = False
    _take_pips_settings(draft, stage)


def _take_pips_settings(draft: Draft, stage: Draft) -> None:
    """Copy the pip indexes and build settings of an earlier Dockerfile `stage` to the stage that copies from it.

    The packages that `COPY --from` takes are then installed in the same way.
    """
    ours, theirs = draft.python, stage.python
    known = [one.value for one in ours.indexes]
    ours.indexes += (one for one in theirs.indexes if one.value not in known)
    ours.main_indexes |= theirs.main_indexes
    ours.options_by |= theirs.options_by
    ours.builds |= theirs.builds
    # Packages that the stage compiled are now compiled for the cell, and need the same headers.
    draft.apt += (
        one
        for one in stage.apt
        if re.fullmatch(r"lib.*-dev", one.value) and one.line != stage.line and one not in draft.apt
    )


def _inline(copier: Copier, stage: Draft, name: str) -> InlinedStage:
    draft, stage = copier.draft, copy.deepcopy(stage)
    text = f"the steps of the stage {name} run in the final image, which keeps the stage's packages"
    copier.reading.note(copier.line, f"{text}; its other files are deleted but remain in a lower layer")
    draft.apt += (one for one in stage.apt if all(one.value != own.value for own in draft.apt))
    draft.python.tools += stage.python.tools
    draft.accounts = stage.accounts | draft.accounts
    for key in ("features", "certificates"):
        draft.lists[key] += (one for one in stage.lists[key] if one not in draft.lists[key])
    # Both stages may derive from a common stage, whose steps and files the image already has.
    shared = sum(ours.line == theirs.line for ours, theirs in zip(draft.steps, stage.steps, strict=False))
    twins = {(one.line, one.path): one for one in draft.placed}
    steps, placed = stage.steps[shared:], [one for one in stage.placed if (one.line, one.path) not in twins]
    made = [path for one in placed for path in one.contents or [one.path]]
    made += (path for step in steps for path in (step.workdir, *step.folders, *step.touches))
    tops = {_top_of(path, draft) for path in made} - {""}
    for step in steps:
        step.reads = [twins.get((one.line, one.path), one) for one in step.reads]
    for entry in placed:
        entry.after_steps = max(entry.after_steps - shared, 0) + len(draft.steps)
    for entry in (*placed, *(one for step in steps for one in step.reads)):
        entry.is_read = True
    prefixes = [one for one in stage.python.prefixes if one != "/usr/local"]
    leftovers = sorted(top for top in tops if not any(is_within(top, prefix) for prefix in prefixes))
    emptied = [one for one in draft.placed if any(is_within(one.path, top) for top in leftovers)]
    closing = DraftStep(copier.line, "", reads=[*placed], words="mv", touches=[*leftovers])
    inlined = draft.inlined[stage.own_line] = InlinedStage(closing, leftovers, prefixes, [one.path for one in emptied])
    closing.script = _closing_script(inlined)
    draft.placed += placed
    draft.steps += [*steps, closing]
    draft.unliftable = stage.unliftable | draft.unliftable
    return inlined


def _top_of(path: str, draft: Draft) -> str:
    """Return the highest folder of `path` that can be deleted once an earlier stage's steps have run in the image.

    That is a folder which the final stage (`draft`) and the system don't use. Return "" if there is none.
    """

    def is_occupied(top: str) -> bool:
        is_known = top in command_table().system_folders or any(
            is_within(home, top) for *_, home in draft.users.values()
        )
        files = (
            path for one in draft.placed if one.kind != "folder" or one.keys for path in one.contents or [one.path]
        )
        is_the_bases = draft.is_on_a_base and is_within(draft.folder, top) and not draft.at(top)
        return is_known or is_the_bases or any(is_within(one, top) for one in files) or draft.is_touched(top)

    parts = path.strip("/").split("/")
    tops = ("/" + "/".join(parts[:depth]) for depth in range(1, len(parts) + 1))
    top = next((top for top in tops if not is_occupied(top)), "")
    is_the_systems = re.match(r"/(usr/(?!src/)|etc/|var/|lib|bin/|sbin/|opt/conda/|dev/|proc/)", top)
    is_in_a_source = any(one.kind == "checkout" for one in draft.containing(top))
    return "" if is_the_systems or is_in_a_source or not re.fullmatch(r"[\w./-]+", top) else top


def _closing_script(inlined: InlinedStage) -> str:
    def typed(path: str) -> str:
        return re.sub(r"([^\w/.*?\[\]-])", r"\\\1", path)

    in_place = [source for source, destination, _ in inlined.copies if source == destination]
    leftovers = [path for path in inlined.leftovers if not any(is_within(path, one) for one in in_place)]
    moved = [one for one in inlined.copies if one[0] != one[1] or any(is_within(one[0], top) for top in leftovers)]
    saving, restoring = [], []
    for number, (source, destination, is_a_folder) in enumerate(moved, start=1):
        saved, to = f"/tmp/from-{number}", shlex.quote(destination)
        saving.append(f"mkdir {saved} && cp -aH {typed(source)} {saved}")
        of_a_file = (
            f'mkdir -p {to} && cp -a "$one" {to}'
            if is_a_folder
            else f'mkdir -p {shlex.quote(posixpath.dirname(destination))} && cp -a "$one" {to}'
        )
        restoring.append(
            f'for one in {saved}/*; do\n  if [ -d "$one" ]; then mkdir -p {to} && cp -aT "$one" {to}\n'
            f"  else {of_a_file}; fi\ndone"
        )
        restoring.append(f"rm -r {saved}")
    removal = [f"rm -rf {' '.join(leftovers)}"] if leftovers else []
    removal += (f"mkdir -p {shlex.quote(folder)}" for folder in inlined.folders)
    for link in (one for one in inlined.links if any(is_within(one, top) for top in leftovers)):
        removal.append(f"mkdir -p {shlex.quote(posixpath.dirname(link))} && ln -s {CONDA_PREFIX} {shlex.quote(link)}")
    return "\n".join([*(["shopt -s dotglob"] if moved else []), *saving, *removal, *restoring])
