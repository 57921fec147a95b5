"""What Packer is started with on AWS."""

import pytest
import requests
from botocore.credentials import Credentials

from envkiln.base.errors import EnvkilnError
from envkiln.ship.cloud.targets.aws.credentials import lending
from envkiln.ship.cloud.targets.aws.ssh_access import launch_access
from support.cloud import PUBLIC_ADDRESS, answering

RANGES = "temporary_security_group_source_cidrs"


def test_only_packer_can_borrow_the_credentials_and_only_while_it_runs():
    with lending(Credentials("dummy", "dummy-secret")) as variables:
        address, password = (
            variables["AWS_CONTAINER_CREDENTIALS_FULL_URI"],
            variables["AWS_CONTAINER_AUTHORIZATION_TOKEN"],
        )
        assert requests.get(address, headers={"Authorization": password}).json()["SecretAccessKey"] == "dummy-secret"
        refused = requests.get(address)
    assert refused.status_code == 403 and "dummy-secret" not in refused.text + str(variables)
    with pytest.raises(requests.ConnectionError):
        requests.get(address, headers={"Authorization": password})


def test_a_subnet_of_ones_own_may_be_reached_either_way():
    assert {f"{PUBLIC_ADDRESS}/32", "10.0.0.0/8"} <= set(launch_access({"subnet_id": "subnet-1"})[RANGES])


@pytest.mark.parametrize("answer", [(403, b"198.51.100.1"), (200, b"<html>"), (200, b"0.0.0.0/0")])
def test_an_unknown_address_stops_the_build_and_the_hint_helps(monkeypatch, answer):
    with answering(lambda _: answer) as address:
        monkeypatch.setenv("ENVKILN_ADDRESS_SERVICE", address)
        with pytest.raises(EnvkilnError, match=RANGES):
            launch_access({})
        assert launch_access({RANGES: ["203.0.113.0/24"]}) == {}
