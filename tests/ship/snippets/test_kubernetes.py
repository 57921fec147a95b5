"""The Job and Ray's pods, against Kubernetes's own schemas. No package has KubeRay's."""

import re

import pytest
import yaml
from kubernetes_validate.utils import ValidationError, all_versions, validate

ALL_OPTIONS = ("--nodes=3", "--gpus=8", "--cpus=4", "--memory=1536m", "-e", "A=1", "--pull-secret=login", "--name=mine")
LIMITS = {"cpu": 4, "memory": "1536Mi", "nvidia.com/gpu": 8}


def hold_against_schema(document):
    for version in (all_versions()[0], all_versions()[-1]):
        validate(document, version, strict=True)


def as_the_kubelet_reads(text):
    return re.sub(r"\$\$|\$\(\w+\)", lambda found: "$" if found[0] == "$$" else "expanded", text)


def container_of(holder):
    (container,) = holder["template"]["spec"]["containers"]
    return container


def variables_of(holder):
    return {variable["name"]: variable.get("value") for variable in container_of(holder).get("env", ())}


def test_a_plain_job_passes_and_a_misspelt_one_would_not(site):
    (job,) = site.documents(site.cpu, "--on=kubernetes")
    hold_against_schema(job)
    assert job["metadata"]["name"] == "train-py3-12-cpu"
    assert container_of(job["spec"]).keys() == {"name", "image", "volumeMounts"}
    assert "nodeSelector" not in job["spec"]["template"]["spec"]
    container_of(job["spec"])["comand"] = ["true"]
    with pytest.raises(ValidationError, match="comand"):
        hold_against_schema(job)


def test_the_pods_of_several_nodes_find_the_first(site):
    service, job = site.documents(site.cuda, "--on=kubernetes", *ALL_OPTIONS, "--", "torchrun", "train.py")
    hold_against_schema(service)
    hold_against_schema(job)
    spec = job["spec"]
    assert (spec["completionMode"], spec["completions"], spec["parallelism"]) == ("Indexed", 3, 3)
    assert spec["template"]["spec"]["subdomain"] == service["metadata"]["name"] == "mine"
    assert service["spec"]["selector"] == {"job-name": "mine"} and service["spec"]["clusterIP"] == "None"
    assert container_of(spec)["resources"] == {"limits": LIMITS}
    assert variables_of(spec) == {
        "PET_NODE_RANK": None,
        "PET_NNODES": "3",
        "PET_NPROC_PER_NODE": "8",
        "PET_MASTER_ADDR": "mine-0.mine",
        "PET_MASTER_PORT": "29500",
        "A": "1",
    }


def test_a_cuda_cell_gets_one_gpu_or_sees_none(site):
    (job,) = site.documents(site.cuda, "--on=kubernetes")
    assert container_of(job["spec"])["resources"] == {"limits": {"nvidia.com/gpu": 1}}
    (job,) = site.documents(site.cuda, "--on=kubernetes", "--gpus=0")
    assert "resources" not in container_of(job["spec"])
    assert variables_of(job["spec"]) == {"NVIDIA_VISIBLE_DEVICES": "void"}


def test_text_stays_text(site, odd_words):
    variables = {f"V{number}": word for number, word in enumerate(odd_words)}
    words = (site.cpu, "--on=kubernetes", *(f"--env={name}={word}" for name, word in variables.items()))
    (job,) = site.documents(*words, "--", "echo", *odd_words)
    hold_against_schema(job)
    assert [as_the_kubelet_reads(word) for word in container_of(job["spec"])["command"]] == ["echo", *odd_words]
    assert {name: as_the_kubelet_reads(value) for name, value in variables_of(job["spec"]).items()} == variables
    # PyYAML reads these as strings either way, and kubectl doesn't.
    text = site.use(site.cpu, "--on=kubernetes", "--", "echo", "y", "1e-3", "0o7").stdout
    assert re.findall(r'- "(.*)"', text) == ["y", "1e-3", "0o7"]


def test_a_name_is_made_from_any_cell(site):
    site.publish(site.released(f"3d_{'x' * 45}.y:py3.12-cpu", "0"))
    assert site.documents("--on=kubernetes")[0]["metadata"]["name"] == f"job-3d-{'x' * 45}"


def test_a_ray_cluster_has_its_gpus_on_the_workers(site):
    (cluster,) = site.documents(site.cuda, "--on=ray", *ALL_OPTIONS)
    assert (cluster["apiVersion"], cluster["kind"], cluster["spec"]["rayVersion"]) == (
        "ray.io/v1",
        "RayCluster",
        "2.61.0",
    )
    head, (workers,) = cluster["spec"]["headGroupSpec"], cluster["spec"]["workerGroupSpecs"]
    for group in (head, workers):
        hold_against_schema(
            {"apiVersion": "v1", "kind": "PodTemplate", "metadata": cluster["metadata"], "template": group["template"]}
        )
        assert container_of(group)["image"] == site.cuda_image
        assert group["template"]["spec"]["imagePullSecrets"] == [{"name": "login"}]
    assert [workers[key] for key in ("replicas", "minReplicas", "maxReplicas")] == [3, 3, 3]
    assert container_of(workers)["resources"] == {"limits": LIMITS} and variables_of(workers) == {"A": "1"}
    assert "resources" not in container_of(head) and head["rayStartParams"] == {"num-cpus": "0"}
    assert variables_of(head) == {"NVIDIA_VISIBLE_DEVICES": "void", "A": "1"}


@pytest.mark.parametrize(
    ("version", "flags", "has_token", "warns"),
    [
        ("2.61.0", (), True, False),
        ("2.52.0", (), True, False),
        ("2.50.1", (), False, True),
        ("2.61.0", ("-e", "RAY_AUTH_MODE=disabled"), False, False),
    ],
)
def test_a_ray_cluster_asks_for_a_token_if_its_ray_can(site, version, flags, has_token, warns):
    site.publish(site.released(site.cpu, "0", {"ray": version, "aiohttp-cors": "0.8", "wget": "1"}))
    done = site.use("--on=ray", *flags)
    assert yaml.safe_load(done.stdout)["spec"].get("authOptions") == ({"mode": "token"} if has_token else None)
    assert ("requires no token" in done.stderr) == warns


def test_ray_needs_what_kuberays_probes_use(site):
    assert not site.use(site.cpu, "--on=ray").stderr
    site.publish(site.released(site.cpu, "0", {"ray": "2.50.1"}))
    assert "without its `default` extra" in site.use("--on=ray", status=2).stderr
    site.publish(site.released(site.cpu, "0", {"ray": "2.50.1", "aiohttp-cors": "0.8"}))
    assert "has no wget" in site.use("--on=ray").stderr
