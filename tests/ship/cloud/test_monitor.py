"""The agent itself runs, with simulated readings. A relay in front of moto makes the outages."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
import requests

from envkiln.ship.cloud.machine.contents import PROVISIONING
from support.cloud import answering

# Its nth answer has GPU 0 used to n percent, a GPU with no power sensor, and one that is lost.
NVIDIA_SMI = """\
#!/bin/sh
echo >>asked
echo "0, $(wc -l <asked), 40321, 81559, 312.45, 61"
echo "1, 0, 4, 15360, [N/A], 29"
echo "Unable to determine the device handle for GPU0000:00:1E.0: Unknown Error"
exit 15
"""
# An entry's cursor is its line's number.
JOURNALCTL = """\
#!/bin/sh
case $* in *--after-cursor=*) exec tail -n "+$((${4#*=} + 1))" journal ;; esac
exec cat journal
"""
METADATA = {
    "/latest/api/token": b"token",
    "/latest/dynamic/instance-identity/document": {"instanceId": "i-0abc", "region": "us-east-1"},
    "/computeMetadata/v1/project/project-id": b"some-project",
    "/computeMetadata/v1/instance/id": b"42",
    "/computeMetadata/v1/instance/zone": b"projects/7/zones/us-central1-a",
    "/computeMetadata/v1/instance/service-accounts/default/token": {"access_token": "dummy"},
}


class Machine:
    def __init__(self, folder, deliver):
        self.folder, self.deliver = folder, deliver
        self.is_cut_off = False
        self.refused = self.delivered = 0
        for name, script in {"nvidia-smi": NVIDIA_SMI, "journalctl": JOURNALCTL}.items():
            (folder / name).write_text(script)
            (folder / name).chmod(0o755)
        self.entries = []
        self.log()

    def log(self, *messages):
        for message in messages:
            fields = {"__CURSOR": str(len(self.entries) + 1), "__REALTIME_TIMESTAMP": str(time.time_ns() // 1000)}
            self.entries.append(
                json.dumps(fields | {"SYSLOG_IDENTIFIER": "kernel", "PRIORITY": "3", "MESSAGE": message})
            )
        (self.folder / "draft").write_text("".join(f"{entry}\n" for entry in self.entries))
        (self.folder / "draft").replace(self.folder / "journal")

    def answer(self, request):
        if request.path in METADATA:
            return 200, METADATA[request.path]
        if self.is_cut_off:
            self.refused += 1
            return 503, b""
        answer = self.deliver(request)
        self.delivered += 1
        return answer

    @contextmanager
    def running(self, stream, cloud):
        with answering(self.answer) as address:
            names = ["AWS_ENDPOINT_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT"]
            names += [f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{service}" for service in ("MONITORING", "LOGGING")]
            env = dict.fromkeys(names, address) | {"GCE_METADATA_HOST": address.removeprefix("http://")}
            env |= {"PATH": f"{self.folder}:{os.environ['PATH']}", "STATE_DIRECTORY": str(self.folder)}
            agent = [sys.executable, "-Bu", PROVISIONING / "monitor/envkiln_monitor.py", stream, "--cloud", cloud]
            self.agent = subprocess.Popen(
                [*agent, "--interval", "0.05"], cwd=self.folder, env=os.environ | env, stdout=subprocess.PIPE, text=True
            )
            try:
                yield
            finally:
                self.agent.terminate()
                self.said = self.agent.communicate()[0]

    def until(self, is_so):
        deadline = time.monotonic() + 120
        while not is_so():
            assert self.agent.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)

    @property
    def has_sent_the_journal(self):
        cursor = self.folder / "cursor"
        return cursor.exists() and cursor.read_text() == str(len(self.entries))


@pytest.fixture
def ec2_machine(aws, moto_address, tmp_path):
    def relay(request):
        answer = requests.post(moto_address + request.path, request.body, headers=dict(request.headers))
        return answer.status_code, answer.content

    return Machine(tmp_path, relay)


def test_readings_reach_cloudwatch_through_an_outage(aws, ec2_machine):
    machine = ec2_machine
    with machine.running("gpu", "aws"):
        machine.until(lambda: machine.delivered >= 2)
        machine.is_cut_off = True
        machine.until(lambda: machine.refused >= 5)
        taken = len((machine.folder / "asked").read_text())
        machine.is_cut_off = False
        machine.until(lambda: machine.delivered >= taken + 2)
    assert machine.said.count("can't deliver") == machine.said.count("delivering again") == 1

    cloudwatch, now = aws("cloudwatch", "us-east-1"), datetime.now(UTC)

    def found(metric, gpu):
        return cloudwatch.get_metric_statistics(
            Namespace="envkiln/gpu",
            MetricName=metric,
            Dimensions=[{"Name": "InstanceId", "Value": "i-0abc"}, {"Name": "GPU", "Value": gpu}],
            StartTime=now - timedelta(minutes=30),
            EndTime=now + timedelta(minutes=30),
            Period=3600,
            Statistics=["SampleCount", "Sum", "Maximum"],
        )["Datapoints"]

    (used,) = found("utilization_percent", "0")
    count = used["SampleCount"]
    assert count == used["Maximum"] > taken and used["Sum"] == count * (count + 1) / 2, "each reading, once"
    others = ("memory_used_mib", "memory_total_mib", "power_watts", "temperature_celsius")
    assert [found(metric, "0")[0]["Maximum"] for metric in others] == [40321, 81559, 312.45, 61]
    assert found("temperature_celsius", "1") and not found("power_watts", "1")


def test_the_journal_reaches_cloudwatch_through_an_outage_and_a_restart(aws, ec2_machine):
    machine = ec2_machine
    machine.log(*(f"line {number}" for number in range(250)))
    with machine.running("journal", "aws"):
        machine.until(lambda: machine.has_sent_the_journal)
        machine.is_cut_off = True
        machine.log([88, 105, 100, 255], "é" * 9000)
        machine.until(lambda: machine.refused >= 2)
    machine.is_cut_off = False
    with machine.running("journal", "aws"):
        machine.until(lambda: machine.has_sent_the_journal)
    events = aws("logs", "us-east-1").get_log_events(logGroupName="/envkiln/journal", logStreamName="i-0abc")["events"]
    expected = [*(f"line {number}" for number in range(250)), "Xid\ufffd", "é" * 3996]
    assert [event["message"] for event in events] == [f"kernel: {line}" for line in expected]


def test_google_gets_both_and_a_refused_batch_holds_nothing_up(tmp_path):
    sent = []

    def google(request):
        sent.append((request.path, request.headers["Authorization"], json.loads(request.body)))
        return (400 if len(sent) == 1 else 200), {}

    machine = Machine(tmp_path, google)
    with machine.running("gpu", "google"):
        machine.until(lambda: machine.delivered >= 2)
    path, token, body = sent[1]
    assert (path, token) == ("/v3/projects/some-project/timeSeries", "Bearer dummy") and "dropped" in machine.said
    series = body["timeSeries"][0]
    assert series["resource"]["labels"] == {"project_id": "some-project", "instance_id": "42", "zone": "us-central1-a"}
    assert series["points"][0]["value"] == {"doubleValue": 2}

    machine.log("NVRM: Xid 79")
    with machine.running("journal", "google"):
        machine.until(lambda: machine.has_sent_the_journal)
    (entry,) = sent[-1][2]["entries"]
    assert (entry["severity"], entry["textPayload"]) == ("ERROR", "kernel: NVRM: Xid 79")
