"""Translates an imported file's channels and conda lines for a cell.

Pins that fail to solve are loosened later, in lock/.
"""

from collections import defaultdict

from packaging.specifiers import SpecifierSet

from envkiln.base.globs import is_among
from envkiln.base.versions import major, series
from envkiln.model.channels import DEFAULT_CHANNEL, channels_by_name
from envkiln.spec.imported.guess import admits_python
from envkiln.spec.imported.lines.addresses import short_channel
from envkiln.spec.imported.lines.conda_line import CondaLine, read_conda_line
from envkiln.spec.imported.lines.pip_line import PipLine
from envkiln.spec.imported.translation import Translation
from envkiln.spec.language.document import Text


class CondaTranslator:
    def __init__(self, into: Translation) -> None:
        self.into, self.file, self._rules = into, into.file, into.file.rules
        self._of_pip = defaultdict[str, list[PipLine]](list)
        for line in self.file.pip_for(into.axes["python"]):
            self._of_pip[line.name].append(line)

    def translate(self) -> None:
        named = (Text(line.channel, line.origin) for line in self.file.conda if line.channel)
        # conda-forge goes before a channel that only one line names.
        default = [Text(DEFAULT_CHANNEL, self.file.asked.file.origin)] if self.file.conda else []
        seen = set()
        for typed in (*self.file.declared.channels, *default, *named):
            if (channel := short_channel(typed)) not in seen and channel != "nodefaults":
                seen.add(channel)
                self._add_channel(Text(channel, typed.origin))
        self.into.conda += filter(None, map(self._translated, self.file.conda))
        # The cell's own axes say which Python and which CUDA it has.
        of_axes = ("python", *self._rules.imports.selectors, *self._rules.imports.cuda_namers)
        for line in map(read_conda_line, self.file.declared.conda_constraints):
            if is_among(line.name, of_axes):
                self.into.note(line.origin, f"the constraint {line} is ignored, since the cell's axes decide that")
            else:
                self.into.conda_constraints.append(line._replace(channel="").text)

    def _add_channel(self, channel: Text) -> None:
        if why := self._why_replaced(channel):
            # The edition files are frozen, so their wording is corrected here.
            why = why.replace("has stopped", "is discontinued")
            self.into.note(channel.origin, f"conda-forge and PyPI replace the channel {channel}, which {why}")
            channel = Text(DEFAULT_CHANNEL, channel.origin)
        if channel not in self.into.channels:
            self.into.channels.append(channel)

    def _why_replaced(self, channel: str) -> str | None:
        replaced = {} if self.file.asked.keep_channels else self._rules.imports.replaced_channels
        return next((why for why, names in replaced.items() if is_among(channel, names)), None)

    def _translated(self, line: CondaLine) -> CondaLine | None:
        channel = short_channel(line.channel)
        is_replaced = bool(self._why_replaced(channel))
        if why := self._why_left_out(line, is_replaced):
            self.into.note(line.origin, f"{line} {why}")
            return None
        names = {address: name for name, address in channels_by_name(map(str, self.into.channels)).items()}
        line = line._replace(channel="" if is_replaced or len(names) == 1 else names.get(channel, ""))
        if is_replaced and line.keys:
            line = line._replace(keys=())
        if not self.file.asked.keep_channels and (name := self._rules.imports.conda_names.get(line.name)):
            self.into.note(
                line.origin, f"{line.name} is replaced by {name}, in the build that the cell's `cuda` chooses"
            )
            line = line.in_any_build()._replace(name=name)
        if line.version and (cause := self._why_any_version(line)):
            self.into.note(line.origin, f"{line} is unpinned, since {cause}")
            return line.at("")
        return line

    def _why_left_out(self, line: CondaLine, is_replaced: bool) -> str | None:
        facts, cuda, python = self._rules.imports, self.into.cuda, self.into.axes["python"]
        is_exact = (self.file.declared.is_lock and not is_replaced) or self.file.asked.keep_channels
        project = self.file.project_of(line)
        if line.name == "python":
            typed = Text(f"=={line.pinned}.*" if line.pinned else line.version, line.origin)
            return None if admits_python(typed, python) else f"is replaced by the cell's Python {python}"
        if project in self._of_pip and project != "pip" and not self.file.is_export:
            if why := self._why_pip_wins(line, project):
                return why
            self.into.met_by_conda.add(project)
        if self.file.is_export and not is_exact and is_among(line.name, facts.base_packages):
            return "is a base package of the system that exported the file, so the solver chooses its own"
        if is_exact and "cuda" not in self.into.overruled:
            return None
        if is_among(line.name, facts.selectors):
            return f"is left out, since the cell's `cuda: {cuda or 'none'}` chooses the builds"
        is_part = is_among(line.name, facts.toolkit_parts)
        if not cuda and (is_part or self._rules.is_cuda_package(line.name)):
            return "is left out, since the cell has no CUDA"
        if cuda and major(cuda) < 12 and is_part:
            return "is left out, since conda-forge has CUDA 11's libraries in cudatoolkit; sources get their own nvcc"
        if cuda and major(cuda) >= 12 and line.name == "cudatoolkit":
            return f"is left out, since the cell's `cuda: {cuda}` chooses the libraries; cudatoolkit ends at 11.8"
        return None

    def _why_pip_wins(self, line: CondaLine, project: str) -> str | None:
        """Decide between a conda line and a pip line for the same project.

        Return a note if the pip line replaces the conda line, or None to keep the conda package.

        This imitates `conda env create`, where pip runs last and keeps conda's package if that satisfies its line.
        """
        lines, ours = self._of_pip[project], line.specifiers
        theirs = SpecifierSet(",".join(str(one.requirement.specifier) for one in lines if one.requirement))
        replaced = f"is replaced by pip's {lines[-1]}, as it does when conda installs the file"
        if not self._rules.imports.keeps_conda_ranges:
            return replaced
        if self.file.declared.is_conda_binding or ours is None or _is_within(ours, theirs):
            return None
        if (ours & theirs).is_unsatisfiable() or self.file.declared.is_lock:
            return replaced
        if line.channel and not self._why_replaced(short_channel(line.channel)):
            return None
        # The channel may have no version that is in both ranges. So take the package from PyPI, as pip would do then.
        if not _is_within(theirs, ours):
            self.into.constraints.append(Text(f"{project}{ours}", line.origin))
        return f"comes from PyPI, in a version that also meets pip's {lines[-1]}"

    def _why_any_version(self, line: CondaLine) -> str | None:
        is_for_cuda = self._rules.is_cuda_package(line.name) or is_among(line.name, self._rules.imports.toolkit_parts)
        if "cuda" in self.into.overruled and is_for_cuda:
            return f"the cell has CUDA {self.into.cuda}"
        for name in (name for name in self._rules.frameworks if name in self.into.overruled):
            framework = self._rules.frameworks[name]
            is_tied = name == "pytorch" and is_among(line.name, self._rules.imports.tied_to_torch)
            if is_tied or line.name == framework.conda or is_among(line.name, framework.packages):
                return f"the cell has `{name}: {series(self.into.axes[name])}`"
        return None


def _is_within(inner: SpecifierSet, outer: SpecifierSet) -> bool:
    """Return whether `outer` allows every version that `inner` allows.

    Return False for `===`, which `packaging` can't compare.
    """
    is_comparable = "===" not in f"{inner}{outer}"
    return is_comparable and SpecifierSet(str(inner), True).is_subset(SpecifierSet(str(outer), True))
