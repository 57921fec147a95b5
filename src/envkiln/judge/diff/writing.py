"""Puts a comparison into words: plain for a terminal, and Markdown for a pull request."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from envkiln.base.formatting import counted, size_text
from envkiln.cuda.kernels import Support
from envkiln.judge.diff.compare import CellDiff, Diff
from envkiln.judge.diff.hardware import GpuChange, Hardware
from envkiln.judge.diff.layers import Transfer
from envkiln.judge.fleet.verdict import Judgement, Verdict
from envkiln.model.changes import Change

_MOST_MARKDOWN = 60_000
"""GitHub takes 65,536 characters in a comment."""

Fact = tuple[str, str]


def plain_text(diff: Diff) -> str:
    lines = [f"{diff.old} → {diff.new}: {_summary(diff)}"]
    for cell in diff.cells:
        packages = [f"    {change.kind}: {change}" for change in cell.packages]
        lines += ["", _title(cell), *_aligned(list(_facts(cell))), *packages]
    if len(diff.cells) > 1 or (diff.cells and diff.pulls):
        lines += ["", "In all", *_aligned(_totals(diff))]
    return "\n".join(lines)


def markdown(diff: Diff) -> str:
    """The lists of packages get shorter until it fits in a comment."""
    rows = max((len(cell.packages) for cell in diff.cells), default=0)
    while len(text := "\n".join(_markdown_lines(diff, rows))) > _MOST_MARKDOWN and rows:
        rows //= 2
    return text


def _markdown_lines(diff: Diff, rows: int) -> Iterator[str]:
    yield from (f"## Images: {_escaped(diff.old)} → {_escaped(diff.new)}", "", f"{_summary(diff).capitalize()}.")
    if diff.cells:
        yield from ("", *_bullets(_totals(diff)))
    for cell in diff.cells:
        yield from ("", f"### {_escaped(_title(cell))}", "", *_bullets(list(_facts(cell))))
        if cell.packages:
            yield from ("", "<details><summary>Packages</summary>", "", "| Package | From | Old | New |", "|-|-|-|-|")
            for kind, name, old, new in cell.packages[:rows]:
                yield f"| {' | '.join(_escaped(text or '') for text in (name, kind, old, new))} |"
            if cell.packages[rows:]:
                yield from ("", f"And {len(cell.packages) - rows} more, which `envkiln diff` lists.")
            yield from ("", "</details>")


def _summary(diff: Diff) -> str:
    counts = Counter(cell.state for cell in diff.cells) + Counter(unchanged=len(diff.unchanged))
    return ", ".join(f"{counted(count, 'cell')} {state}" for state, count in counts.items()) or "no cells"


def _title(cell: CellDiff) -> str:
    is_renamed = cell.old_name not in (None, cell.version.name)
    return f"{cell.version.name} ({cell.version.platform}) " + (
        f"replaces {cell.old_name}" if is_renamed else cell.state
    )


def _facts(cell: CellDiff) -> Iterator[Fact]:
    if cell.state == "removed":
        return
    yield from _hardware(cell.hardware, is_new=cell.state == "added")
    yield "Push", transfer_text(cell.push)
    yield "Pull", transfer_text(cell.pull) + (", on a node that has the old image" if cell.old_name else "")
    if cell.state == "changed":
        yield "Packages", _package_counts(cell.packages)


def _hardware(hardware: Hardware, *, is_new: bool) -> Iterator[Fact]:
    old, new = hardware.old_driver, hardware.new_driver
    if old or new:
        was = "" if is_new else ", as before" if old == new else f" (was {old or 'none'})"
        yield "Driver", (f"{new} or later" if new else "none known") + was
    if old and new and not hardware.gpus:
        yield "GPUs", "the same"
    if lost := [change for change in hardware.gpus if change.new < change.old]:
        yield "GPUs lost", _gpus(lost)
    if gained := [change for change in hardware.gpus if change.new > change.old]:
        yield "GPUs gained", _gpus(gained)
    for node, was_judged, judged in hardware.nodes:
        yield (
            f"On {node.name}",
            f"{_verdict(was_judged)} → {_verdict(judged)}"
            + ("" if judged.verdict is Verdict.UNKNOWN else f": {judged.reason}"),
        )
    if (old or new) and not is_new:
        basis = "the toolkits' ranges, which packages may narrow; build both images to know"
        yield "Judged by", "the images' binaries" if hardware.is_from_binaries else basis


def _verdict(judged: Judgement) -> str:
    if judged.verdict is Verdict.UNKNOWN:
        return "may run" if judged.may_be_native else "may run through PTX"
    return judged.verdict.words


def _gpus(changes: Sequence[GpuChange]) -> str:
    def remark(change: GpuChange) -> str:
        if change.new is Support.PTX:
            return "only through PTX: "
        return "now with machine code: " if (change.old, change.new) == (Support.PTX, Support.NATIVE) else ""

    groups = groupby(sorted(changes, key=remark), key=remark)
    return "; ".join(words + ", ".join(change.gpu.name for change in group) for words, group in groups)


def _totals(diff: Diff) -> list[Fact]:
    pulls = ((f"Each {node} node pulls", transfer_text(transfer)) for node, transfer in diff.pulls.items())
    return [("Push", transfer_text(diff.push)), *pulls]


def transfer_text(transfer: Transfer) -> str:
    if not transfer.layers:
        return "nothing"
    text = f"{'' if transfer.is_exact else 'about '}{size_text(transfer.size)} in {counted(transfer.layers, 'layer')}"
    return text + (f", not counting {transfer.unsized} that only a build can measure" if transfer.unsized else "")


def _package_counts(changes: Sequence[Change]) -> str:
    counts = Counter(
        "changed" if change.old and change.new else "added" if change.new else "removed" for change in changes
    )
    return ", ".join(f"{count} {state}" for state, count in sorted(counts.items())) or "the same versions"


def _aligned(facts: Sequence[Fact]) -> list[str]:
    width = max((len(label) for label, _ in facts), default=0)
    return [f"  {label:{width}}  {text}" for label, text in facts]


def _bullets(facts: Sequence[Fact]) -> list[str]:
    return [f"- **{_escaped(label)}:** {_escaped(text)}" for label, text in facts]


def _escaped(text: str) -> str:
    """Debian's versions hold ~, conda's builds hold _, and a lock in a pull request may hold anything."""
    return re.sub(r"[\\`*_~|\[\]<>&#$!]", r"\\\g<0>", " ".join(text.split()))
