"""Formats a comparison: as plain text for a terminal, or as Markdown for a pull request."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from envkiln.base.formatting import counted, listed, size_text
from envkiln.cuda.kernels import Support
from envkiln.judge.diff.compare import CellDiff, Diff
from envkiln.judge.diff.hardware import GpuChange, Hardware
from envkiln.judge.diff.layers import Transfer
from envkiln.judge.fleet.verdict import Judgement, Verdict
from envkiln.lock.ranking import RankedChange, change_lines, counts_by_state, counts_of_rest, shown_and_rest
from envkiln.model.changes import Change

_MOST_MARKDOWN = 60_000
"""The size limit for Markdown. GitHub allows 65,536 characters in a comment."""
_WIDEST_TEXT = 120
_COLUMNS = ("Package", "From", "Old", "New", "Note")
_LISTED = "which `envkiln diff --all-changes` lists"

Fact = tuple[str, str]


def plain_text(diff: Diff, *, everything: bool = False) -> str:
    """Format a diff for a terminal: one line for each cell, then each cell's details.

    What stayed the same is included only if `everything` is true.
    """
    lines = [f"{diff.old} → {diff.new}: {_summary(diff)}", *(f"  {_headline(cell)}" for cell in diff.cells)]
    for cell in (cell for cell in diff.cells if cell.state != "removed"):
        facts = [fact for fact in _facts(cell, with_unchanged=everything) if fact[0] != "Packages"]
        packages = [f"    {line}" for line in change_lines(cell.ranked, everything=everything)]
        lines += ["", f"{cell.version.name} ({cell.version.platform})", *_aligned(facts), *packages]
    if len(diff.cells) > 1 or (diff.cells and diff.pulls):
        lines += ["", "In total", *_aligned(_totals(diff))]
    return "\n".join(lines)


def _headline(cell: CellDiff) -> str:
    lost = [one.node.name for one in cell.hardware.nodes if one.new.verdict is Verdict.WONT_RUN]
    parts = [f"no longer runs on {listed(lost)}"] if lost else []
    if cell.state == "changed":
        parts.append(f"packages: {counts_by_state(cell.ranked) or 'the same versions'}")
    return "; ".join([_title(cell), *parts])


def markdown(diff: Diff, *, everything: bool = False) -> str:
    """Return the comparison as Markdown.

    To fit in a comment, first shorten each cell's package list, then drop cells.
    """
    head = "\n".join(_markdown_head(diff))
    rows, cells = max((len(cell.ranked) for cell in diff.cells), default=0), len(diff.cells)
    while True:
        text = "\n".join([head, *_markdown_cells(diff.cells, cells, rows)])
        if everything or len(text) <= _MOST_MARKDOWN or not cells:
            return text
        rows, cells = (rows * 3 // 4, cells) if rows else (0, cells * 3 // 4)


def _markdown_head(diff: Diff) -> Iterator[str]:
    yield from (f"## Images: {_escaped(diff.old)} → {_escaped(diff.new)}", "", f"{_summary(diff).capitalize()}.")
    if diff.cells:
        yield from ("", *_bullets(_totals(diff)))
    # Most cells of a matrix share most changes, so list each change once.
    cells_by_change = defaultdict(list)
    for cell in diff.cells:
        for one in (one for one in cell.ranked if one.is_notable):
            cells_by_change[_without_builds(one)].append(cell.version.name)
    shown, rest = shown_and_rest(sorted(cells_by_change, key=lambda one: one.order))
    if not shown:
        return
    yield from ("", "### Major changes and requested packages", "")
    if len(diff.cells) > 1:
        yield from _table((*_COLUMNS, "In"), ((*_row(one), _places(cells_by_change[one])) for one in shown))
    else:
        yield from _table(_COLUMNS, map(_row, shown))
    if rest:
        yield from ("", f"And {counts_of_rest(rest)}.")


def _places(cells: Sequence[str]) -> str:
    return cells[0] if len(cells) == 1 else counted(len(cells), "cell")


def _markdown_cells(cells: Sequence[CellDiff], most_cells: int, most_rows: int) -> Iterator[str]:
    for cell in cells[:most_cells]:
        yield from ("", f"### {_escaped(_title(cell))}", "", *_bullets(list(_facts(cell))))
        if cell.ranked and most_rows:
            table = _table(_COLUMNS, map(_row, cell.ranked[:most_rows]))
            yield from ("", "<details><summary>Packages</summary>", "", *table)
            if cell.ranked[most_rows:]:
                yield from ("", f"And {len(cell.ranked) - most_rows} more, {_LISTED}.")
            yield from ("", "</details>")
    if cells[most_cells:]:
        yield from ("", f"And {counted(len(cells) - most_cells, 'more cell')}, {_LISTED}.")
    elif not most_rows and any(cell.ranked for cell in cells):
        yield from ("", f"There is no room for each cell's packages, {_LISTED}.")


def _without_builds(one: RankedChange) -> RankedChange:
    """Remove the build strings from a conda change.

    conda has a build for each Python, so one new version would otherwise look like several changes.
    """
    kind, name, old, new = one.change
    if kind != "conda" or one.state == "rebuilt":
        return one
    return one._replace(change=Change(kind, name, old and old.partition(" ")[0], new and new.partition(" ")[0]))


def _row(one: RankedChange) -> tuple[str, ...]:
    kind, name, old, new = one.change.brief()
    return name, kind, old or "", new or "", ", ".join(one.marks)


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield from (f"| {' | '.join(columns)} |", "|-" * len(columns) + "|")
    for row in rows:
        texts = (text if len(text) <= _WIDEST_TEXT else f"{text[:_WIDEST_TEXT]}…" for text in row)
        yield f"| {' | '.join(map(_escaped, texts))} |"


def _summary(diff: Diff) -> str:
    counts = Counter(cell.state for cell in diff.cells) + Counter(unchanged=len(diff.unchanged))
    return ", ".join(f"{counted(count, 'cell')} {state}" for state, count in counts.items()) or "no cells"


def _title(cell: CellDiff) -> str:
    is_renamed = cell.old_name not in (None, cell.version.name)
    return f"{cell.version.name} ({cell.version.platform}) " + (
        f"replaces {cell.old_name}" if is_renamed else cell.state
    )


def _facts(cell: CellDiff, *, with_unchanged: bool = True) -> Iterator[Fact]:
    if cell.state == "removed":
        return
    yield from _hardware(cell.hardware, is_new=cell.state == "added", with_unchanged=with_unchanged)
    yield "Push", transfer_text(cell.push)
    yield "Pull", transfer_text(cell.pull) + (", on a node that has the old image" if cell.old_name else "")
    if cell.state == "changed":
        yield "Packages", counts_by_state(cell.ranked) or "the same versions"


def _hardware(hardware: Hardware, *, is_new: bool, with_unchanged: bool) -> Iterator[Fact]:
    old, new = hardware.old_driver, hardware.new_driver
    if (old or new) and (with_unchanged or old != new):
        was = "" if is_new else ", as before" if old == new else f" (was {old or 'none'})"
        yield "Driver", (f"{new} or later" if new else "none known") + was
    if old and new and not hardware.gpus and with_unchanged:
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
        basis = "what each CUDA toolkit supports; packages may support fewer GPUs, so build both images to be sure"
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
    return text + (f", not counting {transfer.unsized} whose size is unknown until a build" if transfer.unsized else "")


def _aligned(facts: Sequence[Fact]) -> list[str]:
    width = max((len(label) for label, _ in facts), default=0)
    return [f"  {label:{width}}  {text}" for label, text in facts]


def _bullets(facts: Sequence[Fact]) -> list[str]:
    return [f"- **{_escaped(label)}:** {_escaped(text)}" for label, text in facts]


def _escaped(text: str) -> str:
    """Escape text for Markdown.

    Debian's versions contain ~, conda's builds contain _, and a lock in a pull request may contain anything.
    """
    return re.sub(r"[\\`*_~|\[\]<>&#$!]", r"\\\g<0>", " ".join(text.split()))
