"""The order in which `lock` and `diff` tell changes."""

import pytest

from envkiln.lock.ranking import change_lines, in_one_line, ranked
from envkiln.lock.requested import requested_in
from envkiln.model.changes import Change
from envkiln.model.lock import Lock
from support.advisories import conda, provided, wheel


@pytest.mark.parametrize(
    ("kind", "old", "new", "marks"),
    [
        ("pypi", "1.26.4", "2.0.0", ["major"]),
        ("pypi", "1.9", "1.10", []),
        ("pypi", "0.9.1", "0.10", ["major"]),
        ("pypi", "0.9.1", "0.9.2", []),
        ("pypi", "2.0", "1.9", ["major", "downgrade"]),
        ("pypi", "2.1.0", "2.1", []),
        ("pypi", "2.5.1+cu124", "2.5.0+cu124", ["downgrade"]),
        ("pypi", "2024.12.1", "2025.1.0", []),
        ("conda", "1!2.0 h1_0", "1!3.0 h1_0", ["major"]),
        ("conda", "2.0 cpu_1", "2.0 cuda_0", []),
        ("debian", "1:2.39.5-0+deb12u1", "1:2.39.5-0+deb12u2", []),
        ("debian", "2024b-1", "2025a-1", []),
        ("debian", "9.1-1", "1:3.0-1", ["major"]),
        ("source", "flash_attn-2.8.3.tar.gz", "flash_attn-3.0.tar.gz", ["major"]),
        ("source", "9" + "a" * 39, "1" + "b" * 39, []),
        ("model", "9abc (1.0 MB)", "1abc (1.0 MB)", []),
        ("pypi", "9" * 5000, "odd", []),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_major(kind, old, new, marks):
    (one,) = ranked([Change(kind, "a", old, new)], ())
    assert one.marks == marks


def test_hundreds_of_changes_take_a_screen_and_neither_group_hides_the_other():
    patches = [Change("pypi", f"a{number}", "1.0", "1.1") for number in range(400)]
    changes = [*patches, Change("conda", "zlib", "1.3 0", "2.0 0"), Change("base", "base", "sha256:1", "sha256:2")]
    in_order = ranked(changes, {change[:2] for change in patches[300:]})
    lines = list(change_lines(in_order))
    assert [line.split()[1] for line in (*lines[:2], lines[-2])] == ["the", "a300", "zlib"]
    assert len(lines) == 22
    assert lines[-1].startswith("and 381 changed (81 requested)")
    assert len(list(change_lines(in_order, everything=True))) == 402
    assert len(in_one_line(in_order)) < 200


def test_a_lock_with_no_lines_takes_what_nothing_needs_as_requested():
    lock = Lock(
        format=1,
        cell="a:py3.12-cpu",
        platform="linux/amd64",
        spec="0" * 64,
        os="debian-12",
        conda=(conda("git", "1", depends=("zlib >=1",)), conda("zlib", "1"), conda("py-six", "1")),
        provided=(provided("six", "1", "py-six"),),
        pypi=(wheel("app", "1", needs=("six", "idna")), wheel("idna", "1")),
    )
    assert {name for _, name in requested_in(lock)} & lock.names == {"git", "app"}


def test_lock_and_diff_put_what_the_cell_asks_for_and_major_changes_first(made_up, repository):
    def release(patch, major):
        repository.conda_python("native", patch)
        repository.wheel("zapp", patch, requires=["aaa", "mmm"])
        repository.wheel("aaa", patch)
        repository.wheel("mmm", major)

    release("1.0", "1.0")
    made_up.extend("pip: [zapp]\nconda: [native]")
    made_up.envkiln("lock")
    (old := made_up.path / "old.json").write_bytes(made_up.lock_file.read_bytes())
    release("1.1", "2.0")
    for text in (made_up.envkiln("lock", "--update").stdout, made_up.envkiln("diff", old).stdout):
        assert [line.split()[1] for line in text.splitlines()[1:] if "→" in line] == ["native", "zapp", "mmm", "aaa"]
    (cell,) = made_up.json("diff", old, made_up.lock_file)["cells"]
    assert [one["name"] for one in cell["packages"]] == ["native", "aaa", "mmm", "zapp"]
    marks = [(one["name"], *one["marks"]) for one in cell["notable"]]
    assert marks == [("native", "requested"), ("zapp", "requested"), ("mmm", "major")]
