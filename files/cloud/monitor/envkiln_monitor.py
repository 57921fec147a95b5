"""Sends GPU readings, or the journal, to the monitoring of the cloud that this machine is in."""

import argparse
import csv
import json
import math
import os
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from monitor_clouds import CLOUDS, Cloud, Entry, Reading, Rejected, this_cloud

# nvidia-smi's field: the metric's name.
METRICS = {
    "utilization.gpu": "utilization_percent",
    "memory.used": "memory_used_mib",
    "memory.total": "memory_total_mib",
    "power.draw": "power_watts",
    "temperature.gpu": "temperature_celsius",
}
# Cloud Monitoring takes no point older than 25 hours.
BACKLOG_SECONDS = 24 * 3600
# Together they stay under CloudWatch Logs' megabyte to a request.
BATCH_ENTRIES = 100
ENTRY_BYTES = 8000


def read_gpus() -> list[Reading]:
    query = ["nvidia-smi", f"--query-gpu=index,{','.join(METRICS)}", "--format=csv,noheader,nounits"]
    try:
        # Its status is not 0 when one GPU is lost, and the others still count.
        output = subprocess.run(query, capture_output=True, text=True, errors="replace", timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        print(f"no readings: {error}")
        return []
    now = time.time()
    return [
        Reading(now, row[0], metric, value)
        for row in csv.reader(output.splitlines(), skipinitialspace=True)
        if len(row) == 1 + len(METRICS) and row[0].isdigit()
        for metric, value in zip(METRICS.values(), map(_number, row[1:]), strict=True)
        if math.isfinite(value)
    ]


def _number(text: str) -> float:
    """A sensor that a GPU lacks reads as `[N/A]`."""
    try:
        return float(text)
    except ValueError:
        return math.nan


def read_journal(after: str) -> Iterator[Entry]:
    """The next batch of entries after a cursor, or the first."""
    command = ["journalctl", "--output=json", "--all", "--quiet", *([f"--after-cursor={after}"] if after else [])]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        for _, line in zip(range(BATCH_ENTRIES), process.stdout or (), strict=False):
            fields = json.loads(line)
            text = f"{_text(fields.get('SYSLOG_IDENTIFIER', 'unknown'))}: {_text(fields.get('MESSAGE', ''))}"
            priority = _text(fields.get("PRIORITY"))
            yield Entry(
                time=int(fields["__REALTIME_TIMESTAMP"]) / 1e6,
                priority=int(priority) if priority in tuple("01234567") else 6,
                text=text.encode(errors="replace")[:ENTRY_BYTES].decode(errors="ignore"),
                cursor=fields["__CURSOR"],
            )
        process.terminate()


def _text(value: object) -> str:
    """journalctl gives a field that is not UTF-8 as a list of bytes."""
    if isinstance(value, list) and all(isinstance(each, int) for each in value):
        return bytes(value).decode(errors="replace")
    return str(value)


class Courier:
    """Says once when an outage begins, and once when it ends, since what it says is in the journal too."""

    def __init__(self) -> None:
        self.is_down = False

    def settles(self, send: Callable[..., None], batch: object) -> bool:
        """Whether the batch is done with: taken, or refused for good."""
        try:
            send(batch)
        except Rejected as error:
            print(f"dropped a batch that the service refuses: {error}")
        except Exception as error:
            if not self.is_down:
                print(f"can't deliver, and will keep trying: {error}")
            self.is_down = True
            return False
        if self.is_down:
            print("delivering again")
        self.is_down = False
        return True


def send_readings(cloud: Cloud, interval: float) -> None:
    backlog: deque[list[Reading]] = deque(maxlen=int(BACKLOG_SECONDS / interval))
    courier = Courier()
    while True:
        due = time.monotonic() + interval
        if readings := read_gpus():
            backlog.append(readings)
        while backlog and courier.settles(cloud.send_readings, backlog[0]):
            backlog.popleft()
        time.sleep(max(0, due - time.monotonic()))


def send_journal(cloud: Cloud, interval: float) -> None:
    """The journal is its own backlog: the cursor moves only past what was delivered."""
    saved = Path(os.environ.get("STATE_DIRECTORY", ".")) / "cursor"
    cursor, courier = saved.read_text() if saved.exists() else "", Courier()
    while True:
        entries = list(read_journal(cursor))
        if entries and courier.settles(cloud.send_entries, entries):
            cursor = entries[-1].cursor
            saved.with_suffix(".new").write_text(cursor)
            saved.with_suffix(".new").replace(saved)
        if courier.is_down or len(entries) < BATCH_ENTRIES:
            time.sleep(interval)


def main() -> None:
    streams = {"gpu": send_readings, "journal": send_journal}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stream", choices=streams)
    parser.add_argument("--cloud", choices=CLOUDS, help="by default, the one that the firmware names")
    parser.add_argument("--interval", type=float, default=30, metavar="SECONDS")
    options = parser.parse_args()
    if name := options.cloud or this_cloud():
        streams[options.stream](CLOUDS[name](), options.interval)
    else:
        print("this machine is in neither AWS nor Google Cloud; nothing is sent")


if __name__ == "__main__":
    main()
