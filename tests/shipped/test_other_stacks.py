"""Stacks from the real indexes that are not in the shipped matrix, built and run. Each takes up to 20 GB."""

import re
import shutil
import subprocess

import pytest

from support.workspace import CHECKOUT, Workspace

pytestmark = [pytest.mark.slow, pytest.mark.mirrors]


@pytest.fixture(autouse=True)
def without_images_afterwards(workspace):
    yield
    shutil.rmtree(workspace.layout, ignore_errors=True)


def example(workspace, name):
    shutil.copytree(CHECKOUT / "environments/examples", workspace.path / "environments/examples")
    return "-f", f"environments/examples/{name}.yaml"


def passed(workspace, *words):
    return {result["name"] for result in workspace.json("test", *words) if result["status"] == "passed"}


def cell(workspace, keys):
    workspace.write("matrix.yaml", f"environments:\n  stack: {{conda_cli: false, bytecode: false, {keys}}}\n")


def test_vllm_imports_with_its_compiled_modules_and_its_kernels_are_judged(workspace):
    workspace.envkiln("build", *(vllm := example(workspace, "vllm")), "--relock-missing")
    assert "vLLM's compiled modules load" in passed(workspace, *vllm)
    assert any("/vllm/" in path for path in workspace.json("audit", *vllm, "vllm")["kernels"])
    workspace.envkiln("check", *vllm, "--fleet", CHECKOUT / "environments/fleet.yaml", "--node", "h100")


def test_finetune_takes_a_lora_step(workspace):
    workspace.envkiln("build", *(finetune := example(workspace, "finetune")), "--cpu", "--relock-missing")
    assert "a tiny model takes a LoRA step" in passed(workspace, *finetune, "--cpu")


@pytest.mark.parametrize("axes", ["pytorch: '2.10'", "pytorch: 2.5, cuda: 12.4"])
def test_vision_and_audio_are_built_for_the_cells_torch(workspace, axes):
    cell(workspace, f"python: 3.11, {axes}, pip: [timm, torchaudio]")
    workspace.envkiln("build")
    script = """python -c 'import timm, torch, torchaudio, torchvision
print(torchvision.ops.nms(torch.tensor([[0, 0, 2, 2.], [0, 0, 2, 2.1]]), torch.tensor([.1, .9]), .5).tolist())
print(len(torchaudio.functional.resample(torch.ones(1600), 16000, 8000)))'"""
    assert workspace.shell("stack", script).split() == ["[1]", "800"]


@pytest.mark.needs("cuobjdump")
def test_an_extension_compiles_from_its_name_for_the_fleets_gpu_alone_and_alike_each_time(workspace, tmp_path):
    cell(workspace, "python: 3.12, cuda: 12.8, pytorch: '2.10', from_pypi: [pytorch], pip: [causal-conv1d]")
    workspace.write("fleet.yaml", "nodes: {a100: {gpu: A100, driver: 570.86.15}}")

    def compiled():
        return next(layer for layer in workspace.json("build")[0]["layers"] if "from source" in layer["holds"])

    first = compiled()
    script = """cp "$(python -c 'import torch, causal_conv1d, causal_conv1d_cuda as c; print(c.__file__)')" /out/c.so"""
    (out := tmp_path / "out").mkdir()
    workspace.shell("stack", script, "--mount", f"{out}:/out")
    listed = subprocess.check_output(["cuobjdump", "--list-elf", out / "c.so"], text=True)
    assert set(re.findall(r"sm_\w+", listed)) == {"sm_80"}
    for record in list(workspace.cache.glob("layers/*/layer.json")):
        if first["digest"].removeprefix("sha256:") in record.read_text():
            shutil.rmtree(record.parent)
    shutil.rmtree(workspace.layout)
    assert compiled() == first | {"reused": False}


@pytest.mark.needs("docker-registry")
def test_adding_timm_to_a_published_pytorch_image_pushes_little(workspace, real_registry, tmp_path):
    workspace.env |= real_registry.env
    workspace.write("matrix.yaml", "environments:\n  train: {python: 3.12, pytorch: '2.10'}\n")
    workspace.envkiln("build", "--push", f"{real_registry.address}/site")
    team = Workspace(tmp_path / "team", workspace.cache, workspace.env)
    image = f"{real_registry.address}/site/train:pytorch2.10-py3.12-cpu"
    team.write("matrix.yaml", f"environments:\n  vision: {{extends: '{image}', pip: [timm]}}\n")
    (built,) = team.json("build")
    assert "timm" in passed(team)
    (published,) = team.json("publish", "--to", f"{real_registry.address}/teams")
    sent = sum(blob["size"] for blob in published["sent"])
    print(f"pushed {sent:,} bytes of {built['size']:,}")
    assert sent < built["size"] / 10
    real_registry.crane("validate", "--remote", published["reference"])
    shutil.rmtree(team.layout)
