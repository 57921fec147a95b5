"""CloudWatch and Google's Cloud Monitoring, reached with the machine's own identity."""

import contextlib
import json
import os
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, Protocol

TIMEOUT_SECONDS = 10


class Reading(NamedTuple):
    time: float
    gpu: str
    metric: str
    value: float


class Entry(NamedTuple):
    time: float
    priority: int
    text: str
    cursor: str


class Rejected(Exception):
    """Sending this again would not help."""


class Cloud(Protocol):
    def send_readings(self, readings: list[Reading]) -> None: ...

    def send_entries(self, entries: list[Entry]) -> None: ...


def this_cloud() -> str | None:
    """From the firmware, so that a machine elsewhere never asks for a metadata service."""
    paths = (Path("/sys/class/dmi/id", name) for name in ("sys_vendor", "bios_version"))
    firmware = " ".join(path.read_text() for path in paths if path.exists()).lower()
    return "aws" if "amazon" in firmware else "google" if "google" in firmware else None


def _ask_metadata(url: str, headers: dict[str, str], method: str = "GET") -> str:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, headers=headers, method=method), timeout=TIMEOUT_SECONDS) as answer:
        return str(answer.read().decode())


def _date(time: float) -> datetime:
    return datetime.fromtimestamp(time, timezone.utc)


class Aws:
    NAMESPACE = "envkiln/gpu"
    LOG_GROUP = "/envkiln/journal"

    def __init__(self) -> None:
        self._clients: dict[str, Any] = {}

    def send_readings(self, readings: list[Reading]) -> None:
        instance = {"Name": "InstanceId", "Value": self._identity["instanceId"]}
        data = [
            {
                "MetricName": each.metric,
                "Dimensions": [instance, {"Name": "GPU", "Value": each.gpu}],
                "Timestamp": _date(each.time),
                "Value": each.value,
            }
            for each in readings
        ]
        with self._client("cloudwatch") as cloudwatch:
            cloudwatch.put_metric_data(Namespace=self.NAMESPACE, MetricData=data)

    def send_entries(self, entries: list[Entry]) -> None:
        stream = {"logGroupName": self.LOG_GROUP, "logStreamName": self._identity["instanceId"]}
        with self._client("logs") as logs:
            # One request's events must be in order, and within 24 hours of each other.
            for _, day in groupby(sorted(entries, key=lambda each: each.time), lambda each: _date(each.time).date()):
                events = [{"timestamp": int(each.time * 1000), "message": each.text} for each in day]
                try:
                    logs.put_log_events(**stream, logEvents=events)
                except logs.exceptions.ResourceNotFoundException:
                    with contextlib.suppress(logs.exceptions.ResourceAlreadyExistsException):
                        logs.create_log_group(logGroupName=self.LOG_GROUP)
                    logs.create_log_stream(**stream)
                    logs.put_log_events(**stream, logEvents=events)

    @cached_property
    def _identity(self) -> Any:
        service = os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT", "http://169.254.169.254").rstrip("/")
        token = _ask_metadata(f"{service}/latest/api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "60"}, "PUT")
        document = f"{service}/latest/dynamic/instance-identity/document"
        return json.loads(_ask_metadata(document, {"X-aws-ec2-metadata-token": token}))

    @contextlib.contextmanager
    def _client(self, service: str) -> Iterator[Any]:
        import boto3
        from botocore.config import Config

        # A client is kept only while it works: one made before the instance had a role never finds it.
        if not (client := self._clients.pop(service, None)):
            session: Any = boto3.Session(region_name=self._identity["region"])
            once = Config(connect_timeout=TIMEOUT_SECONDS, read_timeout=TIMEOUT_SECONDS, retries={"max_attempts": 0})
            client = session.client(service, config=once)
        try:
            yield client
        except client.exceptions.ClientError as error:
            if error.response["Error"].get("Code", "").startswith("InvalidParameter"):
                raise Rejected(error) from None
            raise
        self._clients[service] = client


class Google:
    SEVERITIES = ("EMERGENCY", "ALERT", "CRITICAL", "ERROR", "WARNING", "NOTICE", "INFO", "DEBUG")

    def send_readings(self, readings: list[Reading]) -> None:
        series = [
            {
                "metric": {"type": f"custom.googleapis.com/envkiln/gpu/{each.metric}", "labels": {"gpu": each.gpu}},
                "resource": self._resource,
                "points": [
                    {"interval": {"endTime": _date(each.time).isoformat()}, "value": {"doubleValue": each.value}}
                ],
            }
            for each in readings
        ]
        self._post("monitoring", f"v3/{self._project}/timeSeries", {"timeSeries": series})

    def send_entries(self, entries: list[Entry]) -> None:
        lines = [
            {
                "timestamp": _date(each.time).isoformat(),
                "severity": self.SEVERITIES[each.priority],
                "textPayload": each.text,
                "insertId": each.cursor,
            }
            for each in entries
        ]
        body = {"logName": f"{self._project}/logs/journal", "resource": self._resource, "entries": lines}
        self._post("logging", "v2/entries:write", body | {"partialSuccess": True})

    @cached_property
    def _resource(self) -> Any:
        paths = {"project_id": "project/project-id", "instance_id": "instance/id", "zone": "instance/zone"}
        labels = {label: self._metadata(path).rpartition("/")[2] for label, path in paths.items()}
        return {"type": "gce_instance", "labels": labels}

    @property
    def _project(self) -> str:
        return f"projects/{self._resource['labels']['project_id']}"

    def _metadata(self, path: str) -> str:
        host = os.environ.get("GCE_METADATA_HOST", "metadata.google.internal")
        return _ask_metadata(f"http://{host}/computeMetadata/v1/{path}", {"Metadata-Flavor": "Google"})

    def _post(self, service: str, path: str, body: object) -> None:
        token = json.loads(self._metadata("instance/service-accounts/default/token"))["access_token"]
        root = os.environ.get(f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{service.upper()}", f"https://{service}.googleapis.com")
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        request = urllib.request.Request(f"{root.rstrip('/')}/{path}", json.dumps(body).encode(), headers)
        try:
            urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS).close()
        except urllib.error.HTTPError as error:
            if error.code == 400:
                raise Rejected(error.read().decode(errors="replace")) from None
            raise


CLOUDS: dict[str, Callable[[], Cloud]] = {"aws": Aws, "google": Google}
