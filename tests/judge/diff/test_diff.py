import json
import subprocess

import pytest
from markdown_it import MarkdownIt

from envkiln.judge.diff.layers import LayerEstimate, to_pull, to_push
from envkiln.model.lock import Lock
from envkiln.model.lock_file import read_lock
from envkiln.model.release import Release, ReleasedImage, ReleasedLayer, write_release
from support.advisories import conda
from support.gpu_cells import put_built
from support.workspace import CHECKOUT

LOCKS = CHECKOUT / "environments" / "locks" / "train"
CUDA_11_3 = LOCKS / "pytorch1.11-py3.9-cuda11.3.amd64.json"
CUDA_11_8 = LOCKS / "pytorch2.3-py3.11-cuda11.8.amd64.json"
CUDA_12_4 = LOCKS / "pytorch2.5-py3.11-cuda12.4.amd64.json"


def git(workspace, *words):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *who, *words], cwd=workspace.path, check=True, capture_output=True, text=True).stdout


def commit(workspace):
    for words in (["init"], ["add", "environments"], ["commit", "-m", "a state"]):
        git(workspace, *words)


def release_of(workspace, name, cell="*"):
    project = workspace.project
    cell = project.cell(cell)
    image = project.images.last(cell)
    layers = tuple(ReleasedLayer(digest=layer.digest, size=layer.size) for layer in image.layers)
    lock = project.locks.current(cell)
    released = ReleasedImage(cell=cell.name, platform=lock.platform, digest=image.digest, layers=layers, lock=lock)
    write_release(path := workspace.path / f"{name}.json", Release(version=name, images=(released,)))
    return path, image


def release_of_locks(path, *locks):
    images = (
        ReleasedImage(cell=lock.cell, platform=lock.platform, digest="", lock=lock) for lock in map(read_lock, locks)
    )
    write_release(path, Release(images=tuple(images)))
    return path


def test_bytes_are_those_of_the_built_images_between_revisions_and_between_releases(made_up, repository):
    for name in ("six", "idna"):
        repository.wheel(name)
    made_up.extend("pip: [six]")
    made_up.envkiln("lock")
    made_up.write("fleet.yaml", "nodes: {cpu: {}, arm: {cpu: arm64}}")
    commit(made_up)
    assert made_up.json("diff")["cells"] == []
    made_up.envkiln("build")
    first, old = release_of(made_up, "1")
    made_up.edit("[six]", "[six, idna]")
    assert "stale lock" in made_up.envkiln("diff").stderr
    made_up.envkiln("build")
    second, new = release_of(made_up, "2")

    pushed = sum(blob.size for blob in new.layers if blob.digest not in {layer.digest for layer in old.layers})
    kept = next(
        at for at, pair in enumerate(zip(old.layers, new.layers, strict=False)) if pair[0].digest != pair[1].digest
    )
    pulled = sum(layer.size for layer in new.layers[kept:])
    assert 0 < pushed <= pulled < new.size
    status = git(made_up, "status", "--short")
    for sides in ([], [first, second], [first]):
        diff = made_up.json("diff", *sides)
        (cell,) = diff["cells"]
        assert [(package["name"], package["old"]) for package in cell["packages"]] == [("idna", None)]
        assert (diff["push"]["bytes"], cell["pull"]["bytes"], diff["push"]["exact"]) == (pushed, pulled, True)
        assert {node: pull["bytes"] for node, pull in diff["pull"].items()} == {"cpu": pulled, "arm": 0}
    assert git(made_up, "status", "--short") == status


def test_a_change_outside_the_lock_is_seen_and_unbuilt_sizes_are_estimates(made_up):
    made_up.envkiln("lock")
    commit(made_up)
    made_up.extend("files: {/etc/never-built: {text: hello}}")
    commit(made_up)
    (cell,) = made_up.json("diff", "HEAD~1", "HEAD")["cells"]
    assert (cell["packages"], cell["push"]["exact"]) == ([], False)
    assert 0 < cell["push"]["bytes"] < 1_000_000


def test_a_revision_whose_matrix_is_broken_is_compared_by_its_locks(made_up):
    made_up.envkiln("lock")
    matrix = made_up.matrix.read_text()
    made_up.write("matrix.yaml", "environments: [")
    commit(made_up)
    made_up.write("matrix.yaml", matrix)
    done = made_up.envkiln("diff")
    assert "1 cell unchanged" in done.stdout
    assert "locks of HEAD alone" in done.stderr


def test_a_version_names_the_release_and_only_chosen_cells_draw_warnings(workspace):
    workspace.write(
        "matrix.yaml", "environments: {train: {python: 3.9, cuda: 11.3, pytorch: 1.11}, other: {python: 3.12}}"
    )
    lock = read_lock(CUDA_11_3)
    workspace.write(f"locks/train/{CUDA_11_3.name}", CUDA_11_3.read_bytes())
    released = ReleasedImage(cell=lock.cell, platform=lock.platform, digest="", lock=lock)
    write_release(workspace.path / "build/release.json", Release(version="2026.1", images=[released]))
    done = workspace.envkiln("diff", "2026.1", "--cell=train", "--json")
    assert json.loads(done.stdout)["old"] == "release 2026.1"
    [warning] = done.stderr.splitlines()
    assert f"{lock.cell} has a stale lock" in warning
    assert "other:py3.12-cpu has no lock" in workspace.envkiln("diff", "2026.1").stderr


def test_an_upgrade_in_gpus_drivers_and_nodes(workspace):
    workspace.write("fleet.yaml", "nodes: {t4: {gpu: T4, driver: 470}, a100: {gpu: A100, driver: 535}}")
    diff = workspace.json("diff", CUDA_11_3, CUDA_12_4)
    (cell,) = diff["cells"]
    assert cell["driver"] == {"old": "450.80.02", "new": "525"}
    assert [change["gpu"] for change in cell["gpus_lost"]] == ["K80"]
    assert {"gpu": "H100", "sm": 90, "old": "ptx", "new": "native"} in cell["gpus_gained"]
    assert [(node["node"], node["new"]) for node in cell["nodes"]] == [("t4", "wont-run")]
    assert diff["pull"]["t4"]["bytes"] == 0
    assert "no longer runs on t4; packages: " in workspace.envkiln("diff", CUDA_11_3, CUDA_12_4).stdout.splitlines()[1]
    assert diff["pull"]["a100"]["bytes"] >= diff["push"]["bytes"] > 2e9


def test_binaries_show_a_gpu_that_the_toolkit_still_has(workspace):
    workspace.write("matrix.yaml", "environments: {a: {cuda: 12.9, python: 3.12, pytorch: [2.8, 2.10]}}")
    put_built(workspace, "*2.8*", code=[70, 80])
    put_built(workspace, "*2.10*", code=[75, 80])
    sides = [release_of(workspace, version, f"*{version}*")[0] for version in ("2.8", "2.10")]
    (cell,) = workspace.json("diff", *sides)["cells"]
    assert (cell["gpus_from"], cell["gpus_gained"]) == ("binaries", [])
    assert [change["gpu"] for change in cell["gpus_lost"]] == ["V100"]


def test_a_renamed_cell_is_paired_with_the_nearest_that_is_gone(workspace):
    old = release_of_locks(workspace.path / "old.json", CUDA_11_3, CUDA_11_8)
    new = release_of_locks(workspace.path / "new.json", CUDA_12_4)
    cells = [(cell["cell"][-4:], cell["was"][-4:], cell["state"]) for cell in workspace.json("diff", old, new)["cells"]]
    assert cells == [("12.4", "11.8", "changed"), ("11.3", "11.3", "removed")]
    assert len(workspace.json("diff", old, new, "--cell", "*11.8")["cells"]) == 1


def test_markdown_keeps_a_lock_s_text_as_text(workspace):
    lock = json.loads(CUDA_11_3.read_text())
    lock["debian"][0]["version"] = version = "1~a~ | <img src=x> *b* _c_ `d` [e](f) &amp; \\"
    (changed := workspace.path / "changed.json").write_text(json.dumps(lock))
    text = workspace.envkiln("diff", CUDA_11_3, changed, "--markdown").stdout
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    cells = [tokens[at + 1].children for at, token in enumerate(tokens) if token.type == "td_open"]
    assert [(cell.type, cell.content) for cell in cells[3]] == [("text", version)]
    assert len(cells) == 10


def test_markdown_fits_in_a_comment(workspace):
    lock = json.loads(CUDA_11_3.read_text())
    lock["pypi"] += [lock["pypi"][0] | {"name": f"package-number-{number}"} for number in range(3000)]
    (changed := workspace.path / "changed.json").write_text(json.dumps(lock))
    text = workspace.envkiln("diff", CUDA_11_3, changed, "--markdown").stdout
    assert len(text) < 65_536
    assert "3000 added" in text
    assert "more, which `envkiln diff --all-changes` lists" in text
    assert "package-number-2999" in workspace.envkiln("diff", CUDA_11_3, changed, "--markdown", "--all-changes").stdout


def test_markdown_of_many_cells_fits_and_says_a_shared_change_once(workspace):
    def release(version):
        template = Lock(format=1, cell="", platform="linux/amd64", spec="0" * 64, os="debian-12")
        locks = (
            template.model_copy(
                update={
                    "cell": f"{'e' * 90}{number}:py3.12-cpu",
                    "conda": (conda("zlib", version, build=f"b{number}"),),
                }
            )
            for number in range(300)
        )
        images = tuple(ReleasedImage(cell=lock.cell, platform=lock.platform, digest="", lock=lock) for lock in locks)
        write_release(path := workspace.path / f"{version}.json", Release(images=images))
        return path

    text = workspace.envkiln("diff", release("1.0"), release("2.0"), "--markdown").stdout
    assert len(text) < 65_536
    (row,) = (line for line in text.splitlines() if "zlib" in line)
    assert "300 cells" in row
    assert "more cells" in text.splitlines()[-1]


def test_a_registry_shares_any_layer_and_a_node_only_those_on_the_same_base():
    a, b, c, new = (
        LayerEstimate(f"sha256:{name}", size) for name, size in zip("abcn", (1, 10, 100, 1000), strict=True)
    )
    images, held = [(a, new, c), (a, new)], [(a, b, c)]
    assert (to_push(images, held).size, to_pull(images, held).size) == (1000, 1100)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["no-such-thing", CUDA_11_3], "neither a file nor a git revision"),
        ([CHECKOUT / "Makefile", CUDA_11_3], "not valid JSON"),
        ([CHECKOUT / "environments" / "matrix.schema.json", CUDA_11_3], "not a release manifest"),
        ([LOCKS, CUDA_11_3], "is a folder"),
        ([CUDA_11_3, CUDA_11_8, "--cell", "other"], "no cell in the old or the new version matches"),
    ],
)
def test_bad_input(workspace, words, cause):
    assert cause in workspace.envkiln("diff", *words, status=2).stderr
