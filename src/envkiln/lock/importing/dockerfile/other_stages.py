"""`COPY --from`: brings along the locked inputs that another stage has at a path, or else the steps that made it."""

import copy
import posixpath
import re
import shlex
from dataclasses import replace

from envkiln.base.errors import shown
from envkiln.lock.importing.dockerfile.bases import name_and_tag
from envkiln.lock.importing.dockerfile.copying import Copier
from envkiln.lock.importing.dockerfile.drafting.draft import Draft, DraftStep, InlinedStage, Said, is_within, overlap
from envkiln.lock.importing.dockerfile.drafting.tables import command_table, image_table
from envkiln.model.paths import CONDA_PREFIX

_PYTHONS_OWN = re.compile(
    r".*/(site|dist)-packages|.*/lib/python3[\d.*]*|/usr/local(/bin|/lib)?|.*/\.local(/bin|/lib)?"
)


def copy_from_image(copier: Copier, image: str, source: str) -> None:
    name, tag = name_and_tag(image)
    for tool in (tool for pattern, tool in image_table().tools.items() if re.fullmatch(pattern, name)):
        version = re.match(r"\d+\.\d+(\.\d+)?", tag)
        line = f"{tool}=={version[0]}{'' if version[1] else '.*'}" if version else tool
        copier.draft.python.tools.append(Said(line, copier.line))
        copier.draft.python.tool_paths[copier.path_for(posixpath.basename(source))] = posixpath.basename(source)
        return
    _prebuilt(copier, name, source, image)


def _prebuilt(copier: Copier, name: str, source: str, image: str) -> None:
    """No locked input stands for it, and no step can make it. So the user has to bring it."""
    top = f"prebuilt/{re.sub(r'[^A-Za-z0-9.]+', '-', name)}"
    whole = posixpath.normpath("/" + re.sub(r"(^|/)[^/]*[*?\[].*", "", source).lstrip("/"))
    host = copier.context.path(top + whole)
    how = f"mkdir -p {shown(host.parent)} && docker cp $(docker create {image} none):{whole} {shown(host)}"
    hint = f"{whole} of {name} has no equivalent, so put it there: `{how}`"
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
    source = posixpath.normpath(f"/{typed.lstrip('/')}")
    folder = re.sub(r"/[^/]*[*?\[].*", "", source) or "/"
    prefixes = [one for one in (CONDA_PREFIX, *stage.python.prefixes) if one != "/usr/local" and overlap(source, one)]
    takes_python = bool(prefixes or _PYTHONS_OWN.fullmatch(source))
    holder = next((one for one in stage.holding(folder) if one.path != source), None)
    inside = [one for one in stage.placed if overlap(source, one.path) and one.path.count("/") >= source.count("/")]
    if holder and holder.kind == "wheels":
        # The wheels that a glob names go into the folder that it is copied to.
        inside, holder = [replace(holder, path=source)], None
    host = stage.host_path(source) if holder else None
    for entry in (one for one in [*inside, *filter(None, [holder])] if one.is_spent and one.kind != "wheels"):
        reading.regrets |= entry.spent_by
    is_built = bool(stage.builds) and not (holder or prefixes)
    is_built = is_built and (
        overlap(source, "/usr/local") or any(folder in one.value["script"] for one in stage.builds.values())
    )
    if is_built and copier.destination not in (source, posixpath.dirname(source)):
        reading.regrets.update(*(one.commands for one in stage.started_builds))
    is_found = bool(takes_python or is_built or (host and host.exists()) or (inside and not holder))
    is_found = is_found or bool(host and not any(step.is_opaque for step in stage.steps))
    is_changed = any(step.is_opaque for step in stage.steps) and (takes_python or not (host or inside))
    needs_steps = not is_found or is_changed or stage.may_be_changed(source)
    if needs_steps and stage.is_on_a_base and "cuda" in stage.keys and "cuda" in draft.keys and not draft.is_on_a_base:
        reading.regrets.add((draft.line,))
    if needs_steps and stage.is_on_a_base and "cuda" in stage.keys and "cuda" in draft.keys and draft.is_on_a_base:
        draft.keys["base"] = stage.keys["base"]
    is_foreign = stage.is_on_a_base and stage.keys["base"].value != draft.keys.get("base", Said("", 0)).value
    if is_foreign and (needs_steps or (takes_python and stage.uses_base_python != draft.uses_base_python)):
        reading.run_lines |= dict.fromkeys(stage.run_lines, False)
        draft.run_lines |= stage.run_lines
        options = f"-f {shown(reading.file)} --target {name} {shown(copier.context.folder)}"
        _prebuilt(copier, name, source, f"$(docker build -q {options})")
        return
    if stage.lists["models"] and re.search(r"/\.cache|^/(root|home/\w+)$", source):
        draft.lists["models"] += (one for one in stage.lists["models"] if one not in draft.lists["models"])
    draft.run_lines |= {line for line in stage.run_lines if needs_steps or reading.run_lines[line]}
    if takes_python or (needs_steps and any(step.is_opaque for step in stage.steps) and stage.python.pip):
        _take_python(draft, stage)
        moved = (
            copier.destination + prefix.removeprefix(folder) if is_within(prefix, folder) else prefix
            for prefix in prefixes
        )
        new = [one for one in moved if one not in command_table().system_folders]
        draft.python.prefixes |= dict.fromkeys([*new, *(stage.python.prefixes if needs_steps else ())], copier.line)
    if is_built or needs_steps:
        draft.builds |= stage.builds
    if needs_steps:
        inlined = draft.inlined.get(stage.own_line) or _inline(copier, stage, name)
        if not (takes_python and (not prefixes or any(is_within(folder, one) for one in prefixes))):
            is_a_folder = copier.into_a_folder or draft.is_a_folder(copier.destination)
            inlined.copies.append((source, copier.destination, is_a_folder))
            inlined.closing.touches.append(copier.destination)
            inlined.closing.script = _closing_script(inlined)
            if owner := copier.flags.get("chown"):
                copier.step(
                    f"chown -R {shlex.quote(owner)} {shlex.quote(copier.destination)}", [copier.destination], []
                )
            if mode := copier.flags.get("chmod"):
                copier.step(f"chmod -R {shlex.quote(mode)} {shlex.quote(copier.destination)}", [copier.destination], [])
        return
    if host:
        copier.from_host(host)
    for entry in inside:
        top = "/".join(entry.path.split("/")[: source.count("/") + 1])
        is_one_file = entry.path == top and not entry.is_folder
        path = (
            copier.path_for(posixpath.basename(top))
            if is_one_file
            else copier.destination.rstrip("/") + entry.path.removeprefix(top)
        )
        copier.put(replace(entry, path=path or "/", line=copier.line, keys=copy.deepcopy(entry.keys), is_read=False))


def _take_python(draft: Draft, stage: Draft) -> None:
    ours, theirs = draft.python, stage.python
    for name in ("pip", "conda", "channels", "indexes", "overrides", "excluded", "dependencies_of"):
        known = [one.value for one in getattr(ours, name)]
        getattr(ours, name).extend(one for one in getattr(theirs, name) if one.value not in known)
    ours.builds |= theirs.builds
    ours.editable |= theirs.editable
    ours.editable_parts |= theirs.editable_parts
    ours.projects_by |= theirs.projects_by
    ours.main_indexes |= theirs.main_indexes
    ours.file, ours.version = ours.file or theirs.file, theirs.version or ours.version
    ours.own_prefix = ours.own_prefix or theirs.own_prefix
    ours.has_conda |= theirs.has_conda
    draft.usual_python = stage.usual_python if stage.has_python else draft.usual_python
    draft.may_have_python = False
    # What was compiled there is compiled for the cell, with the same headers.
    draft.apt += (
        one
        for one in stage.apt
        if re.fullmatch(r"lib.*-dev", one.value) and one.line != stage.line and one not in draft.apt
    )


def _inline(copier: Copier, stage: Draft, name: str) -> InlinedStage:
    draft, stage = copier.draft, copy.deepcopy(stage)
    text = f"the steps of the stage {name} run in this image. What they leave is removed, and stays in a lower layer"
    copier.reading.note(copier.line, f"{text}; their packages stay")
    draft.apt += (one for one in stage.apt if all(one.value != own.value for own in draft.apt))
    draft.python.tools += stage.python.tools
    draft.accounts = stage.accounts | draft.accounts
    draft.lists["features"] += (one for one in stage.lists["features"] if one not in draft.lists["features"])
    # Both may start from one stage, whose steps and files the image has already.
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
    draft.prepared = stage.prepared | draft.prepared
    return inlined


def _top_of(path: str, draft: Draft) -> str:
    """Return the highest folder of a path in which the image would have nothing without the stage."""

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
    is_in_a_source = any(one.kind == "checkout" for one in draft.holding(top))
    return "" if is_the_systems or is_in_a_source or not re.fullmatch(r"[\w./-]+", top) else top


def _closing_script(inlined: InlinedStage) -> str:
    def typed(path: str) -> str:
        return re.sub(r"([^\w/.*?\[\]-])", r"\\\1", path)

    moved = [one for one in inlined.copies if one[0] != one[1] or one[0] not in inlined.leftovers]
    leftovers = [path for path in inlined.leftovers if (path, path) not in (one[:2] for one in inlined.copies)]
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
    return "\n".join([*(["shopt -s dotglob"] if moved else []), *saving, *removal, *restoring]) or "true"
