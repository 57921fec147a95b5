"""A file beside the matrix that is misnamed never counts as absent."""

import pytest


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        *((f"{stem}.yml", f"{stem}.yaml") for stem in ("scan", "audit", "fleet", "needs", "cloud")),
        *((name, "scan.yaml") for name in ("Scan.yaml", "SCAN.YML", "scan.yaml.txt")),
        ("features/Jit.yaml", "jit.yaml"),
        ("features/jit.YAML", "jit.yaml"),
        ("profiles/Ray.yml", "ray.yaml"),
        ("Features/jit.yaml", "features"),
    ],
)
def test_another_spelling_is_refused(made_up, name, meant):
    made_up.write(name, "")
    assert f"rename it to {meant}" in made_up.envkiln("list", status=2).stderr


@pytest.mark.parametrize("stem", ["scan", "features/own"])
def test_a_second_file_of_one_name_is_refused(made_up, stem):
    made_up.write(f"{stem}.yaml", "")
    made_up.write(f"{stem}.yml", "")
    assert "merge it into" in made_up.envkiln("list", status=2).stderr


@pytest.mark.parametrize("name", ["scan.yaml", "fleet.yaml", "features", "profiles/ray.yaml"])
def test_a_link_that_leads_nowhere_is_refused(made_up, name):
    (path := made_up.write(name, "")).unlink()
    path.symlink_to("../site/policy")
    assert "is a link to ../site/policy" in made_up.envkiln("list", status=2).stderr


def test_a_lock_that_leads_nowhere_is_not_solved_anew(made_up):
    (path := made_up.write("locks/fake/py3.12-cpu.amd64.json", "")).unlink()
    path.symlink_to("gone.json")
    assert "broken symbolic link" in made_up.envkiln("lock", status=2).stderr


def test_commands_that_skip_the_matrix_refuse_too(made_up, registry):
    for _ in range(2):
        made_up.envkiln("build")
    made_up.write("cloud.yml", "")
    for words in (["build"], ["release", "retire", "--registry", registry.address, "--keep", "1", "--yes"]):
        assert "rename it to cloud.yaml" in made_up.envkiln(*words, status=2, env=registry.env).stderr


def test_a_misnamed_matrix_is_pointed_out(made_up):
    made_up.matrix.rename(made_up.matrix.with_suffix(".yml"))
    assert "rename it to matrix.yaml" in made_up.envkiln("list", status=2).stderr


def test_other_files_are_left_alone(made_up):
    made_up.write("features/own.yml", "env: {A: b}")
    made_up.extend("features: [own]")
    for name in ("scan.json", "environment.yml", "matrix.yml", "features/README.md"):
        made_up.write(name, "")
    made_up.envkiln("list")
    made_up.envkiln("list", "-f", made_up.matrix.rename(made_up.matrix.with_name("cloud.yml")))
