"""An AWS account in one partition, with the user's own profile, credentials and endpoints."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property

import boto3
import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ProfileNotFound

from envkiln.base.errors import suggest
from envkiln.ship.cloud.machine.machine import Machine
from envkiln.ship.cloud.machine.sections import AwsSection
from envkiln.ship.cloud.targets.aws.credentials import lending
from envkiln.ship.cloud.targets.aws.region import Region, code_of, explaining_aws_errors

_PARTITIONS = {"aws": "aws", "govcloud": "aws-us-gov"}
# Adaptive retries also slow down before AWS throttles the next request.
_PATIENT = Config(retries={"mode": "adaptive", "max_attempts": 10})
_HOW_TO_CONNECT = ("ca_bundle", "use_fips_endpoint", "use_dualstack_endpoint")
_REFUSED = ("AuthFailure", "InvalidClientTokenId", "RequestExpired", "ExpiredToken", "SignatureDoesNotMatch")


@cache
def _known_regions(cloud: str) -> list[str]:
    return botocore.session.Session().get_available_regions("ec2", _PARTITIONS[cloud])


class AwsAccount:
    def __init__(self, machine: Machine, cloud: str, spec: AwsSection) -> None:
        self._machine = machine
        self._spec = spec
        self._whose = f"the profile '{spec.profile}'" if spec.profile else "the default profile"
        for region in spec.regions:
            home = next((partition for partition in _PARTITIONS if region in _known_regions(partition)), None)
            if not home:
                hint = f"{suggest(region, _known_regions(cloud), listing=False)} (a new region needs a newer boto3)"
                raise machine.error(f"unknown region '{region}'", hint=hint, at=region)
            if home != cloud:
                hint = f"AMIs can't be copied between AWS and GovCloud, so list it in the section `{home}:`"
                raise machine.error(f"{region} is not a region of {cloud}", hint=hint, at=region)

    @cached_property
    def regions(self) -> dict[str, Region]:
        """Return the regions by name. All clients are created here, since a boto3 session is not thread-safe."""
        session = self._session
        return {
            name: Region(name, *(session.client(kind, name, config=_PATIENT) for kind in ("ec2", "ssm", "autoscaling")))
            for name in map(str, self._spec.regions)
        }

    @property
    def home(self) -> Region:
        """Return the region in which images are built, which is the first one listed."""
        return self.regions[self._spec.regions[0]]

    @contextmanager
    def lent(self) -> Iterator[dict[str, str]]:
        """Yield the environment variables that make Packer use this account's credentials without reading a profile."""
        credentials = self._session.get_credentials()
        assert credentials
        profile = botocore.session.Session(profile=self._spec.profile and str(self._spec.profile)).get_scoped_config()
        settings = {f"AWS_{name.upper()}": str(profile[name]) for name in _HOW_TO_CONNECT if name in profile}
        with lending(credentials) as variables:
            yield {name: os.environ.get(name, value) for name, value in settings.items()} | variables

    def require_regions(self) -> None:
        with explaining_aws_errors(self.home.name):
            try:
                enabled = {entry["RegionName"] for entry in self.home.ec2.describe_regions()["Regions"]}
            except ClientError as error:
                if code_of(error) not in _REFUSED:
                    raise
                cause = f"{self.home.name} refuses the credentials of {self._whose} ({code_of(error)})"
                hint = "sign in again; check that they are for this partition, and that the region is enabled"
                raise self._machine.error(cause, hint=hint, at=self._spec.profile) from None
        for region in self._spec.regions:
            if region not in enabled:
                hint = "enable it in the account's settings, or take it out"
                raise self._machine.error(f"the account has not enabled {region}", hint=hint, at=region)

    @cached_property
    def _session(self) -> boto3.Session:
        profile, hint = self._spec.profile, "run `aws configure` or `aws sso login`, or set AWS_PROFILE"
        try:
            session = boto3.Session(profile_name=profile and str(profile))
            if credentials := session.get_credentials():
                credentials.get_frozen_credentials()
                return session
            cause = f"there are no AWS credentials in the environment or {self._whose}"
        except ProfileNotFound as error:
            cause, hint = str(error), "`aws configure list-profiles` lists your profiles"
        except (BotoCoreError, ClientError) as error:
            cause = f"can't get AWS credentials from {self._whose}: {error}"
        raise self._machine.error(cause, hint=hint, at=profile)
