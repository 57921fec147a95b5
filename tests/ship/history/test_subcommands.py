from envkiln.model.release import Release, ReleasedImage, update_release


def test_a_cell_that_is_named_like_a_subcommand_is_still_shown(workspace):
    images = [
        ReleasedImage(cell=f"{name}:py3.12-cpu", platform="linux/amd64", digest="sha256:0")
        for name in ("find", "retire")
    ]
    update_release(workspace.path / "build/release.json", Release(images=images))
    assert [image["cell"] for image in workspace.json("release", "retire")["images"]] == ["retire:py3.12-cpu"]
    assert len(workspace.json("release", "find", "retire")["images"]) == 2
    for words in (["retire", "--keep=1"], ["--json", "find", "urllib3"], ["rollback"]):
        assert "give --registry" in workspace.envkiln("release", *words, status=2).stderr
    assert "--keep N" in workspace.envkiln("release", "retire", "--registry=r.example", status=2).stderr


def test_a_file_that_is_named_must_be_there(workspace):
    for flag in ("-f", "--release"):
        done = workspace.envkiln("release", flag, "list", "retire", "--keep=1", "--yes", status=2)
        assert "list" in done.stderr and "--registry" not in done.stderr
