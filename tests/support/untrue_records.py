"""Runs in an image. It prints each path that a package's record gets wrong, and each link that leads nowhere."""

import base64
import csv
import hashlib
import json
import os
from pathlib import Path


def untrue(path, algorithm=None, stated=None):
    if not os.path.lexists(path):
        return True
    return bool(stated) and hashlib.new(algorithm, Path(path).read_bytes()).hexdigest() != stated


def listed():
    for record in Path("/var/lib/dpkg/info").glob("*.list"):
        yield from ((line,) for line in record.read_text().splitlines())
    for record in Path("/var/lib/dpkg/info").glob("*.md5sums"):
        yield from ((f"/{line[34:]}", "md5", line[:32]) for line in record.read_text().splitlines())
    for record in Path("/opt/conda/conda-meta").glob("*.json"):
        for one in json.loads(record.read_text())["paths_data"]["paths"]:
            yield f"/opt/conda/{one['_path']}", "sha256", one.get("sha256_in_prefix")
    for record in Path("/opt/conda/lib").glob("python3*/site-packages/*.dist-info/RECORD"):
        # conda's packages keep the RECORD of the machine that built them, and conda goes by conda-meta.
        if record.with_name("INSTALLER").read_text().strip() != "conda":
            for path, stated, _ in csv.reader(record.read_text().splitlines()):
                yield record.parents[1] / path, "sha256", stated and base64.urlsafe_b64decode(f"{stated[7:]}=").hex()


if __name__ == "__main__":
    for claim in listed():
        if untrue(*claim):
            print(claim[0])
    for top in ("/etc", "/opt", "/usr"):
        for folder, _, names in os.walk(top):
            for name in names:
                if not os.path.exists(path := os.path.join(folder, name)):
                    print(path, "leads nowhere")
