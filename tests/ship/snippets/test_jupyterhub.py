import json
import os
import subprocess

import pytest
from kubernetes_validate.utils import latest_version, validate

PODS_OF_PROFILES = """
import asyncio, json, sys
from kubespawner import KubeSpawner

async def pod(profiles, slug):
    spawner = KubeSpawner(_mock=True, profile_list=profiles)
    assert all(spawner.has_trait(key) for profile in profiles for key in profile["kubespawner_override"])
    spawner.user_options = {"profile": slug}
    await spawner.load_user_options()
    return spawner.api.api_client.sanitize_for_serialization(await spawner.get_pod_manifest())

async def main(profiles):
    print(json.dumps([await pod(profiles, profile["slug"]) for profile in profiles]))

asyncio.run(main(json.load(sys.stdin)))
"""
# KubeSpawner reads this as it starts. Making a pod's manifest sends no request.
KUBECONFIG = """
current-context: none
contexts: [{name: none, context: {cluster: none, user: none}}]
clusters: [{name: none, cluster: {server: "http://127.0.0.1:1"}}]
users: [{name: none, user: {}}]
"""


def profiles_of(site, *words):
    (values,) = site.documents("--on=jupyterhub", *words)
    return values["singleuser"]["profileList"]


def test_each_cell_is_one_profile_in_the_order_given(site):
    cuda, cpu = profiles_of(site, site.cuda, "train", "--gpus=2")
    assert (cuda["display_name"], cuda["description"], cpu["description"]) == (site.cuda, "2 GPUs, CUDA 12.4", "No GPU")
    assert cpu["kubespawner_override"] == {"image": site.cpu_image, "cmd": ["jupyterhub-singleuser"]}
    assert cuda["kubespawner_override"]["extra_resource_limits"] == {"nvidia.com/gpu": "2"}


def test_cells_of_two_major_versions_get_a_warning(site):
    assert not site.use("--on=jupyterhub").stderr
    site.publish(site.released(site.cpu, "0", {"jupyterhub": "4.1.6"}), site.released(site.cuda, "1"))
    assert f"{site.cpu} has 4.1.6, {site.cuda} has 5.4.0" in site.use("--on=jupyterhub").stderr


def test_a_cell_without_the_server_is_refused_and_the_others_are_offered(site):
    site.publish(site.released(site.cpu, "0", {}), site.released(site.cuda, "1"))
    assert f"name only {site.cuda};" in site.use("--on=jupyterhub", status=2).stderr


@pytest.mark.slow
def test_kubespawner_makes_a_valid_pod_of_each_profile(site, python_with, tmp_path):
    flags = ("--gpus=2", "--cpus=4", "--memory=8G", "--pull-secret=login", "-e", "ODD={username} }{ $(A) 1e3")
    (config := tmp_path / "kubeconfig").write_text(KUBECONFIG)
    printed = subprocess.check_output(
        [python_with("jupyterhub-kubespawner"), "-c", PODS_OF_PROFILES],
        input=json.dumps(profiles_of(site, *flags)).encode(),
        env={"PATH": os.environ["PATH"], "KUBECONFIG": str(config)},
    )
    pods = json.loads(printed)
    for pod, image, gpus in zip(pods, (site.cpu_image, site.cuda_image), ({}, {"nvidia.com/gpu": "2"}), strict=True):
        validate(pod, latest_version(), strict=True)
        (container,) = pod["spec"]["containers"]
        assert (container["image"], container["args"]) == (image, ["jupyterhub-singleuser"])
        assert container["resources"]["limits"] == {"cpu": 4, "memory": 8 << 30} | gpus
        assert {"name": "ODD", "value": "{username} }{ $$(A) 1e3"} in container["env"]
        assert pod["spec"]["imagePullSecrets"] == [{"name": "login"}]
    assert [pod["spec"].get("nodeSelector") for pod in pods] == [None, {"kubernetes.io/arch": "amd64"}]
