import os
import shutil
from functools import cache

import pytest
import requests

from support.cloud import NO_ACCOUNTS, PUBLIC_ADDRESS, add_ubuntu, answering
from support.made_up import made_up_project
from support.packages import repository_in


@pytest.fixture(autouse=True)
def no_accounts(monkeypatch):
    """None of the user's credentials are seen, and whatever a test doesn't serve itself is refused on loopback."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "CLOUDSDK_", "GCE_"))]:
        monkeypatch.delenv(name)
    own_address = (200, f"{PUBLIC_ADDRESS}\n".encode())
    with answering(
        lambda request: own_address if request.path == "/address" else (403, b"not in this test")
    ) as address:
        monkeypatch.setenv("ENVKILN_ADDRESS_SERVICE", f"{address}/address")
        endpoints = ("AWS_ENDPOINT_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT", "STORAGE_EMULATOR_HOST")
        for name in (*endpoints, "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE"):
            monkeypatch.setenv(name, address)
        hosts = dict.fromkeys(("GCE_METADATA_HOST", "GCE_METADATA_IP"), address.removeprefix("http://"))
        for name, value in (NO_ACCOUNTS | hosts).items():
            monkeypatch.setenv(name, value)
        yield


@pytest.fixture(scope="session")
def moto_address():
    import botocore.session
    from moto.ec2.models.amis import AmiBackend
    from moto.server import ThreadedMotoServer

    def create_image(*words, tag_specifications, whole=AmiBackend.create_image):
        """moto can't tag a new AMI's snapshots, as Packer asks."""
        return whole(
            *words, [specification for specification in tag_specifications if specification["ResourceType"] == "image"]
        )

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
        patch.setattr(AmiBackend, "create_image", create_image)
        # Each new session would parse EC2's description again, which takes half a second.
        patch.setattr(botocore.session, "create_loader", cache(botocore.session.create_loader))
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        server.stop()


@pytest.fixture
def aws(no_accounts, moto_address, monkeypatch):
    """Makes clients of an account that is empty but for Ubuntu's AMI, which envkiln is pointed at too."""
    import boto3

    requests.post(f"{moto_address}/moto-api/reset").raise_for_status()
    monkeypatch.setenv("AWS_ENDPOINT_URL", moto_address)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    add_ubuntu("us-east-1")
    return boto3.Session().client


@pytest.fixture
def site(like_tiny, tiny):
    """A project with `tiny` built, and no cloud.yaml yet. `machine_images()` works in this process."""
    like_tiny.layout.parent.mkdir()
    like_tiny.layout.symlink_to(tiny.layout)
    like_tiny.release = like_tiny.path / "build" / "release.json"
    like_tiny.machine_images = lambda: like_tiny.project.machine_images(release=like_tiny.release)
    return like_tiny


@pytest.fixture(scope="session")
def built_fake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fake")
    with repository_in(folder / "repository") as repository:
        built = made_up_project(folder / "project", repository)
        built.envkiln("build")
    return built


@pytest.fixture
def fake_site(built_fake, tmp_path, monkeypatch):
    """Like `site`, with the cell `fake`, a cache of its own and a Packer that accepts every template."""
    site = built_fake.copy_to(tmp_path / "site")
    site.cache = tmp_path / "cache"
    for folder in ("base", "build"):
        shutil.copytree(built_fake.path / folder, site.path / folder)
    (packer := tmp_path / "packer").write_text("#!/bin/sh\necho Packer v1.9.5")
    packer.chmod(0o755)
    for name, value in (site.env | {"ENVKILN_PACKER": str(packer)}).items():
        monkeypatch.setenv(name, value)
    site.release = site.path / "build" / "release.json"
    site.machine_images = lambda: site.project.machine_images(release=site.release)
    return site
