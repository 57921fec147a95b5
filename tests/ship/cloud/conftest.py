import os
from functools import cache

import pytest
import requests

from support.cloud import NO_ACCOUNTS, add_ubuntu, answering


@pytest.fixture(autouse=True)
def no_accounts(monkeypatch):
    """None of the user's credentials are seen, and whatever a test doesn't serve itself is refused on loopback."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "CLOUDSDK_", "GCE_"))]:
        monkeypatch.delenv(name)
    with answering(lambda _: (403, b"not in this test")) as address:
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
