import shutil

import pytest

from support.gpu_cells import put_built
from support.workspace import CHECKOUT

MATRIX = """\
environments:
  train:
    include:
      - {cuda: none, python: 3.12, pytorch: 2.10}
      - {cuda: 11.3, python: 3.9, tensorflow: 2.6}
      - {cuda: 11.3, python: 3.9, pytorch: 1.11}
      - {cuda: 11.8, python: 3.11, pytorch: 2.3}
      - {cuda: 12.4, python: 3.11, pytorch: 2.5}
      - {cuda: 13.0, python: 3.12, pytorch: 2.14}
"""
FLEET = """\
nodes:
  v100: {gpu: V100, driver: 580.65.06}
  t4: {instance: g4dn.xlarge, driver: 470.256.02}
  a100: {gpu: A100, driver: 580}
  h100: {gpu: H100, driver: 580}
  cpu: {}
"""
CPU, CUDA_11_3 = "train:pytorch2.10-py3.12-cpu", "train:pytorch1.11-py3.9-cuda11.3"
CUDA_11_8, CUDA_12 = "train:pytorch2.3-py3.11-cuda11.8", "train:pytorch2.5-py3.11-cuda12.4"
CUDA_13 = "train:pytorch2.14-py3.12-cuda13.0"


@pytest.fixture
def project(workspace):
    workspace.write("matrix.yaml", MATRIX)
    workspace.write("fleet.yaml", FLEET)
    return workspace


def outcomes(workspace, *words, status=0):
    return {(verdict["cell"], verdict["node"]): verdict for verdict in workspace.json("check", *words, status=status)}


def test_verdicts_and_nearest_cells_before_any_lock_or_build(project):
    found = outcomes(project, status=1)
    assert len(found) == 6 * 5
    for cell, node, verdict, words, nearest in [
        (CUDA_13, "v100", "wont-run", "needs sm 75", CUDA_12),
        (CUDA_12, "t4", "wont-run", "needs driver 525", CUDA_11_8),
        (CUDA_11_3, "h100", "unknown", "at best through PTX", CUDA_11_8),
        (CUDA_11_3, "a100", "unknown", "fits the GPU and the driver", None),
        (CUDA_12, "cpu", "wont-run", "no GPU", CPU),
        (CPU, "h100", "runs", "CPU only", None),
    ]:
        outcome = found[cell, node]
        assert (outcome["verdict"], outcome["nearest"] and outcome["nearest"]["cell"]) == (verdict, nearest)
        assert words in outcome["reason"]


def test_only_refusals_that_nobody_excepted_fail(project):
    failed = project.envkiln("check", status=1).stderr
    assert f"{CUDA_13} won't run on v100, t4\n" in failed
    assert f"{CUDA_12} won't run on t4\n" in failed
    project.write(
        "fleet.yaml", "nodes: {v100: {gpu: V100, driver: 580, except: ['*13.0', nosuch]}, a: {gpu: L4, driver: 580}}"
    )
    passed = project.envkiln("check", "--allow-unknown")
    assert "(excepted)" in passed.stdout
    assert "'nosuch' matches no cell" in passed.stderr
    assert (
        "runs on none of the node types (v100)"
        in project.envkiln("check", "--cuda", "13.0", "--node", "v*", status=1).stderr
    )


def test_unknown_is_no_pass_unless_it_is_allowed(project):
    said = project.envkiln("check", CUDA_11_8, status=1).stderr
    assert f"{CUDA_11_8} is not known to run on v100, t4, a100, h100\n" in said and "won't run" not in said
    assert not project.envkiln("check", CUDA_11_8, "--allow-unknown").stderr
    assert "won't run on t4" in project.envkiln("check", CUDA_12, "--allow-unknown", status=1).stderr
    project.write("fleet.yaml", "nodes: {a: {gpu: A100, driver: 580, except: train}}")
    project.envkiln("check", CUDA_11_8, status=1)
    put_built(project, CUDA_11_8, code=[80])
    project.envkiln("check", CUDA_11_8)


def test_with_no_cell_to_suggest_it_names_the_toolkits_that_fit(project):
    project.write("matrix.yaml", "environments: {a: {python: 3.12, cuda: 12.4}}")
    assert "CUDA 10.0 to 11.8 fits this node" in project.envkiln("check", "--node", "t4", status=1).stdout


def test_no_toolkit_fits_a_node_whose_driver_cannot_drive_its_gpu(project):
    project.write("matrix.yaml", "environments: {a: {python: 3.12, cuda: 12.4}}")
    project.write("fleet.yaml", "nodes: {b200: {gpu: B200, driver: 535}}")
    printed = project.envkiln("check", status=1).stdout
    assert "needs driver 570" in printed and "fits this node" not in printed


def test_a_node_is_judged_by_the_image_for_its_platform(project):
    both, one = "{python: 3.12, platform: [linux/amd64, linux/arm64]}", "{python: 3.12}"
    project.write("matrix.yaml", f"environments: {{both: {both}, one: {one}}}")
    project.write("fleet.yaml", "nodes: {graviton: {instance: c7g.large}}")
    first, second = outcomes(project, status=1).values()
    assert (first["verdict"], first["platform"]) == ("runs", "linux/arm64")
    assert (second["verdict"], second["nearest"]["cell"]) == ("wont-run", "both:py3.12-cpu")


@pytest.mark.parametrize(("own", "other"), [("amd64", "arm64"), ("arm64", "amd64")])
def test_a_cell_need_not_run_on_a_node_of_another_architecture(project, own, other):
    project.write("matrix.yaml", f"environments: {{a: {{python: 3.12, platform: linux/{own}}}}}")
    project.write("fleet.yaml", f"nodes: {{own: {{cpu: {own}}}, other: {{cpu: {other}}}}}")
    passed = project.envkiln("check")
    assert passed.stdout.splitlines()[0] == f"a:py3.12-cpu  runs on own; not meant for other ({other})"
    assert f"warning: no cell of the matrix runs on the node type other; to use it, add linux/{other}" in passed.stderr
    pair = outcomes(project)["a:py3.12-cpu", "other"]
    assert (pair["verdict"], pair["other_architecture"]) == ("wont-run", True)

    failed = project.envkiln("check", "--node", "other", "--allow-unknown", status=1)
    assert failed.stderr.splitlines()[-2:] == [
        "error: a:py3.12-cpu runs on none of the node types (other)",
        f"hint: add linux/{other} to the environment's `platform`, or check a node type with `cpu: {own}`",
    ]
    assert f"the image is for linux/{own}" in failed.stdout


def test_a_gpu_cell_needs_a_gpu_node_of_its_own_architecture(project):
    project.write("matrix.yaml", "environments: {a: {python: 3.12, cuda: 12.4}}")
    others = "cpu: {}, gh200: {gpu: H100, cpu: arm64, driver: 580}"
    project.write("fleet.yaml", f"nodes: {{{others}}}")
    said = project.envkiln("check", "--allow-unknown", status=1).stderr
    assert "runs on none of the node types (cpu, gh200)" in said and "`except`" not in said
    project.write("fleet.yaml", f"nodes: {{{others}, a100: {{gpu: A100, driver: 580}}}}")
    assert "is not known to run on a100\n" in project.envkiln("check", status=1).stderr
    put_built(project, "a:py3.12-cuda12.4", code=[80])
    assert "no GPU cell of the matrix runs on the node type gh200" in project.envkiln("check").stderr


def test_a_cell_for_both_architectures_must_run_on_both(project):
    both = "{python: 3.12, compression: zstd, platform: [linux/amd64, linux/arm64]}"
    project.write("matrix.yaml", f"environments: {{a: {both}}}")
    project.write("fleet.yaml", "nodes: {new: {runtime: docker 27}, old: {cpu: arm64, runtime: docker 20.10}}")
    assert "won't run on old\n" in project.envkiln("check", status=1).stderr


def test_routine_verdicts_and_node_details_need_verbose(project):
    brief, full = (project.envkiln("check", CPU, *flags).stdout for flags in ([], ["-v"]))
    assert brief.splitlines()[0] == f"{CPU}  runs on v100, t4, a100, h100, cpu"
    assert "5 routine verdicts" in brief and "CPU only" not in brief and "580.65.06" not in brief
    assert "CPU only" in full and "580.65.06" in full


def test_a_cuda_cell_without_gpu_code_says_so_without_verbose(project):
    put_built(project, CUDA_12, code=[80], add=lambda root: (root.path / "usr/lib/libops.so").unlink())
    assert "the image has no GPU code" in project.envkiln("check", CUDA_12, "--node", "a100").stdout


def test_a_built_image_is_judged_by_its_binaries_until_its_lock_changes(project):
    put_built(project, CUDA_11_3, code=[75, 80], ptx=[75])
    put_built(project, CUDA_11_8, code=[70, 80, 90])
    found = outcomes(project, CUDA_11_3, CUDA_11_8, status=1)
    assert [found[CUDA_11_3, node]["verdict"] for node in ("v100", "a100", "h100")] == ["wont-run", "runs", "ptx"]
    assert "libops" in found[CUDA_11_3, "v100"]["reason"]
    assert found[CUDA_11_3, "h100"]["nearest"] == {"cell": CUDA_11_8, "verdict": "runs"}

    lock = project.project.locks.path(project.project.cell(CUDA_11_3))
    lock.write_text(lock.read_text().replace("debian-12", "debian-13"))
    assert outcomes(project, CUDA_11_3, status=1)[CUDA_11_3, "a100"]["verdict"] == "unknown"


def test_bad_input(project):
    assert "did you mean 'a100'?" in project.envkiln("check", "--node", "a10", status=2).stderr
    assert "there is no other.yaml" in project.envkiln("check", "--fleet", "other.yaml", status=2).stderr


def test_the_shipped_matrix_passes_on_the_shipped_fleet(workspace):
    checked = workspace.envkiln("check", "--allow-unknown", "-f", CHECKOUT / "environments" / "matrix.yaml")
    assert CUDA_11_3 in checked.stdout
    assert checked.stderr == ""


@pytest.mark.slow
def test_the_built_cuda_11_3_cell_is_native_on_an_a100_and_not_on_an_h100(workspace):
    shutil.copytree(CHECKOUT / "environments", workspace.path / "environments")
    workspace.envkiln("build", "--relock-missing", CUDA_11_3)
    found = outcomes(workspace, CUDA_11_3)
    assert found[CUDA_11_3, "a100"]["verdict"] == "runs"
    assert found[CUDA_11_3, "h100"]["verdict"] == "ptx"
    assert "libtorch_cuda" in found[CUDA_11_3, "h100"]["reason"]


def test_a_cell_that_a_node_excepts_is_not_suggested_for_it(project):
    project.write("fleet.yaml", "nodes: {t4: {gpu: T4, driver: 470, except: '*cuda11.8'}}")
    assert outcomes(project, CUDA_12, status=1)[CUDA_12, "t4"]["nearest"]["cell"] == CUDA_11_3
